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

// Problem is a dependency that is failing.
type Problem struct {
	Party record.Party
	// Since and Latest are the times of the first and of the last failure.
	Since, Latest time.Time
	Failures      int
	Err           error
}

// Tracker logs one line when a dependency starts to fail, and one when it
// recovers. It is safe in parallel.
type Tracker struct {
	log *slog.Logger
	// count lets Recovered, which is on hot paths, skip the lock.
	count    atomic.Int32
	mu       sync.Mutex
	problems map[record.Party]Problem
}

// NewTracker returns a board with no trouble on it.
func NewTracker(log *slog.Logger) *Tracker {
	return &Tracker{log: log, problems: map[record.Party]Problem{}}
}

// Failed records a failure of a dependency.
func (t *Tracker) Failed(party record.Party, err error) {
	t.mu.Lock()
	p, known := t.problems[party]
	if p.Latest = time.Now(); !known {
		p.Party, p.Since = party, p.Latest
		t.count.Add(1)
	}
	p.Failures++
	p.Err = err
	t.problems[party] = p
	t.mu.Unlock()
	if !known {
		t.log.Warn("waiting for the "+string(party), "error", err)
	}
}

// Recovered ends a dependency's problem, unless it has failed within the quiet time.
// A quiet time suits a dependency such as a cluster, where one success proves little.
func (t *Tracker) Recovered(party record.Party, quiet time.Duration) {
	if t.count.Load() == 0 {
		return
	}
	t.mu.Lock()
	p, known := t.problems[party]
	isOver := known && time.Since(p.Latest) >= quiet
	if isOver {
		delete(t.problems, party)
		t.count.Add(-1)
	}
	t.mu.Unlock()
	if isOver {
		t.log.Info("the "+string(party)+" is back", "after", p.Latest.Sub(p.Since).Round(time.Millisecond).String(), "failures", p.Failures)
	}
}

// Problems returns what is failing now, the oldest first.
func (t *Tracker) Problems() []Problem {
	t.mu.Lock()
	defer t.mu.Unlock()
	problems := make([]Problem, 0, len(t.problems))
	for _, p := range t.problems {
		problems = append(problems, p)
	}
	slices.SortFunc(problems, func(a, b Problem) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Party, b.Party)) })
	return problems
}
