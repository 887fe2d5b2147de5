package telemetry

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/record"
)

// reportTime is not in UTC, so that the tests show that sentences convert it.
var reportTime = time.Date(2026, 3, 5, 15, 7, 18, 0, time.FixedZone("CET", 3600))

func secondsAgo(n int) time.Time { return reportTime.Add(-time.Duration(n) * time.Second) }

func failureOf(dependency record.Party, text string) *record.Failure {
	return &record.Failure{Type: record.SinkRetryableError, Party: dependency, Err: errors.New(text)}
}

// consuming returns the state of a running worker with a partition for each of the
// records. Each partition is settled up to offset 112, and ends at 120.
func consuming(engine delivery.Snapshot, oldest ...*delivery.Unsettled) State {
	consumer := &health.Consumer{Joined: true}
	for i, unsettled := range oldest {
		if unsettled != nil {
			unsettled.Offset = 112
			engine.Counts.InFlight++
		}
		engine.Streams = append(engine.Streams, delivery.StreamSnapshot{Topic: "orders", Partition: int32(i), Position: 112, Oldest: unsettled})
		consumer.Partitions = append(consumer.Partitions, health.Partition{Topic: "orders", Partition: int32(i), Committed: 100, End: 120})
	}
	return State{Phase: Running, Kafka: consumer, Routes: []RouteState{{Engine: engine}}}
}

func failingFor(seconds int, failure *record.Failure) *delivery.Unsettled {
	return &delivery.Unsettled{Received: secondsAgo(60), Attempts: 3, Failure: failure, FailingSince: secondsAgo(seconds)}
}

func TestTheStatusSentenceDoesNotBlameTheWrongCause(t *testing.T) {
	outage := delivery.DestinationSnapshot{Reason: delivery.BreakerOpen, IsDown: true, Since: secondsAgo(5), NextTry: reportTime.Add(1234 * time.Millisecond), Failure: failureOf(record.Token, "invalid_client")}
	open := delivery.Snapshot{BlockedDestinations: []delivery.DestinationSnapshot{outage}}
	waitingFor := func(d delivery.DestinationSnapshot, u *delivery.Unsettled) *delivery.Unsettled {
		u.Destination = &d
		return u
	}
	for name, c := range map[string]struct {
		engine  delivery.Snapshot
		oldest  *delivery.Unsettled
		state   string
		cause   Cause
		summary string
	}{
		"a record that waits for its retry": {
			oldest: &delivery.Unsettled{Attempts: 1, Failure: failureOf(record.Endpoint, "status 503"), FailingSince: secondsAgo(9), NextTry: reportTime.Add(time.Millisecond)},
			state:  "stuck", cause: "endpoint",
			summary: "Offset 112 of orders/0 has been held up by the endpoint for 9s, since 14:07:09 UTC, after 1 attempt. The next try is in 100ms. The last error: status 503",
		},
		"an open breaker has a newer error than the record": {
			engine: open, oldest: waitingFor(outage, failingFor(9, failureOf(record.Endpoint, "status 503"))),
			state: "stuck", cause: "token",
			summary: "Offset 112 of orders/0 has been held up by the credentials for 9s, since 14:07:09 UTC, after 3 attempts. " +
				"The circuit breaker is open, and the next probe is in 1.2s. The last error: invalid_client",
		},
		"an open breaker does not concern a dead letter": {
			engine: open,
			oldest: &delivery.Unsettled{ToDLQ: true, Attempts: 2, Failure: failureOf(record.DLQ, "disk full"), FailingSince: secondsAgo(9)},
			state:  "stuck", cause: "dlq",
			summary: "Offset 112 of orders/0 has been held up by the DLQ for 9s, since 14:07:09 UTC, after 2 attempts. The next try is now. The last error: disk full",
		},
		"an open breaker that no record of Kafka waits for": {engine: open, state: "healthy", summary: "Nothing is held up. The lag is 8."},
		"one record that keeps failing on a quiet topic": {
			oldest: waitingFor(delivery.DestinationSnapshot{Reason: delivery.BreakerOpen, Failure: failureOf(record.Endpoint, "status 500")}, failingFor(9, failureOf(record.Endpoint, "status 500"))),
			state:  "stuck", cause: "endpoint",
			summary: "Offset 112 of orders/0 has been held up by the endpoint for 9s, since 14:07:09 UTC, after 3 attempts. " +
				"No other record has been tried since, so the cause may be one bad record or an outage. The next probe is now. The last error: status 500",
		},
		"a status that is kept back": {
			oldest: waitingFor(delivery.DestinationSnapshot{
				Reason: delivery.BreakerOpen, IsDown: true, Since: secondsAgo(9), HoldEnds: secondsAgo(-60), Failure: failureOf(record.Endpoint, "status 404"),
			}, &delivery.Unsettled{}), state: "stuck", cause: "endpoint",
			summary: "Offset 112 of orders/0 has been held up by the endpoint for 9s, since 14:07:09 UTC. The circuit breaker is open, and the next probe is now. " +
				"Its status is outside the retry ranges, so the worker stops keeping such records back in 1m0s (delivery.Destinations.Hold). The destination's last error: status 404",
		},
		"one of several destinations has asked for a pause": {
			engine: delivery.Snapshot{Destinations: 2}, oldest: waitingFor(delivery.DestinationSnapshot{
				Name: "acme", Reason: delivery.RetryAfter, Since: secondsAgo(9), NextTry: secondsAgo(-3), Failure: failureOf(record.Endpoint, "status 429"),
			}, &delivery.Unsettled{}), state: "stuck", cause: "endpoint",
			summary: `Offset 112 of orders/0, for the destination "acme", has been held up by the endpoint for 9s, since 14:07:09 UTC. ` +
				"The endpoint has asked for a pause, and the next request is in 3s. The destination's last error: status 429",
		},
		"an overloaded endpoint": {
			oldest: waitingFor(delivery.DestinationSnapshot{IsOverloaded: true, Connections: 20, MaxConnections: 200}, &delivery.Unsettled{Received: secondsAgo(9)}),
			state:  "slow", cause: "concurrency",
			summary: "Offset 112 of orders/0 has waited its turn for 9s, since 14:07:09 UTC. The endpoint has been overloaded, so it gets at most 20 requests at once, of 200.",
		},
		"a slow endpoint": {
			oldest: &delivery.Unsettled{Received: secondsAgo(9), Sent: secondsAgo(3)}, state: "slow", cause: "endpoint",
			summary: "Offset 112 of orders/0 has waited for 3s, since 14:07:15 UTC, for an answer from the endpoint.",
		},
		"a slow DLQ": {
			oldest: &delivery.Unsettled{Received: secondsAgo(9), Sent: secondsAgo(3), ToDLQ: true}, state: "slow", cause: "dlq",
			summary: "Offset 112 of orders/0 has waited for 3s, since 14:07:15 UTC, for an answer from the DLQ.",
		},
		"the rate limit": {
			engine: delivery.Snapshot{Throttled: true, Linger: time.Minute}, oldest: &delivery.Unsettled{Received: secondsAgo(9)}, state: "slow", cause: "rate_limit",
			summary: "Offset 112 of orders/0 has waited for 9s, since 14:07:09 UTC, for the rate limit, delivery.RateLimit.",
		},
		"too few connections": {
			oldest: &delivery.Unsettled{Received: secondsAgo(9), Sent: secondsAgo(1)}, state: "slow", cause: "concurrency",
			summary: "Offset 112 of orders/0 has waited its turn for 9s, since 14:07:09 UTC. " +
				"Requests succeed, but delivery.Senders or the order of a busy key sets the pace.",
		},
		"a batch that is still filling is not slow": {
			engine: delivery.Snapshot{Linger: time.Minute}, oldest: &delivery.Unsettled{Received: secondsAgo(9)},
			state: "healthy", summary: "Nothing is held up. The lag is 8.",
		},
		"a recent record is not slow": {
			engine: delivery.Snapshot{Throttled: true}, oldest: &delivery.Unsettled{Received: secondsAgo(1)},
			state: "healthy", summary: "Nothing is held up. The lag is 8.",
		},
	} {
		report := newReport(consuming(c.engine, c.oldest), Operator, reportTime)
		if report.State != c.state || report.Cause != c.cause || report.Summary != c.summary {
			t.Errorf("%s:\n got %s, %s: %s\nwant %s, %s: %s", name, report.State, report.Cause, report.Summary, c.state, c.cause, c.summary)
		}
	}
}

func TestAWorkerWithoutRecordsIsNotReportedAsStuck(t *testing.T) {
	for _, c := range []struct {
		worker         State
		state, summary string
	}{
		{State{Phase: Starting}, "starting", "The worker is loading its schema."},
		{State{Phase: Running, Kafka: &health.Consumer{}}, "starting", "The worker is joining its consumer group."},
		{consuming(delivery.Snapshot{}), "healthy", "The worker has no partition: the group is rebalancing, or has more members than partitions."},
		{State{Phase: Running}, "healthy", "Nothing is held up, and nothing is waiting."},
		{State{Phase: Stopping}, "stopping", "The worker is finishing the records that it has begun."},
	} {
		if report := newReport(c.worker, Operator, reportTime); report.State != c.state || report.Summary != c.summary {
			t.Errorf("got %s: %s\nwant %s: %s", report.State, report.Summary, c.state, c.summary)
		}
	}
}

func TestAnOlderSlowRecordDoesNotHideAFailure(t *testing.T) {
	report := newReport(consuming(delivery.Snapshot{},
		&delivery.Unsettled{Received: secondsAgo(50)},
		failingFor(5, failureOf(record.Endpoint, "newer")),
		failingFor(20, failureOf(record.Endpoint, "older")),
	), Operator, reportTime)
	var got []string
	for _, blocker := range report.Blockers {
		got = append(got, string(blocker.Cause)+":"+blocker.Error)
	}
	if want := []string{"endpoint:older", "concurrency:"}; report.State != "stuck" || !slices.Equal(got, want) {
		t.Errorf("the state is %s with blockers %q, want stuck with %q", report.State, got, want)
	}
	if own := report.Partitions[1].Blocker; own == nil || own.Error != "newer" {
		t.Errorf("partition 1 has the blocker %+v, want its own", own)
	}
}

func TestAFailingDependencyIsNotBlamedForAPartitionWithoutLag(t *testing.T) {
	state := consuming(delivery.Snapshot{}, nil, nil)
	state.Kafka.Partitions[1].End = 112
	state.Problems = []health.Problem{{Party: record.Registry, Since: secondsAgo(9), Failures: 4, Err: errors.New("connection refused")}}
	report := newReport(state, Operator, reportTime)

	const want = "The worker has waited for the schema registry for 9s, since 14:07:09 UTC, through 4 failures. The last error: connection refused"
	if report.State != "stuck" || report.Summary != want || report.Lag != 8 {
		t.Errorf("got %s with lag %d: %s", report.State, report.Lag, report.Summary)
	}
	if blocker := report.Partitions[0].Blocker; blocker == nil || blocker.Cause != "registry" || *blocker.Offset != 112 {
		t.Errorf("the partition with lag has the blocker %+v", blocker)
	}
	if blocker := report.Partitions[1].Blocker; blocker != nil {
		t.Errorf("the partition without lag has the blocker %+v", blocker)
	}
}

func TestAStopDoesNotHideItsBlocker(t *testing.T) {
	state := consuming(delivery.Snapshot{}, &delivery.Unsettled{Sent: secondsAgo(3)})
	state.Phase, state.Kafka = Stopping, nil
	report := newReport(state, Operator, reportTime)
	const want = "Record 112 from orders has waited for 3s, since 14:07:15 UTC, for an answer from the endpoint."
	if report.State != "stopping" || report.Summary != want {
		t.Errorf("got %s: %s", report.State, report.Summary)
	}
}

func TestAnOutageStaysVisibleAfterItsCallersHaveGone(t *testing.T) {
	for isDown, want := range map[bool]string{
		true:  "The circuit breaker has been open for the endpoint for 5s, since 14:07:13 UTC; the next record will be the probe. The last error: status 500",
		false: "Nothing is held up, and nothing is waiting.",
	} {
		probing := delivery.DestinationSnapshot{Reason: delivery.BreakerOpen, IsDown: isDown, Since: secondsAgo(5), Failure: failureOf(record.Endpoint, "status 500")}
		state := State{Phase: Running, Routes: []RouteState{{Engine: delivery.Snapshot{BlockedDestinations: []delivery.DestinationSnapshot{probing}}}}}
		if report := newReport(state, Operator, reportTime); report.Summary != want {
			t.Errorf("got %s\nwant %s", report.Summary, want)
		}
	}
}

func TestParkedFailuresAreNotHealthy(t *testing.T) {
	other := failingFor(9, failureOf(record.Endpoint, "status 500"))
	other.RecordID = delivery.RecordID{Topic: "orders", Offset: 115}
	dead := delivery.DestinationSnapshot{Name: "acme", Reason: delivery.BreakerOpen, IsDown: true, Since: secondsAgo(9), Parked: 7, Failure: failureOf(record.Endpoint, "status 503")}
	slow := func() *delivery.Unsettled { return &delivery.Unsettled{Received: secondsAgo(9)} }
	for name, c := range map[string]struct {
		engine         delivery.Snapshot
		oldest         *delivery.Unsettled
		state, summary string
	}{
		"a later record is failing": {
			delivery.Snapshot{Failing: 5, FailingRecords: []*delivery.Unsettled{other}}, slow(), "stuck",
			"Offset 115 of orders/0 has been held up by the endpoint for 9s, since 14:07:09 UTC, after 3 attempts. The next try is now. The last error: status 500",
		},
		"a destination is down": {
			delivery.Snapshot{BlockedDestinations: []delivery.DestinationSnapshot{dead}}, nil, "stuck",
			`A backlog of 7 parked records for the destination "acme" has been held up by the endpoint for 9s, since 14:07:09 UTC. ` +
				"The circuit breaker is open, and the next probe is now. The destination's last error: status 503",
		},
		"a failed record has been fetched again": {
			delivery.Snapshot{Failing: 5}, &delivery.Unsettled{Received: reportTime, Attempts: 4}, "stuck",
			"Offset 112 of orders/0 was parked after 4 failed attempts, and is being tried again.",
		},
		"all failed records are parked": {
			delivery.Snapshot{Failing: 5}, slow(), "stuck",
			"Offset 112 of orders/0 is not settled. The worker has 5 stuck keys, whose failed records are parked until their next try.",
		},
		"they are paused":      {delivery.Snapshot{Failing: 5, Pauses: []delivery.Pause{{Since: secondsAgo(9)}}}, nil, "paused", "An operator has paused all sending"},
		"they are catching up": {delivery.Snapshot{}, nil, "healthy", "Nothing is held up."},
	} {
		state := consuming(c.engine, c.oldest)
		state.Routes[0].Engine.Streams[0].Parked = 7
		report := newReport(state, Operator, reportTime)
		if report.State != c.state || !strings.HasPrefix(report.Summary, c.summary) || (report.Partitions[0].Blocker == nil) != (c.state == "healthy") {
			t.Errorf("%s:\n got %s: %s\nwant %s: %s", name, report.State, report.Summary, c.state, c.summary)
		}
	}
}

func TestAWorkerIsFailingWhileMostOfItsLatestRecordsAreNotDelivered(t *testing.T) {
	var counts delivery.Counts
	telemetry := &Telemetry{options: Options{State: func() State {
		return State{Phase: Running, Routes: []RouteState{{Engine: delivery.Snapshot{Counts: counts}}}}
	}}}
	for _, step := range []struct {
		name  string
		added delivery.Counts
		// samples is how many are taken before the step's records.
		samples int
		want    string
	}{
		{"a few bad records on a quiet topic", delivery.Counts{DeadLettered: 9}, 0, "healthy"},
		{"one more", delivery.Counts{Dropped: 1}, 1, "failing"},
		{"a recovery", delivery.Counts{Delivered: 1_000_000, DeadLettered: 400_000}, 1, "healthy"},
		{"a bad rollout after a long good run", delivery.Counts{Delivered: 40, DeadLettered: 60}, 1, "failing"},
		{"a quiet while", delivery.Counts{}, maxSamples / 2, "failing"},
		{"a long quiet while", delivery.Counts{}, maxSamples, "healthy"},
	} {
		for range step.samples {
			telemetry.history.add(telemetry.reportAt(Operator, reportTime), reportTime)
		}
		counts.Delivered += step.added.Delivered
		counts.DeadLettered += step.added.DeadLettered
		counts.Dropped += step.added.Dropped
		if report := telemetry.reportAt(Operator, reportTime); report.State != step.want {
			t.Errorf("after %s, the worker is %s: %s", step.name, report.State, report.Summary)
		}
	}
}
