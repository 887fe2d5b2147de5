package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/firehose/firehose/internal/client/redact"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/periodic"
	"github.com/firehose/firehose/record"
)

// A worker waits for an endpoint that is down, but a replay must end. It leaves the letters where they are.

const (
	// patience is how long letters may keep failing while none is delivered. It is longer than one letter's retries.
	patience = 15 * time.Second
	// maxRetryAfter is the longest pause that a replay adds to its patience.
	maxRetryAfter = 5 * time.Minute
)

// stallDetector lasts for the whole replay, so that an outage is waited for once, and not for each partition of the DLQ.
type stallDetector struct {
	delivered int64
	// deadline is zero unless something has failed since the last delivery.
	deadline time.Time
}

// check returns an error if the engine has stalled.
func (d *stallDetector) check(s delivery.Snapshot, now time.Time) error {
	if failure := d.cause(s, now); failure != nil {
		return fmt.Errorf("the replay has stopped, because letters keep failing and none was delivered for %v; "+
			"the others are still in the DLQ, so run it again after the repair; the last error: %s", patience, redact.WithoutQuotes(failure.Err))
	}
	return nil
}

// cause returns the last failure if the engine has stalled, and otherwise nil.
func (d *stallDetector) cause(s delivery.Snapshot, now time.Time) *record.Failure {
	if s.Counts.Delivered != d.delivered {
		*d = stallDetector{delivered: s.Counts.Delivered}
	}
	var failure *record.Failure
	var pause time.Duration
	for _, destination := range s.BlockedDestinations {
		failure = destination.Failure
		if destination.Reason == delivery.RetryAfter {
			pause = max(pause, destination.NextTry.Sub(now))
		}
	}
	if failure == nil && len(s.FailingRecords) > 0 {
		failure = s.FailingRecords[0].Failure
	}
	switch {
	case failure == nil:
	case d.deadline.IsZero():
		d.deadline = now.Add(min(pause, maxRetryAfter) + patience)
	case now.After(d.deadline):
		return failure
	}
	return nil
}

// endIfStalled returns when the stream is done. If the engine stalls before then, it calls prepare and drains the stream.
func (r *Replay) endIfStalled(engine *delivery.Engine, stream *delivery.Stream, prepare func()) {
	for now := range periodic.Ticks(stream.Done(), progressInterval) {
		if err := r.stalls.check(engine.Snapshot(), now); err != nil {
			r.stalled = cmp.Or(r.stalled, err)
			prepare()
			stream.Drain()
			<-stream.Done()
			return
		}
	}
}

// offeredOutputs holds the position of each output that the engine has taken, from the stream's position on.
type offeredOutputs struct {
	mu        sync.Mutex
	positions []int64
}

func (o *offeredOutputs) add(position int64, outputs int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for range outputs {
		o.positions = append(o.positions, position)
	}
}

// forgetBefore returns how many are left.
func (o *offeredOutputs) forgetBefore(position int64) int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	count, _ := slices.BinarySearch(o.positions, position)
	o.positions = o.positions[count:]
	return int64(len(o.positions))
}

// writeBackStuck dead-letters the unsettled letters if later ones are settled. The bookmark can then
// pass those, which the next replay would otherwise send again. Nothing more may be offered.
func (p *pass) writeBackStuck(engine *delivery.Engine, stream *delivery.Stream) {
	afterBookmark := p.offered.forgetBefore(stream.Position())
	unsettled := engine.Snapshot().Counts.InFlight
	if afterBookmark == unsettled {
		return
	}
	stream.GiveUp(&record.Failure{Type: record.SinkRetryableError, Party: record.Endpoint, Err: errors.New("an earlier letter of its key has failed")})
	// The DLQ may be what fails.
	for before := unsettled + 1; unsettled < before; before, unsettled = unsettled, engine.Snapshot().Counts.InFlight {
		select {
		case <-stream.Done():
			return
		case <-time.After(patience):
		}
	}
}
