package delivery

import (
	"errors"
	"fmt"
	"math"
	"time"

	"pgregory.net/rapid"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/record"
)

// scenario is everything that a simulation is made of. The same scenario always gives the same run.
type scenario struct {
	Seed      uint64
	Options   Options
	HasJitter bool
	// With HasDirectory, the destinations are tenants, whose entries have the Limits. See entriesOf.
	HasDirectory bool
	Limits       gate.Limits

	// The topic. With no Keys, the records have none. They are produced evenly within Spread.
	Partitions, Records, Keys, Destinations int
	Spread                                  time.Duration
	// Outputs is the most outputs of a record. One record in Odd is filtered, unreadable or a tombstone.
	Outputs, Odd  int
	HasUnreadable bool
	// Gap is a number of offsets without records, in the middle of each partition.
	Gap int64
	// RefetchDelay is how much longer the second reader's fetches take for each partition than for the one before it.
	RefetchDelay time.Duration

	// The endpoint fails every request that has a bad record with BadStatus.
	Bad       badRecords
	BadStatus status
	// Outage is a time in which the first destination fails every request.
	Outage outage
	// Refusals is the share of requests that get 503 at random. Capacity, unless zero, is how many are served at once.
	Refusals float64
	Capacity int
	// RetryAfter is what a 429 asks for.
	RetryAfter time.Duration
	// Travel, unless zero, is the longest time that a request takes to reach the endpoint. Requests then overtake each other.
	Travel time.Duration

	// Hashes, unless zero, is how many different hashes the keys and the destinations have.
	Hashes uint64
	// With HasOldCheckpoints, a checkpoint's keys lack their destinations, as in version 1.
	HasOldCheckpoints bool
	// ParksNothing is for a source that cannot fetch a record again. Its worker must not be replaced.
	ParksNothing bool

	Incidents []incident
}

// badRecords picks records by their number or by the number of their key.
type badRecords struct {
	ByKey bool
	// Of those from From to before To, one in Every is bad.
	From, To, Every int
}

func (b badRecords) has(number, key int) bool {
	if b.ByKey {
		number = key
	}
	return number >= b.From && number < b.To && (number-b.From)%b.Every == 0
}

type outage struct {
	From, Length time.Duration
	Status       status
	// Interruption is a number of requests for which the destination works, in the middle of the outage.
	Interruption int
	// IsItemized makes a bulk API report the status for each record, and not for the request.
	IsItemized bool
}

// status is an HTTP status, or a way to fail without one.
type status int

const (
	hangsUp      status = -1
	neverAnswers status = -2
	// With these two, the sink sends nothing.
	isInvalid, failsInSink status = -3, -4

	simLatency = 10 * time.Millisecond
	simTimeout = 2 * time.Second
)

var failingStatuses = []status{500, 404, 400, 503, 429, 409, hangsUp, neverAnswers}

// failure classifies a status as the HTTP sink does with the retry ranges 404,410,429,500-599.
func (s status) failure() *record.Failure {
	f := &record.Failure{Type: record.SinkRetryableError, Party: record.Endpoint, Status: max(0, int(s)), Err: errors.New(fmt.Sprint("status ", s))}
	f.Overload, f.Split = s == 429 || s == 503 || s == neverAnswers, s == 400
	switch s {
	case 400, 409:
		f.Type = record.Sink4xxError
	case isInvalid:
		f.Type = record.InvalidMessageError
	case failsInSink:
		f.Type = record.SinkUnknownError
	default:
	}
	return f
}

type incident struct {
	At   time.Duration
	Kind incidentKind
}

type incidentKind string

const (
	stops             incidentKind = "the worker stops"
	crashes           incidentKind = "the worker crashes"
	commitComesLate   incidentKind = "an old commit replaces the latest"
	operatorPauses    incidentKind = "an operator pauses a destination for two seconds"
	operatorSkips     incidentKind = "an operator skips the oldest record"
	brokerCompacts    incidentKind = "the broker compacts the topic"
	retentionComes    incidentKind = "retention is about to delete the first records"
	commitIsChanged   incidentKind = "a tool changes the commit"
	entryIsMissing    incidentKind = "the directory lacks some tenants for two seconds"
	entriesChange     incidentKind = "the extra entries of the directory change"
	metadataIsSmaller incidentKind = "the broker takes less metadata"
)

var incidentKinds = []incidentKind{stops, stops, stops, crashes, commitComesLate, commitIsChanged, operatorPauses, operatorSkips, brokerCompacts, retentionComes, entryIsMissing, entriesChange, entriesChange, metadataIsSmaller}

// oneOf draws one of the values. A failure shrinks toward the first.
func oneOf[T any](t *rapid.T, name string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, name)
}

func drawEngineOptions(t *rapid.T) Options {
	return Options{
		Senders: oneOf(t, "senders", 10, 1, 3, 64), Ordering: oneOf(t, "ordering", ByKey, ByKey, ByKey, Unordered, ByPartition),
		Batch: Batch{Records: oneOf(t, "batch", 1, 1, 5, 100), Bytes: 1 << 20, OnePerKey: oneOf(t, "items fail alone", false, false, false, true)},
		Policy: policy.Policy{
			DLQ: oneOf(t, "DLQ", policy.DurableDLQ, policy.DurableDLQ, policy.NoDLQ), MaxRetries: oneOf(t, "retries", math.MaxInt32, math.MaxInt32, 3, 0), MaxDLQRetries: -1,
		},
		Backoff: policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: oneOf(t, "longest backoff", time.Minute, time.Second), Rate: 2},
		Destinations: Destinations{
			Routing:  oneOf(t, "routing", OneDestination, OrderWithinDestinations, OrderAcrossDestinations),
			Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: oneOf(t, "hold", 20*time.Second, 2*time.Second)},
		},
		BufferBytes: simItemBytes * oneOf(t, "records in the buffer", 10_000, 400, 100, 16), DrainBudget: time.Second,
	}
}

// drawRareSettings now and then adds something under which the engine promises less.
func (c *scenario) drawRareSettings(t *rapid.T) {
	o := &c.Options
	switch rapid.IntRange(0, 39).Draw(t, "rare setting") {
	case 20, 21:
		// Probes are then up to five minutes apart, so the bad records are few.
		c.Limits.MayBeAbandoned, c.Bad.ByKey, c.Bad.To = true, false, min(c.Bad.To, c.Bad.From+10)
		c.Outage.Status = oneOf(t, "the status of an abandoned endpoint", c.Outage.Status, 410)
	case 22:
		c.BadStatus, o.Policy.DLQ = oneOf(t, "failure in the sink", isInvalid, failsInSink), policy.DurableDLQ
	case 23:
		c.Gap = 1 << 33
	case 24, 25, 26:
		c.Odd, c.HasUnreadable = 25, true
		o.Policy.DLQ, o.Policy.DeadLetter.Set = oneOf(t, "DLQ that takes no unreadable record", policy.NoDLQ, policy.DurableDLQ), true
		o.Policy.DeadLetter.Types = []record.ErrorType{record.SinkRetryableError, record.Sink4xxError}
	case 27:
		o.Policy.Fail = policy.TypeList{Set: true, Types: []record.ErrorType{record.Sink4xxError}}
	case 28:
		o.Policy.FailAfterRetry, o.Policy.MaxAge = true, oneOf(t, "maximum age", 0, time.Minute)
	case 29:
		o.Destinations.TriesEachRecord = true
	case 30:
		o.Destinations.Hold = 0
	case 31:
		o.Destinations.Breaker = false
	case 32:
		o.Destinations.Adaptive = false
	case 33:
		o.Batch.NeverSplit = true
	case 34:
		o.Policy.MaxAge = 2 * time.Second
	case 35:
		o.Policy.DLQ, c.HasUnreadable = policy.LogDLQ, false
	case 36:
		o.Backoff.Growth = oneOf(t, "growth", policy.Linear, policy.Constant)
		o.Backoff.Initial = oneOf(t, "first backoff", 100*ms, 0)
	case 37:
		c.Limits = gate.Limits{Rate: 200, Connections: 2}
	case 38, 39:
		c.Hashes, c.HasDirectory = oneOf[uint64](t, "hashes", 2, 5), false
	}
}

// blamesGoodRecords reports whether the settings let a good record share the fate of a bad one, or of an outage.
func (c scenario) blamesGoodRecords() bool {
	o := c.Options
	return o.Destinations.Hold == 0 || !o.Destinations.Breaker || o.Batch.NeverSplit || o.Policy.MaxAge > 0 || c.Hashes > 0
}

func drawScenario(t *rapid.T) scenario {
	c := scenario{Seed: rapid.Uint64Range(0, 1000).Draw(t, "seed"), Options: drawEngineOptions(t), Destinations: 1}
	c.Partitions, c.Records = oneOf(t, "partitions", 1, 1, 3), oneOf(t, "records", 30, 300, 1500)
	c.Keys, c.Spread = oneOf(t, "keys", c.Records, c.Records/3, 40, 12, 3, 0), oneOf(t, "spread", 0, 0, 20*time.Second)
	c.Outputs, c.Odd = oneOf(t, "outputs", 1, 1, 4), oneOf(t, "odd records", 0, 0, 25)
	if c.Options.Destinations.Routing != OneDestination {
		c.Destinations = oneOf(t, "destinations", 2, 5, 30)
		c.HasDirectory = c.Options.Destinations.Routing == OrderWithinDestinations && oneOf(t, "a directory", false, true, true)
	}

	c.Bad = badRecords{ByKey: oneOf(t, "bad keys", false, true), From: oneOf(t, "first bad", 0, 7, 100), Every: oneOf(t, "one bad in", 1, 3, 20, 50)}
	c.Bad.To = c.Bad.From + oneOf(t, "bad range", 0, 1, 10, 40, 200, c.Records)
	c.BadStatus = oneOf(t, "bad status", failingStatuses...)
	if oneOf(t, "an outage", false, false, true) {
		c.Outage = outage{
			From: oneOf(t, "outage from", 0, 150*ms, 3*time.Second), Length: oneOf(t, "outage length", 5*time.Second, 90*time.Second),
			Status: oneOf(t, "outage status", failingStatuses...), Interruption: oneOf(t, "interruption", 0, 0, 1, 3),
		}
		c.Outage.IsItemized = c.Options.Batch.OnePerKey && c.Outage.Status > 0 && oneOf(t, "itemized outage", false, true)
	}
	c.Refusals, c.Capacity = oneOf(t, "random refusals", 0, 0, 0, 0.1), oneOf(t, "capacity", 0, 0, 0, 4)
	if c.Options.Batch.OnePerKey && c.Destinations > 1 {
		// A bulk API works on bad records too. One destination's retries could then fill the server, and the engine does not know that others share it.
		c.Capacity = 0
	}
	// Without jitter, the retries of an overloaded endpoint come due together, and only a few of them get through each time.
	c.HasJitter = c.Capacity > 0 || oneOf(t, "jitter", true, false)
	c.RetryAfter, c.Travel = oneOf(t, "Retry-After", 0, 0, 300*ms), oneOf(t, "travel", 0, simLatency/100)

	c.HasUnreadable = c.Options.Policy.DLQ == policy.DurableDLQ
	c.drawRareSettings(t)

	at := time.Duration(0)
	for range oneOf(t, "incidents", 0, 1, 3, 8) {
		at += oneOf(t, "pause before an incident", 50*ms, 700*ms, 1500*ms, 4*time.Second)
		c.Incidents = append(c.Incidents, incident{at, oneOf(t, "incident", incidentKinds...)})
	}
	return c
}
