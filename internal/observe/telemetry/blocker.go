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
	Cause(record.ResponseTopic), rateLimit, concurrency, paused,
}

var causeNames = map[Cause]string{
	Cause(record.Endpoint): "the endpoint", Cause(record.Token): "the credentials", Cause(record.Registry): "the schema registry",
	Cause(record.DLQ): "the DLQ", Cause(record.Broker): "the broker", Cause(record.Source): "the polled server",
	Cause(record.ResponseTopic): "the response topic",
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
	Offset      *int64    `json:"offset,omitempty"`
	Key         string    `json:"key,omitempty"`
	Destination string    `json:"destination,omitempty"`
	Attempts    int       `json:"attempts"`
	LastStatus  int       `json:"last_status,omitempty"`
	Error       string    `json:"error,omitempty"`
	NextTry     time.Time `json:"next_try,omitzero"`
}

func (blocker Blocker) withOffset(offset int64) *Blocker {
	blocker.Offset = &offset
	return &blocker
}

func (a Audience) failureBlocker(failure *record.Failure, since time.Time) Blocker {
	return Blocker{Cause: Cause(cmp.Or(failure.Party, record.Endpoint)), Failing: true, Since: since, LastStatus: failure.Status, Error: a.errorText(failure.Err)}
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

func (a Audience) problemBlocker(problem health.Problem, now time.Time) *Blocker {
	blocker := &Blocker{Cause: Cause(problem.Party), Failing: true, Since: problem.Since, Attempts: problem.Failures, Error: a.errorText(problem.Err)}
	blocker.Sentence = fmt.Sprintf("The worker has waited for %s %s, through %s. The last error: %s",
		causeNames[blocker.Cause], sinceText(problem.Since, now), pluralize(problem.Failures, "failure"), blocker.Error)
	return blocker
}

// idleOutageBlocker describes a destination that is down, and has no record to send as a probe. That
// happens, for example, when all waiting webhook requests have timed out.
func (a Audience) idleOutageBlocker(outage delivery.DestinationSnapshot, now time.Time) *Blocker {
	blocker := a.failureBlocker(outage.Failure, outage.Since)
	blocker.Sentence = fmt.Sprintf("The circuit breaker has been open for %s %s; the next record will be the probe. The last error: %s",
		causeNames[blocker.Cause], sinceText(blocker.Since, now), blocker.Error)
	return &blocker
}

// recordBlocker explains why a stream's oldest record in memory is not settled yet. It returns nil if
// that record is neither failing nor slow, or if there is none.
func (a Audience) recordBlocker(route RouteState, stream delivery.StreamSnapshot, isPartition bool, now time.Time) *Blocker {
	engine, oldest := route.Engine, stream.Oldest
	if oldest == nil {
		return nil
	}
	subject := fmt.Sprintf("Record %d from %s", oldest.Offset, stream.Topic)
	if isPartition {
		subject = fmt.Sprintf("Offset %d of %s/%d", oldest.Offset, stream.Topic, stream.Partition)
	}
	destination := cmp.Or(oldest.Destination, &delivery.DestinationSnapshot{})
	if engine.Destinations > 1 && oldest.Destination != nil {
		subject += fmt.Sprintf(", for the destination %q,", nameOf(destination))
	}
	blocker := Blocker{Since: oldest.Received}
	isThrottled := engine.Throttled || destination.Throttled
	switch {
	case oldest.IsStoring && now.Sub(oldest.Sent) < slowAfter:
		return nil
	case oldest.IsStoring:
		blocker.Cause, blocker.Since = Cause(record.ResponseTopic), oldest.Sent
		blocker.Sentence = fmt.Sprintf("%s was accepted by the endpoint, and has waited %s, for the response topic to store the response.", subject, sinceText(blocker.Since, now))
	case oldest.Failure != nil || destination.Reason != "":
		blocker = a.failingBlocker(route, subject, oldest, destination, now)
	case oldest.Attempts > 0:
		blocker.Cause, blocker.Failing, blocker.Attempts = Cause(record.Endpoint), true, oldest.Attempts
		blocker.Sentence = fmt.Sprintf("%s was parked after %s, and is being tried again.", subject, pluralize(oldest.Attempts, "failed attempt"))
	case !oldest.Sent.IsZero() && now.Sub(oldest.Sent) >= slowAfter:
		blocker.Cause, blocker.Since = Cause(record.Endpoint), oldest.Sent
		if oldest.ToDLQ {
			blocker.Cause = Cause(record.DLQ)
		}
		blocker.Sentence = fmt.Sprintf("%s has waited %s, for an answer from %s.", subject, sinceText(blocker.Since, now), causeNames[blocker.Cause])
	case engine.IsFenced || now.Sub(oldest.Received) < slowAfter || now.Sub(oldest.Received) < engine.Linger+slowAfter && !isThrottled:
		return nil
	case engine.OldestStoring >= slowAfter:
		blocker.Cause = Cause(record.ResponseTopic)
		blocker.Sentence = fmt.Sprintf("%s has waited its turn %s. Earlier requests wait for the response topic to store their responses.", subject, sinceText(blocker.Since, now))
	case isThrottled:
		limit := "the rate limit, " + route.Names.Of("delivery.RateLimit")
		if destination.Throttled {
			limit = "the destination's rate_limit"
		}
		blocker.Cause, blocker.Sentence = rateLimit, fmt.Sprintf("%s has waited %s, for %s.", subject, sinceText(blocker.Since, now), limit)
	case destination.IsOverloaded:
		blocker.Cause = concurrency
		blocker.Sentence = fmt.Sprintf("%s has waited its turn %s. The endpoint has been overloaded, so it gets at most %s at once, of %d.",
			subject, sinceText(blocker.Since, now), pluralize(destination.Connections, "request"), destination.MaxConnections)
	default:
		blocker.Cause = concurrency
		blocker.Sentence = fmt.Sprintf("%s has waited its turn %s. Requests succeed, but %s or the order of a busy key sets the pace.",
			subject, sinceText(blocker.Since, now), route.Names.Of("delivery.Senders"))
	}
	blocker.Key, blocker.Destination = a.key(oldest.Key), nameOf(oldest.Destination)
	return blocker.withOffset(oldest.Offset)
}

func (a Audience) failingBlocker(route RouteState, subject string, oldest *delivery.Unsettled, destination *delivery.DestinationSnapshot, now time.Time) Blocker {
	since := oldest.FailingSince
	if oldest.Failure == nil {
		since = destination.Since
	}
	// Probes may send other records, so a destination's failure is more recent than this record's own.
	blocker := a.failureBlocker(cmp.Or(destination.Failure, oldest.Failure), since)
	blocker.Attempts, blocker.NextTry = oldest.Attempts, oldest.NextTry
	next := "The next try is"
	switch destination.Reason {
	case delivery.UnknownDestination:
		blocker.Sentence = fmt.Sprintf("%s has waited %s, because %s does not list %q, or its entry cannot be used. It is sent once that is mended.",
			subject, sinceText(since, now), route.Names.Of("delivery.Destinations.Directory"), nameOf(destination))
		return blocker
	case delivery.PausedEntry:
		blocker.Sentence = fmt.Sprintf("%s has waited %s, because the state of %q in %s is paused.",
			subject, sinceText(since, now), nameOf(destination), route.Names.Of("delivery.Destinations.Directory"))
		return blocker
	case delivery.BreakerOpen:
		blocker.NextTry, next = destination.NextTry, "The circuit breaker is open, and the next probe is"
		if !destination.IsDown {
			next = "No other record has been tried since, so the cause may be one bad record or an outage. The next probe is"
		}
	case delivery.RetryAfter:
		blocker.NextTry, next = destination.NextTry, "The endpoint has asked for a pause, and the next request is"
	}
	next += whenText(blocker.NextTry, now)
	if !destination.HoldEnds.IsZero() {
		next += ". Its status is outside the retry ranges, so the worker stops keeping such records back" + whenText(destination.HoldEnds, now) + " (" + route.Names.Of("delivery.Destinations.Hold") + ")"
	}
	attempts, whose := ", after "+pluralize(blocker.Attempts, "attempt"), "The last error"
	if blocker.Attempts == 0 {
		attempts, whose = "", "The destination's last error"
	}
	blocker.Sentence = fmt.Sprintf("%s has been held up by %s %s%s. %s. %s: %s",
		subject, causeNames[blocker.Cause], sinceText(blocker.Since, now), attempts, next, whose, blocker.Error)
	return blocker
}

func whenText(t, now time.Time) string {
	if wait := t.Sub(now); wait > 0 {
		return fmt.Sprintf(" in %v", max(wait.Round(100*time.Millisecond), 100*time.Millisecond))
	}
	return " now"
}
