package telemetry

import (
	"cmp"
	"fmt"
	"time"

	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/record"
)

// Cause is what a worker waits for: a record.Party, or one of the worker's own limits.
type Cause string

const (
	rateLimit   Cause = "rate_limit"
	concurrency Cause = "concurrency"
)

var causes = []Cause{
	Cause(record.Endpoint), Cause(record.Token), Cause(record.Registry), Cause(record.DLQ), Cause(record.Broker), Cause(record.Source),
	rateLimit, concurrency,
}

var causeNames = map[Cause]string{
	Cause(record.Endpoint): "the endpoint", Cause(record.Token): "the OAuth2 token", Cause(record.Registry): "the schema registry",
	Cause(record.DLQ): "the DLQ", Cause(record.Broker): "the broker", Cause(record.Source): "the polled server",
}

// slowAfter is how long a record may take before it counts as held up without having failed.
const slowAfter = 2 * time.Second

// Blocker is something that keeps records from being settled.
type Blocker struct {
	Cause    Cause  `json:"cause"`
	Sentence string `json:"sentence"`
	// Failing is false for what is only slow.
	Failing bool      `json:"failing"`
	Since   time.Time `json:"since"`
	// Offset is the record that is held up, if there is one.
	Offset     *int64    `json:"offset,omitempty"`
	Attempts   int       `json:"attempts"`
	LastStatus int       `json:"last_status,omitempty"`
	Error      string    `json:"error,omitempty"`
	NextTry    time.Time `json:"next_try,omitzero"`
}

func (h Blocker) at(offset int64) *Blocker {
	h.Offset = &offset
	return &h
}

func failureBlocker(failure *record.Failure, since time.Time) Blocker {
	return Blocker{Cause: Cause(cmp.Or(failure.Party, record.Endpoint)), Failing: true, Since: since, LastStatus: failure.Status, Error: failure.Err.Error()}
}

func sinceText(since, now time.Time) string {
	return fmt.Sprintf("for %v, since %s", now.Sub(since).Round(time.Second), since.UTC().Format("15:04:05 MST"))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func problemBlocker(t health.Problem, now time.Time) *Blocker {
	h := &Blocker{Cause: Cause(t.Party), Failing: true, Since: t.Since, Attempts: t.Failures, Error: t.Err.Error()}
	h.Sentence = fmt.Sprintf("The worker has waited for %s %s, through %s. The last error: %s",
		causeNames[h.Cause], sinceText(t.Since, now), count(t.Failures, "failure"), h.Error)
	return h
}

// idleOutageBlocker is for an open breaker that has no record to probe with, as when callers have taken theirs back.
func idleOutageBlocker(outage *delivery.Outage, now time.Time) *Blocker {
	h := failureBlocker(outage.Failure, outage.Since)
	h.Sentence = fmt.Sprintf("The circuit breaker has been open for %s %s; the next record will be the probe. The last error: %s",
		causeNames[h.Cause], sinceText(h.Since, now), h.Error)
	return &h
}

// recordBlocker explains the record that a stream's position waits for. It is nil if all is well.
func recordBlocker(engine delivery.Snapshot, stream delivery.StreamSnapshot, isPartition bool, now time.Time) *Blocker {
	u := stream.Oldest
	if u == nil {
		return nil
	}
	subject := fmt.Sprintf("Record %d from %s", u.Offset, stream.Topic)
	if isPartition {
		subject = fmt.Sprintf("Offset %d of %s/%d", u.Offset, stream.Topic, stream.Partition)
	}
	outage := engine.Outage
	if u.ToDLQ {
		outage = nil
	}
	if u.Failure != nil || outage != nil {
		return failingBlocker(subject, u, outage, now).at(u.Offset)
	}
	h := Blocker{Since: u.Received}
	switch {
	case !u.Sent.IsZero() && now.Sub(u.Sent) >= slowAfter:
		if h.Cause, h.Since = Cause(record.Endpoint), u.Sent; u.ToDLQ {
			h.Cause = Cause(record.DLQ)
		}
		h.Sentence = fmt.Sprintf("%s has waited %s, for an answer from %s.", subject, sinceText(h.Since, now), causeNames[h.Cause])
	case now.Sub(u.Received) < slowAfter || now.Sub(u.Received) < engine.Linger+slowAfter && !engine.Throttled:
		return nil
	case engine.Throttled:
		h.Cause = rateLimit
		h.Sentence = fmt.Sprintf("%s has waited %s, for the rate limit, SINK_HTTP_RATE_LIMIT.", subject, sinceText(h.Since, now))
	default:
		h.Cause = concurrency
		h.Sentence = fmt.Sprintf("%s has waited its turn %s. Requests succeed, but SINK_HTTP_MAX_CONNECTIONS or the order of a busy key sets the pace.",
			subject, sinceText(h.Since, now))
	}
	return h.at(u.Offset)
}

func failingBlocker(subject string, u *delivery.Unsettled, outage *delivery.Outage, now time.Time) Blocker {
	var h Blocker
	if u.Failure != nil {
		h = failureBlocker(u.Failure, u.FailingSince)
	} else {
		h = failureBlocker(outage.Failure, outage.Since)
	}
	h.Attempts, h.NextTry = u.Attempts, u.NextTry
	next := "The next try is"
	if outage != nil {
		// Probes take other records, so the breaker's failure is the latest.
		latest := failureBlocker(outage.Failure, h.Since)
		h.Cause, h.LastStatus, h.Error = latest.Cause, latest.LastStatus, latest.Error
		h.NextTry, next = outage.NextProbe, "The circuit breaker is open, and the next probe is"
	}
	if wait := h.NextTry.Sub(now); wait > 0 {
		next += fmt.Sprintf(" in %v", max(wait.Round(100*time.Millisecond), 100*time.Millisecond))
	} else {
		next += " now"
	}
	h.Sentence = fmt.Sprintf("%s has been held up by %s %s, after %s. %s. The last error: %s",
		subject, causeNames[h.Cause], sinceText(h.Since, now), count(h.Attempts, "attempt"), next, h.Error)
	return h
}
