package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/record"
)

var scratch = sync.Pool{New: func() any { return new(record.Rendered) }}

// reuseFor clears out for the record r, and keeps its buffers.
func reuseFor(out *record.Rendered, r *record.Record) {
	label, event := out.Label[:0], out.Event[:0]
	*out = record.Rendered{Record: *r, Destination: out.Destination[:0], Target: out.Target[:0], Body: out.Body[:0]}
	out.Label, out.Event = label, event
}

// Prepare renders a record and copies it into an item, ready to be offered. It
// fails only if the source has to wait, for the renderer or as KeepRecords says. So a bad
// record gives an item too. It is safe in parallel.
func (e *Engine) Prepare(ctx context.Context, r *record.Record) (*Item, error) {
	return e.prepare(ctx, r, false)
}

func (e *Engine) prepare(ctx context.Context, r *record.Record, wasParked bool) (*Item, error) {
	out := scratch.Get().(*record.Rendered)
	reuseFor(out, r)
	out.WasParked = wasParked
	var it *Item
	err := e.render(ctx, out)
	switch {
	case err == nil:
		it, err = newItems(out), nil
	case errors.Is(err, pipeline.ErrFiltered):
		it, err = settledItem(r, policy.Filter), nil
	case errors.Is(err, record.ErrSkipped):
		it, err = settledItem(r, policy.Skip), nil
	case ctx.Err() == nil:
		err = e.noteUnrendered(err, wasParked)
		if errors.Is(err, record.ErrUnavailable) {
			break
		}
		// With its destination, a record that was delivered is not taken for a parked one when a new program fails on it.
		if len(out.Destination) == 0 && e.parts.Router != nil {
			*out = record.Rendered{Record: *r, Destination: out.Destination}
			if !e.parts.Router.Route(ctx, out) {
				out.Destination = out.Destination[:0]
			}
		}
		it, err = e.RejectOutput(&record.Rendered{Record: *r, Destination: out.Destination}, err), nil
	}
	if out.FreeNext != nil {
		out.FreeNext()
	}
	out.Record, out.Next = record.Record{}, nil
	scratch.Put(out)
	return it, err
}

// route is what is known of a record that is not rendered.
type route struct {
	record                   *record.Record
	keyHash, destinationHash uint64
}

// route finds a record's destination, if that is possible without rendering it.
func (e *Engine) route(ctx context.Context, r *record.Record) (_ route, isKnown bool) {
	found := route{record: r, keyHash: hashOf(r.Key)}
	if !e.scheduler.options.ParksDestinations() {
		return found, true
	}
	out := scratch.Get().(*record.Rendered)
	defer scratch.Put(out)
	reuseFor(out, r)
	isKnown = e.parts.Router != nil && e.parts.Router.Route(ctx, out)
	out.Record, found.destinationHash = record.Record{}, hashOf(out.Destination)
	return found, isKnown
}

// parkedFor returns what parking needs to know of the record's output for a destination.
func (r route) parkedFor(o *Options, destinationHash uint64) parking.Record {
	return parking.Record{
		Offset: r.record.Offset, Key: o.laneIDOf(o.Ordering, r.keyHash, destinationHash, r.record.Offset), Destination: uint32(destinationHash),
		Time: r.record.Timestamp, HasOneKey: destinationHash == r.destinationHash, IsTombstone: r.record.Value == nil,
	}
}

func (e *Engine) render(ctx context.Context, r *record.Rendered) (err error) {
	// A record that makes a library panic must not end the process.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("rendering panicked: %v", cause)
		}
	}()
	return e.parts.Renderer.Render(ctx, r)
}

// newItems makes an item of each of a record's outputs. They share one copy of the record, or a large
// record with many outputs would fill the memory. In each destination, the last output is settled last,
// so that is the one whose size includes the copy.
func newItems(first *record.Rendered) *Item {
	if first.Next == nil {
		return newItem(first)
	}
	shared := newItem(&record.Rendered{Record: first.Record}) // it is never recycled
	lastOf := map[uint64]*Item{}
	var head *Item
	for r, link := first, &head; r != nil; r = r.Next {
		own := *r
		own.Key, own.Value, own.Headers, own.Next = nil, nil, nil, nil
		it := newItem(&own)
		it.rendered.Record, it.keyHash, it.hasSiblings = shared.rendered.Record, shared.keyHash, true
		*link, link, lastOf[it.destinationHash] = it, &it.sibling, it
	}
	for _, it := range lastOf {
		it.size += shared.size
	}
	return head
}

// Outputs returns what the record would send. It is empty if the record is filtered or skipped, or could not be rendered.
func (it *Item) Outputs() (outputs []*record.Rendered) {
	for ; it != nil && it.verdict == policy.Send; it = it.sibling {
		outputs = append(outputs, &it.rendered)
	}
	return outputs
}

// MayBeFor reports whether one of the item's outputs is for a destination, or has failed before its destination was known.
func (it *Item) MayBeFor(name string) bool {
	for ; it != nil; it = it.sibling {
		if it.isUnrouted() || string(it.rendered.Destination) == name {
			return true
		}
	}
	return false
}

// IsFiltered reports whether the filter or the transform has left the record out.
func (it *Item) IsFiltered() bool { return it.verdict == policy.Filter }

// Only returns the item with just these outputs, which must be one or more of Outputs, in their order.
func (it *Item) Only(outputs []*record.Rendered) (head *Item) {
	var last *Item
	discarded := 0
	for link := &head; it != nil; it = it.sibling {
		if len(outputs) > 0 && outputs[0] == &it.rendered {
			*link, link, last, outputs = it, &it.sibling, it, outputs[1:]
		} else {
			discarded += it.size
		}
	}
	// The size of a discarded output may be the one that includes the shared copy of the record.
	last.sibling, last.size = nil, last.size+discarded
	return head
}

func settledItem(r *record.Record, v policy.Verdict) *Item {
	it := items.Get().(*Item)
	it.rendered.Offset, it.position, it.verdict = r.Offset, r.Offset, v
	return it
}

// Reject makes an item of a record that cannot be sent.
func (e *Engine) Reject(r *record.Record, cause error) *Item {
	return e.RejectOutput(&record.Rendered{Record: *r}, cause)
}

// RejectOutput is like Reject, and keeps the output and the destination that r names. Unless r has
// a Tenant too, that destination is taken for a tenant.
func (e *Engine) RejectOutput(r *record.Rendered, cause error) *Item {
	it := newItem(r)
	it.failure = record.Classified(cause, record.InvalidMessageError)
	it.verdict = e.policy.Judge(it.failure.Type, 0)
	return it
}
