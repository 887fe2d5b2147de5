package kafka

import (
	"maps"
	"slices"
	"sync"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
)

// requests are the questions that every claim asks as it begins or ends. A request for each of a
// thousand partitions, one after another, would take minutes with a distant broker.
type requests struct {
	oldest, newest *coalescer[partitionID, int64]
	committed      *coalescer[partitionID, storedOffset]
	layout         *coalescer[string, *kafkaclient.Layout]
	commit         *coalescer[*claim, struct{}]
	hadEveryOffset *coalescer[struct{}, bool]
}

func (s *Source) newRequests() requests {
	offsets := func(at int64) func([]partitionID) func(partitionID) (int64, error) {
		return func(ids []partitionID) func(partitionID) (int64, error) {
			listed := kafkaclient.ListOffsets(s.control, ids, at)
			return func(id partitionID) (int64, error) { return listed[id].Offset, listed[id].Err }
		}
	}
	return requests{
		oldest: newCoalescer(offsets(sarama.OffsetOldest)),
		newest: newCoalescer(offsets(sarama.OffsetNewest)),
		committed: newCoalescer(func(ids []partitionID) func(partitionID) (storedOffset, error) {
			stored, err := s.fetchCommitted(ids)
			return func(id partitionID) (storedOffset, error) { return stored[id], err }
		}),
		layout: newCoalescer(func(topics []string) func(string) (*kafkaclient.Layout, error) {
			layout, err := kafkaclient.Describe(s.control, topics...)
			return func(string) (*kafkaclient.Layout, error) { return layout, err }
		}),
		commit: newCoalescer(func(claims []*claim) func(*claim) (struct{}, error) {
			failures := s.commit(claims)
			return func(c *claim) (struct{}, error) { return struct{}{}, failures[c] }
		}),
		hadEveryOffset: newCoalescer(func([]struct{}) func(struct{}) (bool, error) {
			had, err := s.hasHadEveryOffset()
			return func(struct{}) (bool, error) { return had, err }
		}),
	}
}

// coalescer answers the questions that come while one request is in flight with a single next request.
// So an answer is never older than its question. It is safe for concurrent use.
type coalescer[K comparable, V answer] struct {
	// request asks about the keys, and returns a function that looks up each key's answer.
	request func([]K) func(K) (V, error)
	// inFlight is locked during a request.
	inFlight, mu sync.Mutex
	next         *round[K, V]
}

// answer is what a request can tell about a key.
type answer interface {
	bool | int64 | storedOffset | *kafkaclient.Layout | struct{}
}

// round is the questions that share a request.
type round[K comparable, V answer] struct {
	keys   map[K]struct{}
	once   sync.Once
	lookUp func(K) (V, error)
}

func newCoalescer[K comparable, V answer](request func([]K) func(K) (V, error)) *coalescer[K, V] {
	return &coalescer[K, V]{request: request}
}

func (c *coalescer[K, V]) ask(key K) (V, error) {
	c.mu.Lock()
	if c.next == nil {
		c.next = &round[K, V]{keys: map[K]struct{}{}}
	}
	r := c.next
	r.keys[key] = struct{}{}
	c.mu.Unlock()
	r.once.Do(func() {
		c.inFlight.Lock()
		defer c.inFlight.Unlock()
		c.mu.Lock()
		c.next = nil
		c.mu.Unlock()
		r.lookUp = c.request(slices.Collect(maps.Keys(r.keys)))
	})
	return r.lookUp(key)
}
