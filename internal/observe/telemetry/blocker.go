package telemetry

import (
	"cmp"
	"fmt"
	"time"

	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/record"
)

// Cause is what a worker waits for: a dependency (a record.Party), or one of the worker's own limits.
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

// slowAfter is how long a record may wait, without any failure, before it is reported as slow.
const slowAfter = 2 * time.Second

// Blocker is something that keeps records from being settled.
type Blocker struct {
	Cause    Cause  `json:"cause"`
	Sentence string `json:"sentence"`
	// Failing is false if nothing has failed and delivery is only slow.
	Failing bool      `json:"failing"`
	Since   time.Time `json:"since"`
	// Offset is the offset of the blocked record, if there is one.
	Offset     *int64    `json:"offset,omitempty"`
	Attempts   int       `json:"attempts"`
	LastStatus int       `json:"last_status,omitempty"`
	Error      string    `json:"error,omitempty"`
	NextTry    time.Time `json:"next_try,omitzero"`
}

func (blocker Blocker) withOffset(offset int64) *Blocker {
	blocker.Offset = &offset
	return &blocker
}

func failureBlocker(failure *record.Failure, since time.Time) Blocker {
	return Blocker{Cause: Cause(cmp.Or(failure.Party, record.Endpoint)), Failing: true, Since: since, LastStatus: failure.Status, Error: failure.Err.Error()}
}

func sinceText(since, now time.Time) string {
	return fmt.Sprintf("for %v, since %s", now.Sub(since).Round(time.Second), since.UTC().Format("15:04:05 MST"))
}

func pluralize(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func problemBlocker(problem health.Problem, now time.Time) *Blocker {
	blocker := &Blocker{Cause: Cause(problem.Party), Failing: true, Since: problem.Since, Attempts: problem.Failures, Error: problem.Err.Error()}
	blocker.Sentence = fmt.Sprintf("The worker has waited for %s %s, through %s. The last error: %s",
		causeNames[blocker.Cause], sinceText(problem.Since, now), pluralize(problem.Failures, "failure"), blocker.Error)
	return blocker
}

// idleOutageBlocker describes an open circuit breaker that has no record to send as a probe. That
// happens, for example, when all waiting webhook requests have timed out.
func idleOutageBlocker(outage *delivery.Outage, now time.Time) *Blocker {
	blocker := failureBlocker(outage.Failure, outage.Since)
	blocker.Sentence = fmt.Sprintf("The circuit breaker has been open for %s %s; the next record will be the probe. The last error: %s",
		causeNames[blocker.Cause], sinceText(blocker.Since, now), blocker.Error)
	return &blocker
}

// recordBlocker explains why a stream's oldest unsettled record is not settled yet. It returns nil if
// that record is neither failing nor slow, or if there is none.
func recordBlocker(engine delivery.Snapshot, stream delivery.StreamSnapshot, isPartition bool, now time.Time) *Blocker {
	oldest := stream.Oldest
	if oldest == nil {
		return nil
	}
	subject := fmt.Sprintf("Record %d from %s", oldest.Offset, stream.Topic)
	if isPartition {
		subject = fmt.Sprintf("Offset %d of %s/%d", oldest.Offset, stream.Topic, stream.Partition)
	}
	outage := engine.Outage
	if oldest.ToDLQ {
		outage = nil
	}
	if oldest.Failure != nil || outage != nil {
		return failingBlocker(subject, oldest, outage, now).withOffset(oldest.Offset)
	}
	blocker := Blocker{Since: oldest.Received}
	switch {
	case !oldest.Sent.IsZero() && now.Sub(oldest.Sent) >= slowAfter:
		if blocker.Cause, blocker.Since = Cause(record.Endpoint), oldest.Sent; oldest.ToDLQ {
			blocker.Cause = Cause(record.DLQ)
		}
		blocker.Sentence = fmt.Sprintf("%s has waited %s, for an answer from %s.", subject, sinceText(blocker.Since, now), causeNames[blocker.Cause])
	case now.Sub(oldest.Received) < slowAfter || now.Sub(oldest.Received) < engine.Linger+slowAfter && !engine.Throttled:
		return nil
	case engine.Throttled:
		blocker.Cause = rateLimit
		blocker.Sentence = fmt.Sprintf("%s has waited %s, for the rate limit, SINK_HTTP_RATE_LIMIT.", subject, sinceText(blocker.Since, now))
	default:
		blocker.Cause = concurrency
		blocker.Sentence = fmt.Sprintf("%s has waited its turn %s. Requests succeed, but SINK_HTTP_MAX_CONNECTIONS or the order of a busy key sets the pace.",
			subject, sinceText(blocker.Since, now))
	}
	return blocker.withOffset(oldest.Offset)
}

func failingBlocker(subject string, oldest *delivery.Unsettled, outage *delivery.Outage, now time.Time) Blocker {
	var blocker Blocker
	if oldest.Failure != nil {
		blocker = failureBlocker(oldest.Failure, oldest.FailingSince)
	} else {
		blocker = failureBlocker(outage.Failure, outage.Since)
	}
	blocker.Attempts, blocker.NextTry = oldest.Attempts, oldest.NextTry
	next := "The next try is"
	if outage != nil {
		// Probes may send other records, so the breaker's failure is more recent than this record's own.
		latest := failureBlocker(outage.Failure, blocker.Since)
		blocker.Cause, blocker.LastStatus, blocker.Error = latest.Cause, latest.LastStatus, latest.Error
		blocker.NextTry, next = outage.NextProbe, "The circuit breaker is open, and the next probe is"
	}
	if wait := blocker.NextTry.Sub(now); wait > 0 {
		next += fmt.Sprintf(" in %v", max(wait.Round(100*time.Millisecond), 100*time.Millisecond))
	} else {
		next += " now"
	}
	blocker.Sentence = fmt.Sprintf("%s has been held up by %s %s, after %s. %s. The last error: %s",
		subject, causeNames[blocker.Cause], sinceText(blocker.Since, now), pluralize(blocker.Attempts, "attempt"), next, blocker.Error)
	return blocker
}
