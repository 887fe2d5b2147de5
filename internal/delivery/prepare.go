package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/firehose/firehose/record"
)

var scratch = sync.Pool{New: func() any { return new(record.Rendered) }}

// Prepare renders a record and copies it into an item, ready to be offered. It
// fails only if the renderer has to wait for something, so a bad record gives
// an item too. It is safe in parallel.
func (e *Engine) Prepare(ctx context.Context, r *record.Record) (*Item, error) {
	out := scratch.Get().(*record.Rendered)
	*out = record.Rendered{Record: *r, Destination: out.Destination[:0], Target: out.Target[:0], Label: out.Label[:0], Body: out.Body[:0]}
	var it *Item
	err := e.render(ctx, out)
	switch {
	case err == nil:
		it, err = newItem(out), nil
	case errors.Is(err, record.ErrFiltered):
		it, err = settledItem(r, filter), nil
	case errors.Is(err, record.ErrSkipped):
		it, err = settledItem(r, skip), nil
	case !errors.Is(err, record.ErrUnavailable) && ctx.Err() == nil:
		it, err = e.reject(&record.Rendered{Record: *r, Destination: out.Destination}, err), nil
	}
	out.Record = record.Record{}
	scratch.Put(out)
	return it, err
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

func settledItem(r *record.Record, v verdict) *Item {
	it := items.Get().(*Item)
	it.rendered.Offset, it.position, it.verdict = r.Offset, r.Offset, v
	return it
}

// Reject makes an item of a record that cannot be sent.
func (e *Engine) Reject(r *record.Record, cause error) *Item {
	return e.reject(&record.Rendered{Record: *r}, cause)
}

func (e *Engine) reject(r *record.Rendered, cause error) *Item {
	it := newItem(r)
	it.failure = record.Classified(cause, record.InvalidMessageError)
	it.verdict = e.policy.judge(it.failure.Type, 0)
	return it
}
