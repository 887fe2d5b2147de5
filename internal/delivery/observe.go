package delivery

import (
	"time"

	"github.com/firehose/firehose/record"
)

// Observer is told what an engine does. Its methods are called in parallel, and
// never under the engine's lock, so a slow log delays only its caller.
type Observer interface {
	// Attempted is called after each request. It must not keep the records.
	Attempted(Attempt)
	// Noted is called for each event.
	Noted(Event)
}

// Attempt is one request.
type Attempt struct {
	Batch          []*record.Rendered
	Started, Ended time.Time
	Retry          bool
	Status         int
	// Failure is nil after a success.
	Failure *record.Failure
}

// EventKind is a turn that delivery takes.
type EventKind uint8

// The kinds of event.
const (
	Retrying EventKind = iota
	Halved
	Dropped
	DeadLettered
	DLQFailed
	BreakerOpened
	BreakerClosed
)

// RecordID says where a record came from.
type RecordID struct {
	Topic     string
	Partition int32
	Offset    int64
}

func (it *Item) id() RecordID {
	return RecordID{Topic: it.rendered.Topic, Partition: it.rendered.Partition, Offset: it.rendered.Offset}
}

// Event is something other than plain success.
type Event struct {
	Kind EventKind
	// Record is the first of the records concerned, if there are any.
	Record  RecordID
	Records int
	Failure *record.Failure
	Wait    time.Duration
	// Attempts counts the failed requests of records that are retried, dropped or dead-lettered.
	Attempts int
}

// Counts are an engine's totals. Consumed is always the sum of the next seven.
type Counts struct {
	Consumed     int64 `json:"consumed"`
	Delivered    int64 `json:"delivered"`
	Filtered     int64 `json:"filtered"`
	Skipped      int64 `json:"skipped"`
	DeadLettered int64 `json:"dead_lettered"`
	Dropped      int64 `json:"dropped"`
	Abandoned    int64 `json:"abandoned"`
	InFlight     int64 `json:"in_flight"`

	Retries     int64 `json:"retries"`
	Splits      int64 `json:"batch_splits"`
	DLQFailures int64 `json:"dlq_failures"`
}

// Snapshot is an engine's state at one moment.
type Snapshot struct {
	Counts                   Counts
	BufferBytes, BufferLimit int
	// Outage is nil while the breaker is closed.
	Outage *Outage
	// Throttled says that records wait for the rate limit.
	Throttled bool
	// Linger is how long a record may wait for its batch to fill.
	Linger  time.Duration
	Streams []StreamSnapshot
}

// Outage describes an open breaker.
type Outage struct {
	Since, NextProbe time.Time
	Failure          *record.Failure
}

// StreamSnapshot is a stream's state at one moment.
type StreamSnapshot struct {
	Topic     string
	Partition int32
	Position  int64
	Bytes     int
	Paused    bool
	// Oldest is nil if every record is settled.
	Oldest *Unsettled
}

// Unsettled describes the record that a stream's position waits for.
type Unsettled struct {
	Offset   int64
	Received time.Time
	// Sent is set while a request or a write to the DLQ is under way.
	Sent time.Time
	// ToDLQ says that the record is on its way to the DLQ.
	ToDLQ bool
	// The rest is set once an attempt has failed. NextTry is zero during an attempt.
	Attempts              int
	Failure               *record.Failure
	FailingSince, NextTry time.Time
}

// Snapshot returns the engine's state.
func (e *Engine) Snapshot() (snapshot Snapshot) {
	e.withLock(func(s *scheduler) { snapshot = s.snapshot(time.Now()) })
	return snapshot
}

func (s *scheduler) snapshot(now time.Time) Snapshot {
	snapshot := Snapshot{
		Counts: s.counts, BufferBytes: s.buffer.used, BufferLimit: s.buffer.limit, Linger: s.options.Batch.Linger,
		Throttled: s.limiter != nil && s.mayHaveWork(now) && s.limiter.TokensAt(now) < 2,
	}
	if b := &s.breaker; b.open {
		snapshot.Outage = &Outage{Since: b.since, NextProbe: b.nextProbe, Failure: b.last}
	}
	for st := range s.streams {
		snapshot.Streams = append(snapshot.Streams, StreamSnapshot{
			Topic: st.topic, Partition: st.partition, Position: st.position(),
			Bytes: st.bytes, Paused: st.paused, Oldest: s.describe(st.oldest),
		})
	}
	return snapshot
}

func (s *scheduler) describe(it *Item) *Unsettled {
	if it == nil {
		return nil
	}
	u := &Unsettled{Offset: it.rendered.Offset, Received: it.rendered.Received, ToDLQ: it.verdict == deadLetter}
	if j := it.job; j != nil {
		u.Attempts, u.Failure = j.tries, j.failure
		if j.tries > 0 {
			u.FailingSince = j.failingSince
		}
		switch {
		case j.state == inFlight || j.state == letterInFlight:
			u.Sent = j.sent
		case j.tries > 0:
			u.NextTry = s.timeOf(j.rank)
		}
	}
	return u
}
