// Package health keeps track of which of the worker's dependencies are in
// trouble, for the log and the status page.
package health

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firehose/firehose/record"
)

// Trouble is a dependency that is failing.
type Trouble struct {
	Party record.Party
	// Since and Latest are the times of the first and of the last failure.
	Since, Latest time.Time
	Failures      int
	Err           error
}

// Board logs one line when a dependency starts to fail, and one when it
// recovers. It is safe in parallel.
type Board struct {
	log *slog.Logger
	// count lets Recovered, which is on hot paths, skip the lock.
	count    atomic.Int32
	mu       sync.Mutex
	troubles map[record.Party]Trouble
}

// NewBoard returns a board with no trouble on it.
func NewBoard(log *slog.Logger) *Board { return &Board{log: log, troubles: map[record.Party]Trouble{}} }

// Failed takes note of a failure.
func (b *Board) Failed(party record.Party, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t, known := b.troubles[party]
	if t.Latest = time.Now(); !known {
		t.Party, t.Since = party, t.Latest
		b.count.Add(1)
		b.log.Warn("waiting for the "+string(party), "error", err)
	}
	t.Failures++
	t.Err = err
	b.troubles[party] = t
}

// Recovered ends a dependency's trouble, unless it has failed within the quiet
// time. That is for a party of many parts, where one success proves little.
func (b *Board) Recovered(party record.Party, quiet time.Duration) {
	if b.count.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if t, known := b.troubles[party]; known && time.Since(t.Latest) >= quiet {
		delete(b.troubles, party)
		b.count.Add(-1)
		b.log.Info("the "+string(party)+" is back", "after", t.Latest.Sub(t.Since).Round(time.Millisecond).String(), "failures", t.Failures)
	}
}

// Troubles returns what is failing now, the oldest first.
func (b *Board) Troubles() []Trouble {
	b.mu.Lock()
	defer b.mu.Unlock()
	troubles := make([]Trouble, 0, len(b.troubles))
	for _, t := range b.troubles {
		troubles = append(troubles, t)
	}
	slices.SortFunc(troubles, func(a, b Trouble) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Party, b.Party)) })
	return troubles
}
