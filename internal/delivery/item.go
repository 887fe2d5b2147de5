package delivery

import (
	"sync"
	"unsafe"

	"github.com/firehose/firehose/record"
)

// Item is a record on its way through the engine. It owns a copy of all its
// bytes: a stuck record that pointed into a fetch would keep that whole fetch
// in memory, unseen by the buffer's limit.
type Item struct {
	rendered record.Rendered
	storage  []byte
	// position is the record's place in its stream: its offset, unless it is replayed.
	position int64
	verdict  verdict
	failure  *record.Failure
	attempts int

	stream *Stream
	// index counts the stream's records, and arrival the engine's.
	index, arrival int64
	// older and newer link the stream's unsettled records.
	older, newer *Item
	key          uint64
	lane         *lane
	// behind is the next record that is queued in the lane.
	behind *Item
	job    *job
	// lastOfHalf ends a batch, so that halving goes on where it left off.
	lastOfHalf bool
}

var items = sync.Pool{New: func() any { return new(Item) }}

// newItem copies r.
func newItem(r *record.Rendered) *Item {
	it := items.Get().(*Item)
	size := len(r.Key) + len(r.Value) + len(r.Target) + len(r.Label) + len(r.Body)
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value)
	}
	if room := cap(it.storage); room < size || room > size+size/2+128 {
		it.storage = make([]byte, 0, size+size/16+1)
	}
	headers := it.rendered.Headers
	for _, h := range r.Headers {
		headers = append(headers, record.Header{Name: it.keep(h.Name), Value: it.keep(h.Value)})
	}
	it.rendered, it.position = *r, r.Offset
	kept := &it.rendered
	kept.Headers = headers
	kept.Key, kept.Value = it.keep(r.Key), it.keep(r.Value)
	kept.Target, kept.Label, kept.Body = it.keep(r.Target), it.keep(r.Label), it.keep(r.Body)
	return it
}

// keep copies b into the item's storage. Nil stays nil and empty stays empty:
// that is what tells a tombstone from an empty message.
func (it *Item) keep(b []byte) []byte {
	if len(b) == 0 {
		if b == nil {
			return nil
		}
		return []byte{}
	}
	start := len(it.storage)
	it.storage = append(it.storage, b...)
	return it.storage[start:len(it.storage):len(it.storage)]
}

// Size is the memory that the item takes from the buffer.
func (it *Item) Size() int {
	return int(unsafe.Sizeof(*it)) + cap(it.storage) + cap(it.rendered.Headers)*int(unsafe.Sizeof(record.Header{}))
}

// Offset is the record's offset.
func (it *Item) Offset() int64 { return it.rendered.Offset }

// Place gives the record a position in its stream other than its offset.
func (it *Item) Place(position int64) { it.position = position }

// Failure says why the record could not be rendered, or is nil.
func (it *Item) Failure() *record.Failure { return it.failure }

// Drop makes a record that could not be rendered count as dropped, whatever the policy.
func (it *Item) Drop() { it.verdict = drop }

// DeadLetter sends a record that could not be rendered to the DLQ, whatever the policy.
func (it *Item) DeadLetter() { it.verdict = deadLetter }

// Fail makes a record that could not be rendered stop the worker, whatever the policy.
func (it *Item) Fail() { it.verdict = haltAsListed }

// ListedForFailing reports whether the user asked for a stop at the record's failure.
func (it *Item) ListedForFailing() bool { return it.verdict == haltAsListed }

// AskForReply has the sink put its response in reply. The record then travels alone.
func (it *Item) AskForReply(reply *record.Reply) { it.rendered.Reply, it.rendered.Alone = reply, true }

func (it *Item) recycle() {
	headers := it.rendered.Headers
	clear(headers)
	*it = Item{storage: it.storage[:0]}
	it.rendered.Headers = headers[:0]
	items.Put(it)
}
