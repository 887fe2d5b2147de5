package policy

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firehose/firehose/record"
)

const ms = time.Millisecond

func listOf(types ...record.ErrorType) TypeList { return TypeList{Set: true, Types: types} }

func TestWhatAFailureLeadsToByDefault(t *testing.T) {
	for _, c := range []struct {
		failure  record.ErrorType
		attempts int
		// want is with no DLQ, the log, and a durable one.
		want [3]Verdict
	}{
		{record.SinkRetryableError, 3, [3]Verdict{Retry, Retry, Retry}},
		{record.SinkRetryableError, 4, [3]Verdict{Drop, DeadLetter, DeadLetter}},
		{record.Sink4xxError, 1, [3]Verdict{Drop, DeadLetter, DeadLetter}},
		{record.Sink5xxError, 1, [3]Verdict{Drop, DeadLetter, DeadLetter}},
		{record.SinkUnknownError, 1, [3]Verdict{Halt, Halt, DeadLetter}},
		{record.SinkNonRetryableError, 1, [3]Verdict{Halt, Halt, DeadLetter}},
		{record.DeserializationError, 0, [3]Verdict{Halt, Halt, DeadLetter}},
		{record.InvalidMessageError, 0, [3]Verdict{Halt, Halt, DeadLetter}},
		{record.UnknownFieldsError, 0, [3]Verdict{Halt, Halt, DeadLetter}},
	} {
		for dlq, want := range c.want {
			p := Policy{DLQ: DLQKind(dlq), MaxRetries: 3}
			equal(t, string(c.failure), p.Judge(c.failure, c.attempts), want)
		}
	}
}

func TestListsWinOverTheDefaults(t *testing.T) {
	const retryable, refused, undecodable = record.SinkRetryableError, record.Sink4xxError, record.DeserializationError
	for name, c := range map[string]struct {
		p        Policy
		failure  record.ErrorType
		attempts int
		want     Verdict
		loses    bool
	}{
		"failing comes before retrying":  {Policy{Fail: listOf(retryable), MaxRetries: 9}, retryable, 1, HaltAsListed, false},
		"failing comes before the DLQ":   {Policy{Fail: listOf(undecodable), DLQ: DurableDLQ}, undecodable, 0, HaltAsListed, false},
		"left out of failing":            {Policy{Fail: listOf()}, undecodable, 0, Drop, true},
		"listed for retries":             {Policy{Retry: listOf(refused), MaxRetries: math.MaxInt32}, refused, 1, Retry, false},
		"left out of retries":            {Policy{Retry: listOf(), MaxRetries: 9}, retryable, 1, Drop, true},
		"bytes are never retried":        {Policy{Fail: listOf(), Retry: listOf(undecodable), MaxRetries: 9}, undecodable, 0, Halt, false},
		"failing after retries":          {Policy{FailAfterRetry: true, MaxRetries: 1, DLQ: DurableDLQ}, retryable, 2, HaltAsListed, false},
		"listed for a log DLQ":           {Policy{DeadLetter: listOf(undecodable), DLQ: LogDLQ}, undecodable, 0, DeadLetter, true},
		"listed for a DLQ that is off":   {Policy{DeadLetter: listOf(undecodable)}, undecodable, 0, Halt, false},
		"a refusal left out of the DLQ":  {Policy{DeadLetter: listOf(undecodable), DLQ: DurableDLQ}, refused, 1, Drop, true},
		"bad bytes left out of the DLQ":  {Policy{DeadLetter: listOf(refused), DLQ: DurableDLQ}, undecodable, 0, Halt, false},
		"a redirect is never lost by it": {Policy{Fail: listOf()}, record.SinkUnknownError, 1, Halt, false},
	} {
		equal(t, name, c.p.Judge(c.failure, c.attempts), c.want)
		equal(t, name+": loses", c.p.Loses(c.failure), c.loses)
	}
}

func TestBackoffGrowsByItsKind(t *testing.T) {
	for _, c := range []struct {
		growth Growth
		rate   float64
		want   []time.Duration
	}{
		{Exponential, 2, []time.Duration{100 * ms, 200 * ms, 400 * ms, 500 * ms, 500 * ms}},
		{Exponential, 1.5, []time.Duration{100 * ms, 150 * ms, 225 * ms, 337500 * time.Microsecond, 500 * ms}},
		{Linear, 2, []time.Duration{100 * ms, 200 * ms, 300 * ms, 400 * ms, 500 * ms}},
		{Constant, 2, []time.Duration{100 * ms, 100 * ms, 100 * ms, 100 * ms, 100 * ms}},
	} {
		b := Backoff{Growth: c.growth, Initial: 100 * ms, Max: 500 * ms, Rate: c.rate}
		equal(t, string(c.growth), []time.Duration{b.Wait(1), b.Wait(2), b.Wait(3), b.Wait(4), b.Wait(math.MaxInt32)}, c.want)
	}
	equal(t, "no initial wait", Backoff{Growth: Exponential, Max: time.Second, Rate: 2}.Wait(math.MaxInt32), 0)
}

func TestJitterSpreadsWaitsWithinAFifthAndUnderTheMaximum(t *testing.T) {
	b := Backoff{Growth: Exponential, Initial: 100 * ms, Max: time.Second, Rate: 2, Jitter: rand.Float64}
	var first, late []time.Duration
	for range 2000 {
		first, late = append(first, b.Wait(1)), append(late, b.Wait(50))
	}
	equal(t, "shortest first wait"+" is within its bounds", slices.Min(first) >= 80*ms && slices.Min(first) <= 85*ms, true)
	equal(t, "longest first wait"+" is within its bounds", slices.Max(first) >= 115*ms && slices.Max(first) <= 120*ms, true)
	equal(t, "shortest late wait"+" is within its bounds", slices.Min(late) >= 800*ms && slices.Min(late) <= 850*ms, true)
	equal(t, "longest late wait", slices.Max(late), time.Second)
}

func equal[T any](t rapid.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
