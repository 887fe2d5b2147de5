package plancache

import (
	"sync"
	"time"

	"github.com/firehose/firehose/internal/codec/wire"
)

const (
	// maxTracked limits the memory of an unknownTracker.
	maxTracked = 10_000
	// After maxFruitless refreshes that found no new schema, with no pause of quietInterval, the
	// records probably hold arbitrary numbers. Waiting for each of them would stop the topic.
	maxFruitless  = 3
	quietInterval = time.Minute
)

// An unknownTracker tells a new field from a retired one, and does the same for enum values and for
// the types inside an Any. A field is new until a refresh has finished that began after the field was
// first seen. If the schema still lacks it then, it is retired. The tracker is safe for concurrent use.
type unknownTracker struct {
	mu sync.Mutex
	// Refreshes are numbered from 1. started is the latest one, and succeeded is the latest that loaded a schema.
	started, succeeded int64
	// loadedAt is when the refresh that succeeded last began.
	loadedAt time.Time
	// awaited holds the number of the refresh that decides each unknown. latestAwaited is the highest of them.
	awaited       map[wire.Unknown]int64
	latestAwaited int64
	fruitless     int
	lastNewAt     time.Time
}

// nextRefresh returns the number that the next refresh will have.
func (t *unknownTracker) nextRefresh() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.started + 1
}

// start notes that a refresh begins. Call the result if it succeeds, after its plan is in use. Only
// one refresh may run at a time.
func (t *unknownTracker) start() (succeed func(schemaChanged bool)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.started++
	startedAt := time.Now()
	return func(schemaChanged bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if schemaChanged {
			t.fruitless = 0
		} else if t.latestAwaited > t.succeeded {
			t.fruitless++
		}
		t.succeeded, t.loadedAt = t.started, startedAt
	}
}

// A sighting is a record with unknowns.
type sighting struct {
	unknowns []wire.Unknown
	produced time.Time
	// nextRefresh is the first refresh that begins after the record arrived.
	nextRefresh int64
	// wouldBeRefused is true if the record fails unless the schema changes.
	wouldBeRefused bool
}

// mustWait notes a record's unknowns, and reports whether the record must wait for a refresh.
func (t *unknownTracker) mustWait(s sighting) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.awaited == nil || len(t.awaited) > maxTracked {
		t.awaited = map[wire.Unknown]int64{}
	}
	hasNew, now := false, time.Now()
	for _, unknown := range s.unknowns {
		awaited, seen := t.awaited[unknown]
		if !seen {
			awaited = s.nextRefresh
			t.awaited[unknown], t.latestAwaited = awaited, max(t.latestAwaited, awaited)
		}
		hasNew = hasNew || awaited > t.succeeded
	}
	if hasNew {
		if now.Sub(t.lastNewAt) > quietInterval {
			t.fruitless = 0
		}
		t.lastNewAt = now
	}
	switch {
	case t.succeeded >= s.nextRefresh:
		return false
	case hasNew && t.fruitless < maxFruitless:
		return true
	}
	// A producer sets the timestamp, so it decides only the remaining cases. A backlog never waits
	// here, and neither does a record from a clock that is ahead.
	return (hasNew || s.wouldBeRefused) && s.produced.After(t.loadedAt) && !s.produced.After(now)
}
