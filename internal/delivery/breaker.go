package delivery

import (
	"time"

	"github.com/firehose/firehose/record"
)

// breakerThreshold is how many different requests must fail in a row before
// the endpoint is blamed rather than the records.
const breakerThreshold = 10

// breaker lets only probes through while the endpoint is down.
type breaker struct {
	enabled bool
	// streak numbers the current run of failures, and failed counts its jobs.
	streak, failed int

	open, probing bool
	since         time.Time
	probes        int
	nextProbe     time.Time
	last          *record.Failure
}

func (b *breaker) admits(now time.Time) bool {
	return !b.open || !b.probing && !now.Before(b.nextProbe)
}

// succeeded reports whether it closed the breaker.
func (b *breaker) succeeded() (closed bool) {
	closed, b.open = b.open, false
	b.endStreak()
	return closed
}

func (b *breaker) endStreak() {
	b.streak++
	b.failed = 0
}

// answered takes note of a refusal that does not count against the endpoint.
func (b *breaker) answered(now time.Time) {
	if b.open {
		b.nextProbe = now.Add(OutageBackoff.Initial)
	}
}

// unavailable takes note of a retryable failure, and reports whether it opened the breaker.
func (b *breaker) unavailable(j *job, failure *record.Failure, now time.Time) (opened bool) {
	if !b.enabled {
		return false
	}
	if j.streak != b.streak {
		j.streak = b.streak
		b.failed++
	}
	if opened = !b.open && b.failed >= breakerThreshold; opened {
		b.open, b.since, b.probes = true, now, 0
	}
	if opened || b.open && j.probe {
		b.probes++
		b.last = failure
		b.nextProbe = now.Add(max(OutageBackoff.Wait(b.probes), failure.RetryAfter))
	}
	return opened
}
