package delivery

import (
	"math"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/policy"
)

// Generated scenarios reach the cases in this file too seldom for a short run.

// Each bad record that has been found keeps a connection busy for a whole timeout, again and again.
func TestSimulatedBatchesDoNotWaitBehindRecordsThatHang(t *testing.T) {
	for name, c := range map[string]scenario{
		"one destination":    {Destinations: 1, Bad: badRecords{To: math.MaxInt, Every: 500}},
		"eight destinations": {Destinations: 8, Bad: badRecords{To: math.MaxInt, Every: 2000}, Options: Options{Destinations: Destinations{Routing: OrderWithinDestinations}}},
	} {
		t.Run(name, func(t *testing.T) {
			c.Partitions, c.Outputs, c.Records, c.Keys, c.Spread, c.BadStatus = 3, 1, 20_000, 20_000, 200*time.Second, neverAnswers
			c.Options = Options{
				Senders: 10, Ordering: ByKey, Batch: Batch{Records: 20, Bytes: 1 << 20, Linger: 100 * ms}, BufferBytes: 40_000 * simItemBytes,
				Policy:       policy.Policy{MaxRetries: math.MaxInt32},
				Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Second, Rate: 2},
				Destinations: Destinations{Routing: c.Options.Destinations.Routing, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: time.Minute}},
			}
			// The search in a batch takes up to seven timeouts.
			const longestWait = 12 * simTimeout
			m := newSimulator(t, c)
			for _, o := range m.topic.outputs {
				if !o.isBad && !o.isSettled && !m.runUntil(o.producedAt+longestWait, func() bool { return o.isSettled }) {
					t.Fatalf("%v has not arrived by %v", o, m.now)
				}
			}
		})
	}
}

func TestSimulatedRecordsThatHangAreNotTakenForOverload(t *testing.T) {
	m := newSimulator(t, scenario{
		Partitions: 4, Destinations: 1, Outputs: 1, Records: 11_000, Keys: 1666, Bad: badRecords{To: math.MaxInt, Every: 1999}, BadStatus: neverAnswers,
		Options: Options{
			Senders: 10, Ordering: ByKey, Batch: Batch{Records: 20, Bytes: 1 << 20}, BufferBytes: 1400 * simItemBytes,
			Policy:       policy.Policy{MaxRetries: math.MaxInt32},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Second, Rate: 2},
			Destinations: Destinations{Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: time.Minute}},
		},
	})
	// The six records are searched for at the same time, and a search takes up to eight timeouts.
	if !m.runUntil(10*simTimeout, func() bool { return m.overdue() == nil }) {
		t.Fatalf("%v has not arrived by %v\n%s", m.overdue(), m.now, m.worker)
	}
}

// Most keys are bad, so the destinations keep probing. A failed record whose next output is for the same destination must not be every probe.
func TestSimulatedProbesGetPastAFailedRecordWithSeveralOutputs(t *testing.T) {
	m := newSimulator(t, scenario{
		Seed: 349, Partitions: 1, Records: 1500, Keys: 500, Destinations: 5, Spread: 20 * time.Second, Outputs: 4, Capacity: 4,
		Bad: badRecords{ByKey: true, From: 100, To: 1600, Every: 1}, BadStatus: 429, Outage: outage{From: 150 * ms, Length: 90 * time.Second, Status: 503},
		Options: Options{
			Senders: 64, Ordering: ByKey, Batch: Batch{Records: 100, Bytes: 1 << 20}, BufferBytes: 16 * simItemBytes,
			Policy:       policy.Policy{MaxRetries: math.MaxInt32},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Second, Rate: 2},
			Destinations: Destinations{Routing: OrderWithinDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 20 * time.Second}},
		},
	})
	if !m.runUntil(15*time.Minute, func() bool { return m.overdue() == nil }) {
		t.Fatalf("%v has not arrived by %v\n%s", m.overdue(), m.now, m.worker)
	}
}

func TestSimulatedFailedRecordsInMemoryLeaveRoomForAParkedRetry(t *testing.T) {
	newSimulator(t, scenario{
		Seed: 14, Partitions: 3, Records: 1500, Keys: 1500, Destinations: 1, Spread: 20 * time.Second, Outputs: 1, Refusals: 0.1,
		Bad: badRecords{To: 40, Every: 20}, BadStatus: neverAnswers, Incidents: []incident{{50 * ms, commitIsChanged}, {750 * ms, stops}},
		Options: Options{
			Senders: 1, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 16 * simItemBytes, DrainBudget: time.Second,
			Policy:       policy.Policy{MaxRetries: math.MaxInt32},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 2 * time.Second}},
		},
	}).run()
}

// The record that stops the worker stays in memory, while the earlier ones of its key are parked and fetched again.
func TestSimulatedCheckpointListsAKeyFromBeforeARecordThatStopsTheWorker(t *testing.T) {
	newSimulator(t, scenario{
		Seed: 20, Partitions: 1, Records: 1500, Keys: 3, Destinations: 1, Outputs: 1, Odd: 25, HasUnreadable: true, Bad: badRecords{Every: 1},
		Outage: outage{Length: 5 * time.Second, Status: 400}, Incidents: []incident{{700 * ms, stops}, {1400 * ms, stops}, {5400 * ms, crashes}},
		Options: Options{
			Senders: 64, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 100 * simItemBytes, DrainBudget: time.Second,
			Policy:       policy.Policy{MaxRetries: math.MaxInt32, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Second, Rate: 2},
			Destinations: Destinations{Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 2 * time.Second}},
		},
	}).run()
}

// Two records that were fetched again keep failing. They have all the memory that their destination may use for its other parked records.
func TestSimulatedFailedRecordsDoNotUseUpTheirDestinationsCatchUp(t *testing.T) {
	newSimulator(t, scenario{
		Seed: 4, HasDirectory: true, Partitions: 3, Records: 300, Keys: 300, Destinations: 5, Spread: 20 * time.Second, Outputs: 1,
		Bad: badRecords{To: 40, Every: 20}, BadStatus: neverAnswers,
		Options: Options{
			Senders: 10, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 16 * simItemBytes,
			Policy:       policy.Policy{MaxRetries: math.MaxInt32},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Routing: OrderWithinDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 20 * time.Second}},
		},
	}).run()
}

// An outage has failed every record. After it, forty that hang come before the good ones in each pass of the second reader.
func TestSimulatedRecordsGainEvidenceWhileTheyAreParked(t *testing.T) {
	newSimulator(t, scenario{
		Partitions: 1, Records: 300, Keys: 300, Destinations: 1, Outputs: 1, Odd: 25, HasUnreadable: true, Capacity: 4,
		Bad: badRecords{ByKey: true, From: 7, To: 47, Every: 1}, BadStatus: neverAnswers, Outage: outage{Length: 90 * time.Second, Status: 500},
		Options: Options{
			Senders: 1, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 100 * simItemBytes,
			Policy:       policy.Policy{DLQ: policy.DurableDLQ, MaxRetries: math.MaxInt32, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Second, Rate: 2},
			Destinations: Destinations{Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 20 * time.Second}},
		},
	}).run()
}

func TestSimulatedCheckpointOfVeryManyKeysSkipsNothing(t *testing.T) {
	m := newSimulator(t, scenario{
		Partitions: 1, Records: 140_000, Keys: 140_000, Destinations: 1, Outputs: 1, Bad: badRecords{To: math.MaxInt, Every: 2}, BadStatus: 500,
		Incidents: []incident{{4 * time.Second, stops}},
		Options: Options{
			Senders: 500, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 100_000 * simItemBytes, DrainBudget: time.Second,
			Policy:  policy.Policy{MaxRetries: math.MaxInt32},
			Backoff: policy.Backoff{Growth: policy.Constant, Initial: time.Minute, Max: time.Minute},
		},
	})
	m.runUntil(5*time.Second, func() bool { return false })
	if m.ledger.delivered != 70_000 || !m.ledger.mayRepeat {
		t.Fatalf("%d good records have arrived, and the checkpoint has room for all the others: %v", m.ledger.delivered, !m.ledger.mayRepeat)
	}
	m.endpoint.isHealed = true
	m.awaitProgress("progress after healing")
}

// A record's first output is settled, and its destination is probing. The output that has failed is for another one.
func TestSimulatedRetryDoesNotWaitForTheDestinationOfASettledOutput(t *testing.T) {
	newSimulator(t, scenario{
		Seed: 4, HasJitter: true, Partitions: 1, Records: 30, Keys: 10, Destinations: 5, Outputs: 4, Odd: 25, HasUnreadable: true,
		Bad: badRecords{To: 30, Every: 3}, BadStatus: 404, Outage: outage{From: 150 * ms, Length: 90 * time.Second, Status: 500}, Incidents: []incident{{4 * time.Second, crashes}},
		Options: Options{
			Senders: 1, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 16 * simItemBytes,
			Policy:       policy.Policy{DLQ: policy.DurableDLQ, MaxRetries: math.MaxInt32, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Routing: OrderAcrossDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 20 * time.Second}},
		},
	}).run()
}

// Each record has failed before the destination works for a moment. That must not let them all use up their attempts.
func TestSimulatedOutageThatStopsForAMomentDropsFewRecords(t *testing.T) {
	for name, records := range map[string]int{"in memory": 10_000, "parked": 100} {
		t.Run(name, func(t *testing.T) {
			newSimulator(t, scenario{
				HasJitter: true, Partitions: 1, Records: 150, Keys: 150, Destinations: 1, Outputs: 1, Bad: badRecords{Every: 1},
				Outage: outage{Length: 10 * time.Minute, Status: 500, Interruption: 3},
				Options: Options{
					Senders: 64, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: records * simItemBytes,
					Policy:       policy.Policy{MaxRetries: 3},
					Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
					Destinations: Destinations{Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 5 * time.Minute}},
				},
			}).run()
		})
	}
}

// A bulk API's batch is not split, so all its records come to their last attempt together.
func TestSimulatedBulkOutageThatStopsForAMomentDropsFewRecords(t *testing.T) {
	newSimulator(t, scenario{
		HasJitter: true, Partitions: 1, Records: 600, Keys: 600, Destinations: 1, Outputs: 1, Bad: badRecords{Every: 1},
		Outage: outage{Length: 2 * time.Second, Status: 409, Interruption: 3, IsItemized: true},
		Options: Options{
			Senders: 64, Ordering: ByKey, Batch: Batch{Records: 100, Bytes: 1 << 20, OnePerKey: true, Linger: 100 * ms}, BufferBytes: 10_000 * simItemBytes,
			Policy:       policy.Policy{MaxRetries: 3},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 5 * time.Minute}},
		},
	}).run()
}

// After the restart, many keys' groups begin inside their destination's. None of them can give a probe, so they must not take turns at it.
func TestSimulatedProbesComeFromADestinationsGroupBeforeTheKeysInsideIt(t *testing.T) {
	newSimulator(t, scenario{
		Seed: 1, HasJitter: true, Partitions: 1, Records: 1500, Keys: 40, Destinations: 2, Outputs: 1, Capacity: 4,
		Bad: badRecords{From: 7, To: 1507, Every: 1}, BadStatus: 500,
		Incidents: []incident{{6200 * ms, commitIsChanged}, {6900 * ms, stops}, {7600 * ms, stops}, {12300 * ms, operatorPauses}, {16300 * ms, stops}},
		Options: Options{
			Senders: 10, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 400 * simItemBytes, DrainBudget: time.Second,
			Policy:       policy.Policy{DLQ: policy.DurableDLQ, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Routing: OrderWithinDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 2 * time.Second}},
		},
	}).run()
}

// Undecodable records that were parked wait for the records before them. They must leave the second reader memory to fetch those.
func TestSimulatedRecordsThatStopTheWorkerLeaveRoomForEarlierOnes(t *testing.T) {
	newSimulator(t, scenario{
		Seed: 341, Partitions: 3, Records: 1500, Keys: 12, Destinations: 1, Outputs: 1, Odd: 25, HasUnreadable: true,
		Bad: badRecords{ByKey: true, From: 7, To: 1507, Every: 1}, BadStatus: 429, Refusals: 0.1, RetryAfter: 300 * ms,
		Outage:    outage{From: 150 * ms, Length: 5 * time.Second, Status: 500, Interruption: 1},
		Incidents: []incident{{50 * ms, operatorPauses}, {750 * ms, commitComesLate}, {4750 * ms, operatorPauses}},
		Options: Options{
			Senders: 3, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 16 * simItemBytes, DrainBudget: time.Second,
			Policy:       policy.Policy{DeadLetter: policy.TypeList{Set: true}, MaxRetries: 3, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 2 * time.Second}},
		},
	}).run()
}

// endlessRetries returns options under which bad records never end, with a buffer for so many records.
func endlessRetries(buffer int) Options {
	return Options{
		Senders: 10, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: buffer * simItemBytes, DrainBudget: time.Second,
		Policy:       policy.Policy{DLQ: policy.DurableDLQ, MaxRetries: math.MaxInt32, MaxDLQRetries: -1},
		Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
		Destinations: Destinations{Routing: OrderWithinDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 5 * time.Minute}},
	}
}

func TestSimulatedPartitionWithSlowFetchesStillGivesProbes(t *testing.T) {
	m := newSimulator(t, scenario{
		Options: endlessRetries(400), HasJitter: true, Partitions: 2, Records: 3200, Keys: 3200, Destinations: 1, Outputs: 1, RefetchDelay: 300 * ms,
		Bad: badRecords{ByKey: true, To: 3200, Every: 2}, BadStatus: 500, Outage: outage{Length: time.Minute, Status: 500},
	})
	if !m.runUntil(2*time.Minute, func() bool { return m.ledger.delivered > 0 }) {
		t.Errorf("no good record has arrived at %v\n%s", m.now, m.worker)
	}
}

// Every record of one partition is bad. The general time limit grows with the bad records, so these cases have their own.
func TestSimulatedProbesSoonFindTheGoodPartitionAfterAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		scenario
		buffer int
	}{
		"after a restart": {scenario{
			Records: 3000, Keys: 3000, Outage: outage{From: 150 * ms, Length: 30 * time.Second, Status: 400}, Incidents: []incident{{10 * time.Second, stops}},
		}, 400},
		"with keys inside their destination's group": {scenario{
			Seed: 304, Records: 4000, Keys: 400, Spread: 10 * time.Second, Outage: outage{Length: 22 * time.Second, Status: 500}, Incidents: []incident{{437 * ms, operatorPauses}},
		}, 2000},
	} {
		t.Run(name, func(t *testing.T) {
			c.HasJitter, c.Partitions, c.Destinations, c.Outputs, c.Bad, c.BadStatus = true, 2, 2, 1, badRecords{ByKey: true, To: c.Records, Every: 2}, 500
			c.Options = endlessRetries(c.buffer)
			m := newSimulator(t, c.scenario)
			if !m.runUntil(2*time.Minute, func() bool { return m.now > c.Outage.Length && m.overdue() == nil }) {
				t.Errorf("%v is not settled at %v\n%s", m.overdue(), m.now, m.worker)
			}
			t.Logf("the good records are settled at %v", m.now)
		})
	}
}

func TestSimulatedSourceThatParksNothingWaitsOutAnOutage(t *testing.T) {
	newSimulator(t, scenario{
		ParksNothing: true, Partitions: 3, Records: 1500, Keys: 500, Destinations: 5, Outputs: 4, Bad: badRecords{To: 1500, Every: 50}, BadStatus: 400,
		Outage: outage{From: 150 * ms, Length: 90 * time.Second, Status: 503},
		Options: Options{
			Senders: 10, Ordering: ByKey, Batch: Batch{Records: 5, Bytes: 1 << 20}, BufferBytes: 100 * simItemBytes,
			Policy:       policy.Policy{DLQ: policy.DurableDLQ, MaxRetries: math.MaxInt32, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Routing: OrderWithinDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 5 * time.Minute}},
		},
	}).run()
}

// The second reader learns the destination of a key from an old checkpoint, and then that entry is removed.
func TestSimulatedKeyFromAnOldCheckpointOutlastsAChangeOfTheDirectory(t *testing.T) {
	newSimulator(t, scenario{
		HasJitter: true, HasDirectory: true, HasOldCheckpoints: true, Partitions: 3, Records: 300, Keys: 500, Destinations: 2, Spread: 20 * time.Second, Outputs: 4,
		Bad: badRecords{ByKey: true, From: 7, To: 8, Every: 3}, BadStatus: hangsUp, Capacity: 4, RetryAfter: 300 * ms,
		Incidents: []incident{{50 * ms, entriesChange}, {1500 * ms, stops}, {2500 * ms, entriesChange}},
		Options: Options{
			Senders: 1, Ordering: ByKey, Batch: Batch{Records: 5, Bytes: 1 << 20}, BufferBytes: 16 * simItemBytes, DrainBudget: time.Second,
			Policy:       policy.Policy{MaxRetries: math.MaxInt32},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Routing: OrderWithinDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 2 * time.Second}},
		},
	}).run()
}

// So many keys are stuck that the checkpoint names them by their records. Some of those have another output, which no entry wants.
func TestSimulatedOutputThatNoEntryWantsDoesNotSpoilACheckpoint(t *testing.T) {
	newSimulator(t, scenario{
		Seed: 59, HasJitter: true, HasDirectory: true, Partitions: 3, Records: 1500, Keys: 500, Destinations: 5, Outputs: 4, Odd: 25, HasUnreadable: true,
		Bad: badRecords{ByKey: true, From: 7, To: 1507, Every: 50}, BadStatus: 429, RetryAfter: 300 * ms, Incidents: []incident{{1500 * ms, stops}, {2200 * ms, stops}},
		Options: Options{
			Senders: 64, Ordering: ByKey, Batch: Batch{Records: 5, Bytes: 1 << 20}, BufferBytes: 10_000 * simItemBytes, DrainBudget: time.Second,
			Policy:       policy.Policy{DLQ: policy.DurableDLQ, MaxRetries: math.MaxInt32, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Routing: OrderWithinDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 20 * time.Second}},
		},
	}).run()
}

// A checkpoint has records for a missing tenant, and later ones for one of its removed entries. That entry comes back under the next worker.
func TestSimulatedEntryFromACheckpointGetsItsTenantsEarlierRecords(t *testing.T) {
	newSimulator(t, scenario{
		Seed: 42, HasJitter: true, HasDirectory: true, Partitions: 1, Records: 1500, Keys: 500, Destinations: 30, Spread: 20 * time.Second, Outputs: 1, Odd: 25, HasUnreadable: true,
		Bad: badRecords{ByKey: true, From: 7, To: 207, Every: 20}, BadStatus: 503,
		Incidents: []incident{{50 * ms, crashes}, {4100 * ms, entryIsMissing}, {5600 * ms, stops}},
		Options: Options{
			Senders: 64, Ordering: ByKey, Batch: Batch{Records: 100, Bytes: 1 << 20, OnePerKey: true}, BufferBytes: 100 * simItemBytes, DrainBudget: time.Second,
			Policy:       policy.Policy{DLQ: policy.DurableDLQ, MaxRetries: math.MaxInt32, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Routing: OrderWithinDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 2 * time.Second, TriesEachRecord: true}},
		},
	}).run()
}

func TestSimulatedOutputsWhoseDestinationsShareAHashAreNotSkipped(t *testing.T) {
	newSimulator(t, scenario{
		Seed: 20, HasJitter: true, Hashes: 2, Limits: gate.Limits{MayBeAbandoned: true}, Partitions: 1, Records: 300, Keys: 40, Destinations: 5, Outputs: 4,
		Bad: badRecords{From: 7, To: 17, Every: 50}, BadStatus: 400, Outage: outage{Length: 90 * time.Second, Status: hangsUp},
		Options: Options{
			Senders: 3, Ordering: ByKey, Batch: Batch{Records: 100, Bytes: 1 << 20}, BufferBytes: 16 * simItemBytes,
			Policy:       policy.Policy{DLQ: policy.DurableDLQ, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Routing: OrderWithinDestinations, Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 2 * time.Second}},
		},
	}).run()
}

// The bad records look like an outage, and the topic is quiet by the time that their attempts end. But thousands of records have arrived since.
func TestSimulatedRunOfBadRecordsDoesNotWaitForTheHoldAfterManySuccesses(t *testing.T) {
	m := newSimulator(t, scenario{
		Partitions: 1, Records: 3000, Keys: 3000, Destinations: 1, Outputs: 1, Bad: badRecords{From: 500, To: 700, Every: 1}, BadStatus: 500,
		Options: Options{
			Senders: 256, Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 10_000 * simItemBytes,
			Policy:       policy.Policy{DLQ: policy.DurableDLQ, MaxRetries: 3, MaxDLQRetries: -1},
			Backoff:      policy.Backoff{Growth: policy.Constant, Initial: time.Second, Max: time.Second},
			Destinations: Destinations{Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: 5 * time.Minute}},
		},
	})
	if !m.runUntil(time.Minute, func() bool { return m.overdue() == nil }) {
		t.Fatalf("%v is not settled by %v\n%s", m.overdue(), m.now, m.worker)
	}
}
