package delivery

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/policy"
)

// simLedger is what the simulator knows of a run, to check the engine's rules.
type simLedger struct {
	// mayRepeat is set after a crash, and after a stop whose checkpoint did not fit.
	mayRepeat bool
	// mayLoseGood is set once an operator or retention may have sent a good record to the DLQ.
	mayLoseGood, hasRetention, hasCompacted bool
	overdue                                 *simOutput
	delivered, requests                     int
	// These count what the outage has cost the present worker, leaving out the records that were known to be bad.
	outageRequests, outageLetters, outageDrops int
	// overtaken counts the requests that still hung when the outage let a later one through. Nothing tells their records from bad ones.
	overtaken int
}

func (l *simLedger) forgetOutage() { l.outageRequests, l.outageLetters, l.outageDrops = 0, 0, 0 }

func (l *simLedger) startWorker(topic *simTopic) {
	l.forgetOutage()
	for _, lane := range topic.lanes {
		lane.last = nil
	}
}

type fate string

const (
	delivered    fate = "delivered"
	deadLettered fate = "dead-lettered"
	dropped      fate = "dropped"
)

// maxOutageLosses is how many records an outage may send to the DLQ before the hold ends, and how many it may ever drop.
const maxOutageLosses = 30

func (m *simulator) settle(o *simOutput, how fate) {
	l := &m.ledger
	if o.hasNoOrder {
		o.isSettled, o.isBad = true, false
		return
	}
	// A record without a destination cannot be named in a checkpoint.
	mayRepeat := l.mayRepeat || l.hasCompacted || o.isUnreadable && m.Options.ParksDestinations() || o.isOptional && m.entries.wasIncompleteAtHandover
	if last := o.lane.last; o.isSettled && !mayRepeat || last != nil && last.number >= o.number && m.Hashes == 0 {
		m.Fatalf("safety: %v is %s again at %v", o, how, m.now)
	}
	isUnexplained := m.Refusals == 0 && m.Capacity == 0 && m.Outage.Length == 0 && !l.mayLoseGood
	if how != delivered && !o.isBad && !o.isSettled && !o.isUnreadable && !o.isOptional && isUnexplained {
		m.Fatalf("progress: the good %v is %s at %v", o, how, m.now)
	}
	if m.endpoint.isDown(o.destination, m.now) && !o.hasFailedWhileUp && !o.isUnreadable && !l.mayLoseGood {
		m.checkOutageLoss(how)
	}
	if how == delivered && !o.isSettled {
		l.delivered++
	}
	o.isSettled, o.lane.last = true, o
	o.isBad = o.isBad && how == deadLettered && m.badRecordsEnd() // or its repeat after a crash would block its key for ever
}

func (m *simulator) checkOutageLoss(how fate) {
	l := &m.ledger
	if how == dropped {
		l.outageDrops++
	}
	if how == deadLettered && m.now < m.Outage.From+m.Options.Destinations.Hold {
		l.outageLetters++
	}
	if most := maxOutageLosses*m.downDestinations() + max(0, m.endpoint.spared-1) + l.overtaken; l.outageDrops > most || l.outageLetters > most {
		m.Fatalf("outage: %d records are dropped and %d dead-lettered by %v", l.outageDrops, l.outageLetters, m.now)
	}
}

func (m *simulator) checkOrder(outputs []*simOutput) {
	for i, o := range outputs {
		o.lane.first()
		for _, earlier := range o.lane.outputs[o.lane.settled:] {
			if earlier.number >= o.number || o.isOptional || o.hasNoOrder {
				break
			}
			if !earlier.isSettled && !slices.Contains(outputs[:i], earlier) {
				m.Fatalf("safety: %v overtakes %v at %v", o, earlier, m.now)
			}
		}
	}
}

func (m *simulator) checkRequest(j *job, outputs []*simOutput) {
	l := &m.ledger
	m.checkOrder(outputs)
	l.requests++
	for _, o := range outputs {
		if m.Destinations > 1 && o.destination != j.destination.name {
			m.Fatalf("safety: %v goes to %s", o, j.destination.name)
		}
	}
	if m.worker.pauses.covers(j.destination.name) || !m.entries.isActive(m, j.destination.name) {
		m.Fatalf("safety: %v is sent while its destination is held", outputs[0])
	}
	// After an interruption, the records that the outage has failed are retried with their backoff, as bad ones are.
	isPaced := !m.blamesGoodRecords() && !m.Options.Destinations.TriesEachRecord && m.endpoint.spared == 0
	if m.endpoint.isDown(outputs[0].destination, m.now) && isPaced && !slices.ContainsFunc(outputs, func(o *simOutput) bool { return o.hasFailedWhileUp }) {
		// Before an outage is certain, each connection may be used twice, and some probes come quickly.
		l.outageRequests++
		if allowed := m.downDestinations() * (2*m.Options.Senders + 40 + int((m.now-m.Outage.From)/time.Second)); l.outageRequests > allowed {
			m.Fatalf("outage: %d requests by %v", l.outageRequests, m.now)
		}
	}
}

func (m *simulator) checkCommit(partition int32, offset int64, metadata string) {
	if len(metadata) > m.metadataLimit {
		m.Fatalf("safety: %d bytes of metadata, with a limit of %d", len(metadata), m.metadataLimit)
	}
	for _, lane := range m.topic.lanes {
		if o := lane.first(); o != nil && o.Partition == partition && o.Offset < offset {
			m.Fatalf("safety: the commit of %d passes %v", offset, o)
		}
	}
}

// checkStop wants every record before an unreadable one to be settled when the worker stops at it.
func (m *simulator) checkStop(stop *StopError) {
	if !m.topic.byPlace[RecordID{Partition: stop.Partition, Offset: stop.Offset}].isUnreadable {
		return
	}
	for _, lane := range m.topic.lanes {
		if o := lane.first(); o != nil && o.Partition == stop.Partition && o.Offset < stop.Offset {
			m.Fatalf("progress: the worker stops at offset %d before it has sent %v", stop.Offset, o)
		}
	}
}

func (m *simulator) checkMemory() {
	w := m.worker
	// Each kind of record may exceed the limit by one, and the failed records that are kept make room for such a one again.
	if w.buffer.used > m.Options.BufferBytes*17/16+int(memoryKinds)*m.Outputs*simItemBytes {
		m.Fatalf("memory: %d bytes in a buffer of %d", w.buffer.used, m.Options.BufferBytes)
	}
	if c := w.counts; c.Consumed != c.Delivered+c.Filtered+c.Skipped+c.DeadLettered+c.Dropped+c.Abandoned+c.InFlight || c.InFlight < 0 {
		m.Fatalf("safety: the counts are %+v", c)
	}
}

// badRecordsEnd reports whether the scenario's bad records must reach the DLQ.
func (c scenario) badRecordsEnd() bool {
	isFinal := c.BadStatus.failure().Type != hangsUp.failure().Type
	return c.Options.Policy.DLQ == policy.DurableDLQ && (isFinal || c.Options.Policy.MaxRetries < math.MaxInt32)
}

// overdue returns an output that must still be settled although the bad records stay bad, or nil.
func (m *simulator) overdue() *simOutput {
	if o := m.ledger.overdue; o != nil && !o.isSettled {
		return o
	}
	owesBad := m.endpoint.isHealed || m.badRecordsEnd()
	for _, lane := range m.topic.lanes {
		if o := lane.first(); o != nil && (!o.isBad || owesBad) {
			m.ledger.overdue = o
			return o
		}
	}
	return nil
}

// timeLimit is how long the engine may take for what is overdue, once nothing else goes wrong.
func (m *simulator) timeLimit() time.Duration {
	bad := 0
	for _, o := range m.topic.outputs {
		if o.isBad {
			bad++
		}
	}
	// At worst a bad record's attempts are all probes, and it is searched for in a batch by halving.
	attempt, attempts := time.Second, 2+min(m.Options.Policy.MaxRetries, 3)
	if m.Limits.MayBeAbandoned {
		attempt, bad = 5*time.Minute, bad+1 // one more probe ends an outage
	}
	if m.BadStatus == neverAnswers {
		attempt += simTimeout
	}
	if m.Options.Batch.Records > 1 {
		attempts += 4
	}
	backoffs := 3
	if m.Refusals > 0 {
		attempts *= 4 // a good record that is refused waits for another round of the bad ones
		backoffs *= 3 // after an outage it has the longest backoff, and chance may refuse it several times in a row
	}
	perOutput := 10*simLatency + time.Duration(m.Capacity)*m.RetryAfter
	if m.BadStatus == neverAnswers && m.Options.Senders == 1 {
		// A retry holds the only connection. One is sent after every nine requests, and whenever the
		// records that were fetched again have run out. Those take an eighth of the buffer.
		perOutput += simTimeout / time.Duration(min(9, m.Options.BufferBytes/8/simItemBytes))
	}
	perBad := time.Duration(attempts) * attempt
	if m.BadStatus == neverAnswers {
		// Destinations that hang take turns at a few connections, so a first attempt may wait for a retry of each other one.
		// If the buffer cannot hold a refetched record for each, the record may be parked again by then, and miss that turn.
		room := max(1, m.Options.BufferBytes/kindDivisors[refetched]/simItemBytes)
		turns := (m.Destinations + room - 1) / room
		perBad += time.Duration(turns*(m.Destinations-1)) * simTimeout
	}
	return m.Options.Destinations.Hold + time.Duration(backoffs)*m.Options.Backoff.Max + 30*time.Second + time.Duration(bad)*perBad + time.Duration(len(m.topic.outputs))*perOutput
}

func (m *simulator) awaitProgress(rule string) {
	calm := max(m.now, m.Spread, m.Outage.From+m.Outage.Length)
	if n := len(m.Incidents); n > 0 {
		calm = max(calm, m.Incidents[n-1].At+2*time.Second)
	}
	m.runUntil(calm, func() bool { return false })
	if !m.runUntil(calm+m.timeLimit(), func() bool { return m.overdue() == nil }) {
		if m.overdue().isBad && !m.endpoint.isHealed {
			rule = "bad records end"
		}
		m.Fatalf("%s: %v is not settled by %v; %d of %d have arrived\n%s", rule, m.overdue(), m.now, m.ledger.delivered, len(m.topic.outputs), m.worker)
	}
}

func (m *simulator) run() {
	if m.Hashes > 0 || m.Options.Batch.NeverSplit || m.Options.Policy.DeadLetter.Set {
		m.runUntil(30*time.Second, func() bool { return false }) // good records wait with the bad ones, or behind one that stops the worker
	} else {
		m.awaitProgress("progress")
	}
	m.endpoint.isHealed = true
	m.entries.endExtras(m)
	m.awaitProgress("progress after healing")
	isCommitted := func() bool {
		return !slices.ContainsFunc(m.worker.readers, func(r *simReader) bool { return r.position() < m.topic.ends[r.partition] })
	}
	if !m.runUntil(m.now+m.timeLimit(), isCommitted) || m.worker.buffer.used != 0 {
		m.Fatalf("memory: something is left over at %v\n%s", m.now, m.worker)
	}
}

func TestSimulatedEngineKeepsItsRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawScenario(t)
		t.Logf("%+v", c)
		newSimulator(t, c).run()
	})
}

func TestSimulatedSpeedFollowsCapacity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := scenario{Seed: rapid.Uint64Range(0, 1000).Draw(t, "seed"), Partitions: 2, Destinations: 1, Outputs: 1, Bad: badRecords{Every: 1}}
		c.Travel = oneOf(t, "travel", 0, simLatency/100)
		c.Options = Options{
			Senders: oneOf(t, "senders", 10, 32), Ordering: ByKey, Batch: Batch{Records: 1, Bytes: 1 << 20}, BufferBytes: 4000 * simItemBytes,
			Policy:       policy.Policy{MaxRetries: math.MaxInt32},
			Backoff:      policy.Backoff{Growth: policy.Exponential, Initial: 10 * ms, Max: time.Minute, Rate: 2},
			Destinations: Destinations{Settings: gate.Settings{Breaker: true, Adaptive: true, Hold: time.Minute}, InitialConnections: oneOf(t, "initial connections", 0, 2)},
		}
		const length = 8 * time.Second
		served := float64(c.Options.Senders)
		switch oneOf(t, "trouble", "random refusals", "bad records", "overload") {
		case "random refusals":
			c.Refusals = oneOf(t, "share", 0.02, 0.05, 0.1)
			served *= 1 - c.Refusals
		case "bad records":
			c.Bad, c.BadStatus = badRecords{To: math.MaxInt, Every: oneOf(t, "one bad in", 50, 10)}, oneOf[status](t, "status", 503, 429, 500, hangsUp)
			served *= 1 - 1/float64(c.Bad.Every)
		case "overload":
			c.Capacity, c.RetryAfter = oneOf(t, "capacity", 8, 3, 1), oneOf(t, "Retry-After", 0, 300*ms)
			served = float64(c.Capacity)
			if c.RetryAfter > 0 {
				// The limit does not grow for six times the Retry-After, so the pauses take a sixth of the time.
				served *= 5.0 / 6
			}
		}
		possible := served * float64(length/simLatency)
		c.Records = c.Options.Senders * int(length/simLatency)
		c.Keys = c.Records
		m := newSimulator(t, c)
		m.runUntil(length, func() bool { return false })
		if got := m.ledger.delivered; float64(got) < 0.7*possible || m.endpoint.refused > 2*c.Options.Senders+got/4 {
			t.Fatalf("speed: %d of %.0f records arrive, and %d requests find no room", got, possible, m.endpoint.refused)
		}
	})
}
