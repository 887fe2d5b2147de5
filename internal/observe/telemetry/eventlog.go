package telemetry

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/firehose/firehose/internal/delivery"
)

const (
	// calmAfter is how long failures must stay away to be over, so that a flaky endpoint is one failureRun.
	calmAfter       = 10 * time.Second
	summaryInterval = 30 * time.Second
)

// journal logs a route's changes of state, and the records that it gives up on.
type journal struct {
	log                    *slog.Logger
	records, breakerEvents *rate.Limiter
	// succeeded says that a request has since the last failure.
	succeeded atomic.Bool

	mu                sync.Mutex
	requests, letters failureRun
	unlogged          int
	breakerWasLogged  bool
}

// failureRun is a run of failures.
type failureRun struct {
	since, latest time.Time
	failures      int
}

// extend reports whether the failure starts the failureRun.
func (s *failureRun) extend() bool {
	if s.latest = time.Now(); s.failures == 0 {
		s.since = s.latest
	}
	s.failures++
	return s.failures == 1
}

func (s *failureRun) end(log *slog.Logger, message string) {
	log.Info(message, "failures", s.failures, "over", s.latest.Sub(s.since).Round(time.Millisecond).String())
	*s = failureRun{}
}

func newJournal(log *slog.Logger, route string) *journal {
	if route != "" {
		log = log.With("route", route)
	}
	return &journal{log: log, records: rate.NewLimiter(1, 100), breakerEvents: rate.NewLimiter(rate.Every(summaryInterval), 5)}
}

func (j *journal) Attempted(attempt delivery.Attempt) {
	if ok := attempt.Failure == nil; j.succeeded.Load() != ok {
		j.succeeded.Store(ok)
	}
}

func (j *journal) Noted(e delivery.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch e.Kind {
	case delivery.Retrying:
		if j.requests.extend() {
			j.about(e).Warn("requests fail, and are retried")
		}
	case delivery.DLQFailed:
		if j.letters.extend() {
			j.about(e).Warn("waiting for the DLQ")
		}
	case delivery.BreakerOpened:
		if j.breakerWasLogged = j.breakerEvents.Allow(); j.breakerWasLogged {
			j.log.Warn("the circuit breaker is open; sending only probes", "cause", e.Failure.Err.Error())
		}
	case delivery.BreakerClosed:
		if j.breakerWasLogged {
			j.log.Info("the circuit breaker is closed")
		}
	case delivery.DeadLettered:
		if j.letters.failures > 0 {
			j.letters.end(j.log, "the DLQ is back")
		}
		j.givenUp("record dead-lettered", e)
	case delivery.Dropped:
		j.givenUp("record dropped", e)
	case delivery.Halved:
	}
}

func (j *journal) givenUp(message string, e delivery.Event) {
	if j.records.Allow() {
		j.about(e).Warn(message, "type", e.Failure.Type, "attempts", e.Attempts)
	} else {
		j.unlogged++
	}
}

func (j *journal) about(e delivery.Event) *slog.Logger {
	return j.log.With("topic", e.Record.Topic, "partition", e.Record.Partition, "offset", e.Record.Offset, "cause", e.Failure.Err.Error())
}

// review logs what only the passing of time shows.
func (j *journal) review(now time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.requests.failures > 0 && j.succeeded.Load() && now.Sub(j.requests.latest) >= calmAfter {
		j.requests.end(j.log, "requests no longer fail")
	}
	if j.unlogged > 0 {
		j.log.Warn("more records were dropped or dead-lettered than are logged one by one", "records", j.unlogged)
		j.unlogged = 0
	}
}

// summary logs the sums of each interval in which something happened or was stuck.
type summary struct {
	log    *slog.Logger
	last   time.Time
	before delivery.Counts
}

func (s *summary) logIfDue(report Report, now time.Time) {
	if now.Sub(s.last) < summaryInterval {
		return
	}
	c, before := report.Balance, s.before
	s.last, s.before = now, c
	log := s.log.With("over", summaryInterval.String(), "delivered", c.Delivered-before.Delivered, "retries", c.Retries-before.Retries,
		"dead_lettered", c.DeadLettered-before.DeadLettered, "dropped", c.Dropped-before.Dropped, "lag", report.Lag)
	if report.State == "stuck" {
		log.Warn("stuck", "cause", report.Cause, "why", report.Summary)
	} else if c != before {
		log.Info("progress")
	}
}
