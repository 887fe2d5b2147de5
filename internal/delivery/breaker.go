package delivery

import (
	"time"

	"github.com/firehose/firehose/record"
)

const (
	// breakerThreshold is how many first attempts must fail in a row before the
	// destination is blamed instead of the records.
	breakerThreshold = 10
	probeInterval    = time.Second
	// quickProbeInterval follows a probe that the destination answered by refusing the record.
	quickProbeInterval = 100 * time.Millisecond
)

// breaker lets only probes through while a destination is down.
type breaker struct {
	// failures counts the first attempts that have failed in a row.
	failures int
	open     bool
	// since is when the run of failures began, and last is its latest failure.
	since instant
	last  *record.Failure

	// probing reports whether a record that had not been tried is in flight as a probe.
	probing bool
	// nextProbe is the earliest time for a probe. nextRetry is that for a probe with a
	// record that has failed before, which may be later because of Retry-After.
	nextProbe, nextRetry instant

	// holding reports whether a record has been kept back, since heldSince, although
	// its failure is not one that is retried. Once believes is set, no more are kept back.
	holding, believes bool
	heldSince         instant
}

func (b *breaker) succeeded() {
	*b = breaker{probing: b.probing}
}

// refusedRecord takes note of a failure that is about a record, and not the destination.
func (b *breaker) refusedRecord(now instant) {
	if b.open {
		b.nextProbe = now + quickProbeInterval
	} else {
		b.failures = 0
	}
}

// failed takes note of a failure that may be about the destination. Its weight is how
// much it adds to the run of failures. isFinal says that the policy would not retry it.
func (b *breaker) failed(now instant, failure *record.Failure, weight int, isFinal bool, hold time.Duration) {
	if isFinal && (hold == 0 || b.believes || b.holding && now-b.heldSince >= hold) {
		*b = breaker{probing: b.probing, believes: true}
		return
	}
	if b.failures == 0 && !b.open {
		b.since = now
	}
	b.failures += weight
	if b.last = failure; !b.open && b.failures >= breakerThreshold {
		b.open, b.nextProbe = true, now+probeInterval
	}
	if b.open {
		b.nextRetry = max(b.nextRetry, now+failure.RetryAfter)
		if isFinal && !b.holding {
			b.holding, b.heldSince = true, now
		}
	}
}

// prefersNewest reports whether the newest waiting record should be sent before the
// oldest. Bad records often come in a run, so the newest tells most about the destination.
func (b *breaker) prefersNewest() bool { return b.open || b.failures >= breakerThreshold/2 }
