package delivery

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/delivery/policy"
)

// simulator runs the real scheduler on fake time, as the engine and the Kafka source do. Like them, it acts only
// when the scheduler asks for that or an answer comes, so a lost wake-up shows as a lack of progress.
type simulator struct {
	rapid.TB
	scenario
	random   *rand.Rand
	topic    *simTopic
	endpoint simEndpoint
	ledger   simLedger
	entries  simEntries

	now   time.Duration
	steps int
	// timers are in the order of their times.
	timers []simTimer
	// commits has every commit of each partition, the latest last.
	commits       [][]simCommit
	metadataLimit int
	worker        *simWorker
}

type simTimer struct {
	at time.Duration
	// worker, unless nil, must still be running.
	worker *simWorker
	fire   func()
}

type simCommit struct {
	offset   int64
	metadata string
}

type simWorker struct {
	*scheduler
	engine                *Engine
	readers               []*simReader
	isWriting, isStopping bool
}

// simReader is the two readers of a partition.
type simReader struct {
	*Stream
	isReading, isRefetching bool
}

const (
	simFetchTime    = time.Millisecond
	simFetchRecords = 100
	simRecordBytes  = 100
	maxSimSteps     = 3_000_000
)

var (
	simEpoch  = time.Unix(1_000_000, 0)
	simOrigin = parking.Origin{TopicID: [16]byte{1}}
)

func newSimulator(t rapid.TB, c scenario) *simulator {
	random := rand.New(rand.NewPCG(c.Seed, 0))
	m := &simulator{
		TB: t, scenario: c, random: random, topic: newSimTopic(c, random), endpoint: simEndpoint{scenario: c, random: random},
		commits: make([][]simCommit, c.Partitions), metadataLimit: 4096,
	}
	if c.HasJitter {
		m.Options.Backoff.Jitter = random.Float64
	}
	for partition := range m.commits {
		m.commits[partition] = []simCommit{{}}
	}
	m.ledger.mayLoseGood, m.ledger.mayRepeat = c.blamesGoodRecords(), c.Hashes > 0 || c.HasOldCheckpoints
	if c.HasDirectory {
		m.entries.start(m)
	}
	m.start()
	for _, incident := range c.Incidents {
		m.at(incident.At, nil, func() { m.happen(incident.Kind) })
	}
	return m
}

func (m *simulator) at(at time.Duration, w *simWorker, fire func()) {
	i, _ := slices.BinarySearchFunc(m.timers, at, func(t simTimer, at time.Duration) int {
		if t.at <= at {
			return -1
		}
		return 1
	})
	m.timers = slices.Insert(m.timers, i, simTimer{at, w, fire})
}

func (m *simulator) after(wait time.Duration, fire func()) { m.at(m.now+wait, m.worker, fire) }

// start replaces the worker with one that resumes from the latest commits.
func (m *simulator) start() {
	m.entries.startWorker(m)
	w := &simWorker{scheduler: newScheduler(m.Options, simEpoch.Add(m.now))}
	w.engine = &Engine{scheduler: w.scheduler, parts: Parts{Renderer: m.topic, Router: m.topic, Observer: m}, policy: m.Options.Policy}
	m.worker, m.endpoint.busy = w, 0
	m.ledger.startWorker(m.topic)
	for partition, commits := range m.commits {
		w.readers = append(w.readers, &simReader{Stream: w.open(m.resume(int32(partition), commits[len(commits)-1]))})
	}
	var commitRegularly func()
	commitRegularly = func() {
		m.commit()
		m.after(max(500*ms, m.now/100), commitRegularly) // a long run has no more incidents, so fewer commits do
	}
	m.after(500*ms, commitRegularly)
}

// hear passes on the scheduler's events, as the engine does whenever it releases its lock.
func (m *simulator) hear() {
	for _, event := range m.worker.events {
		m.Noted(event)
	}
	m.worker.events = nil
}

func (m *simulator) commit() {
	m.hear()
	for partition, r := range m.worker.readers {
		if m.ParksNothing {
			m.checkCommit(int32(partition), r.position(), "")
			continue
		}
		checkpoint := m.worker.checkpoint(r.Stream)
		checkpoint.Origin = simOrigin
		metadata := checkpoint.Encode(m.metadataLimit)
		if r.finished {
			m.entries.noteHandover(m)
		}
		isWhole := checkpoint.Unlisted == 0
		m.ledger.mayRepeat = m.ledger.mayRepeat || m.worker.isStopping && r.finished && !isWhole
		if commits := m.commits[partition]; commits[len(commits)-1] != (simCommit{checkpoint.Offset, metadata}) {
			m.checkCommit(int32(partition), checkpoint.Offset, metadata)
			m.commits[partition] = append(commits, simCommit{checkpoint.Offset, metadata})
		}
	}
}

func (m *simulator) happen(kind incidentKind) {
	w := m.worker
	switch kind {
	case stops:
		w.isStopping = true
		for _, r := range w.readers {
			w.drain(r.Stream, r.highestSent)
		}
	case commitComesLate:
		for partition, commits := range m.commits {
			m.commits[partition] = append(slices.Clip(commits), commits[m.random.IntN(len(commits))])
		}
		m.happen(crashes)
	case commitIsChanged:
		m.commit()
		m.commits[0] = append(m.commits[0], m.changed(m.commits[0][len(m.commits[0])-1]))
		m.happen(crashes)
	case crashes:
		m.ledger.mayRepeat = true
		m.start()
	case operatorPauses:
		name := map[bool]string{true: "to1"}[m.Destinations > 1 && m.random.IntN(2) == 0]
		_, _ = w.pause(name)
		m.after(2*time.Second, func() {
			_, _ = w.endPause("")
			m.ledger.forgetOutage() // as the worker does, because the operator may have repaired the destination
		})
	case operatorSkips:
		m.ledger.mayLoseGood = true
		w.snapshot()
		_, _ = w.skip(RecordID{Offset: w.readers[0].position()}, 0) // it is refused if that record is not stuck
	case brokerCompacts:
		m.ledger.hasCompacted = true
		m.topic.compact(m.now, m.random)
	case retentionComes:
		m.ledger.mayLoseGood, m.ledger.hasRetention = true, true
		for partition, r := range w.readers {
			w.setRetention(r.Stream, Retention{Before: m.topic.ends[partition] / 4, TombstonesBefore: m.topic.ends[partition] / 2})
		}
	case entryIsMissing:
		m.entries.removeTenants(m)
	case entriesChange:
		m.entries.changeExtras(m)
	case metadataIsSmaller:
		m.metadataLimit = []int{300, 150, 70, 0}[m.random.IntN(4)]
	}
}

// changed returns a commit that must not be used as it is: one with its checkpoint damaged, or from elsewhere.
func (m *simulator) changed(stored simCommit) simCommit {
	// This checkpoint would skip every record.
	c := parking.Checkpoint{Offset: stored.offset, High: m.topic.ends[0], Owner: parking.Owner{HasStopped: true}}
	c.Origin = simOrigin
	switch m.random.IntN(7) {
	case 0:
		c.TopicID[0]++
	case 1:
		c.Partition++
	case 2:
		c.Fingerprint++
	case 3:
		c.Offset++
	case 4:
		c.Unsettled = math.MaxInt64
	case 5:
		c.Exceptions = []parking.Exception{{From: c.High}}
	default:
		return simCommit{stored.offset, stored.metadata[:len(stored.metadata)*3/4]}
	}
	return simCommit{stored.offset, c.Encode(4096)}
}

// runUntil reports whether isDone came true by the deadline. It asks ten times a second.
func (m *simulator) runUntil(deadline time.Duration, isDone func() bool) bool {
	for askAt := m.now; m.now <= deadline; {
		m.work()
		m.steps++
		if m.steps > maxSimSteps {
			m.Fatalf("progress: the worker is busy without end at %v, and %v is not settled\n%s", m.now, m.overdue(), m.worker)
		}
		if m.now >= askAt {
			if isDone() {
				return true
			}
			askAt = m.now + 100*ms
		}
		w, next := m.worker, m.timers[0].at
		if wakeAt := w.wakeAt(); wakeAt != never {
			next = min(next, max(m.now+time.Microsecond, w.timeOf(wakeAt).Sub(simEpoch)))
		}
		m.now = next
		w.advance(simEpoch.Add(m.now))
		if timer := m.timers[0]; timer.at <= m.now {
			m.timers = m.timers[1:]
			if timer.worker == nil || timer.worker == w {
				timer.fire()
			}
		}
	}
	return false
}

// work does what the worker's goroutines would do until all of them wait.
func (m *simulator) work() {
	w := m.worker
	w.tidy()
	m.hear()
	for w.mayHaveWork() {
		j := w.next()
		if j == nil {
			break
		}
		m.hear() // the search for a job may have dropped an expired record of its key
		m.send(j)
	}
	m.writeLetters()
	for _, r := range w.readers {
		if !r.isReading && !r.paused && !r.ended && r.next < m.topic.ends[r.partition] && !m.entries.isListOld {
			m.read(r)
		}
		if !r.isRefetching {
			select {
			case <-r.refetchSignal:
				m.refetch(r)
			default:
			}
		}
	}
	m.checkMemory()
	if w.stop != nil && !w.isStopping {
		m.checkStop(w.stop)
		// The operator does what the error says.
		w.isStopping, m.Options.Policy = true, policy.Policy{DLQ: policy.DurableDLQ, MaxRetries: m.Options.Policy.MaxRetries, MaxDLQRetries: -1}
	}
	if w.isStopping && len(w.streams) == 0 {
		m.commit()
		m.start()
		m.work()
	}
}

func (m *simulator) prepare(r *simRecord) *Item {
	first, err := m.worker.engine.Prepare(context.Background(), &r.Record)
	if err != nil {
		m.Fatal(err)
	}
	for it := first; it != nil; it = it.sibling {
		it.size = simItemBytes
		if m.Hashes > 0 {
			// These destinations have the same short hash, and different long ones.
			it.keyHash, it.destinationHash = it.keyHash%m.Hashes, it.destinationHash%m.Hashes|it.destinationHash%3<<32
		}
	}
	return first
}

func (m *simulator) read(r *simReader) {
	r.isReading = true
	wait := simFetchTime
	if next, _ := m.topic.fetch(r.partition, r.next, 1, never); len(next) > 0 {
		m.topic.fetched--
		wait = max(wait, next[0].producedAt-m.now)
	}
	m.after(wait, func() {
		r.isReading = false
		_, room := m.worker.offer(r.Stream, nil)
		records, reached := m.topic.fetch(r.partition, r.next, min(simFetchRecords, 1+max(0, room)/simItemBytes), m.now)
		var items []*Item
		for _, logged := range records {
			items = append(items, m.prepare(logged))
		}
		if taken, _ := m.worker.offer(r.Stream, items); taken == len(items) && !r.ended {
			r.next = max(r.next, reached)
		}
	})
}

func (m *simulator) send(j *job) {
	outputs := m.outputsOf(j)
	m.checkRequest(j, outputs)
	if m.Travel == 0 {
		m.arrive(j, outputs)
		return
	}
	m.after(time.Duration(m.random.Int64N(int64(m.Travel))), func() { m.arrive(j, outputs) })
}

func (m *simulator) arrive(j *job, outputs []*simOutput) {
	isDown := m.endpoint.isDown(outputs[0].destination, m.now)
	takes, failure, takesCapacity := m.endpoint.answer(outputs, m.now)
	isSpared := !isDown && m.endpoint.hasOutage(outputs[0].destination, m.now)
	if isSpared {
		m.endpoint.spared++
	}
	m.after(takes, func() {
		if isSpared {
			m.ledger.forgetOutage() // what follows is a second outage
			m.ledger.overtaken = j.destination.InFlight() - 1
		}
		if takesCapacity {
			m.endpoint.busy--
		}
		for i, o := range outputs {
			if failure.Item(i) == nil {
				m.settle(o, delivered)
			} else if !isDown {
				o.hasFailedWhileUp = true
			}
		}
		m.worker.finish(j, failure)
	})
}

func (m *simulator) outputsOf(j *job) (outputs []*simOutput) {
	for _, it := range j.items {
		outputs = append(outputs, m.topic.outputsFor(it.id(), it.rendered.Output, string(it.rendered.Destination))...)
	}
	return outputs
}

func (m *simulator) writeLetters() {
	w := m.worker
	if w.isWriting || w.letters.earliest() > w.now {
		return
	}
	jobs := w.nextLetters()
	var outputs []*simOutput
	for _, j := range jobs {
		outputs = append(outputs, m.outputsOf(j)...)
	}
	m.checkOrder(outputs)
	w.isWriting, w.writing = true, letterWrite{jobs: jobs, started: w.now, interrupt: func() {}}
	m.after(2*ms, func() {
		for _, o := range outputs {
			m.settle(o, deadLettered)
		}
		w.isWriting = false
		w.finishLetters(jobs, nil)
	})
}

func (m *simulator) Attempted(Attempt) {}

func (m *simulator) Noted(event Event) {
	if event.Kind == Dropped {
		for _, o := range m.topic.outputsFor(event.Record, event.Output, event.Destination) {
			m.settle(o, dropped)
		}
	}
}

func (m *simulator) resume(partition int32, stored simCommit) StreamOptions {
	if m.ParksNothing {
		return StreamOptions{Partition: partition}
	}
	c, err := parking.Decode(stored.metadata)
	if err != nil || c.Verify(simOrigin, stored.offset) != nil {
		m.ledger.mayRepeat = m.ledger.mayRepeat || stored.metadata != ""
		c = parking.Checkpoint{Offset: stored.offset, High: stored.offset}
	}
	keys := map[int64][]parking.Lane{}
	for _, offset := range c.Unresolved() {
		if found, _ := m.topic.fetch(partition, offset, 1, m.now); len(found) > 0 && found[0].Offset == offset && m.Hashes == 0 {
			keys[offset], _ = m.worker.engine.LanesOf(context.Background(), &found[0].Record)
		}
	}
	c.Resolve(keys)
	for i, e := range c.Exceptions {
		if m.HasOldCheckpoints && !e.IsDestination {
			c.Exceptions[i].Destination, c.Exceptions[i].IsForTenant = 0, false
		}
	}
	return StreamOptions{Partition: partition, Checkpoint: &c}
}

func (m *simulator) refetch(r *simReader) {
	w := m.worker
	plan := w.nextRefetch(r.Stream)
	r.isRefetching = plan != nil
	if plan == nil {
		return
	}
	m.after(simFetchTime+time.Duration(r.partition)*m.RefetchDelay, func() {
		records, reached := m.topic.fetch(r.partition, plan.From, simFetchRecords, m.now)
		plan.Fetched = len(records) * simRecordBytes
		for _, logged := range records {
			if logged.Offset >= plan.To || !w.canRefetch(r.Stream, plan, logged.Offset) {
				reached = logged.Offset
				break
			}
			if route, isKnown := w.engine.route(context.Background(), &logged.Record); !isKnown || m.Hashes > 0 || w.meetTenant(r.Stream, plan, route) {
				w.takeRefetched(r.Stream, plan, m.prepare(logged))
			}
		}
		w.refetched(r.Stream, plan, reached)
		m.refetch(r)
	})
}

// String describes the worker's state, to show why it is stuck.
func (w *simWorker) String() string {
	const listed = 12
	var text strings.Builder
	fmt.Fprintf(&text, "state: memory by kind %v, %+v\n", w.buffer.byKind, w.counts)
	for _, name := range slices.Sorted(maps.Keys(w.sharing.byName)) {
		d := w.sharing.byName[name]
		fmt.Fprintf(&text, "state: %s is %d, with %d untried and %d retries: %+v\n", name, d.State(w.now), len(d.ready)+len(d.filling), len(d.failedBatches)+len(d.backingOff), d.Status(w.now))
	}
	for _, r := range w.readers {
		fmt.Fprintf(&text, "state: partition %d is read up to %d, paused %v, with %d groups\n", r.partition, r.next, r.paused, r.parking.Len())
		for i, it := 0, r.oldest; i < listed && it != nil; i, it = i+1, it.newer {
			fmt.Fprintf(&text, "state:   offset %d, key %q to %s, kind %d, in a job %v, failure %v\n", it.position, it.rendered.Key, it.rendered.Destination, it.kind, it.job != nil, it.failure)
		}
		groups := slices.SortedFunc(r.parking.Groups, func(a, b parking.Group) int { return int(a.Next - b.Next) })
		for _, g := range groups[:min(len(groups), listed)] {
			fmt.Fprintf(&text, "state:   from %d, destination %v, failed %v\n", g.Next, g.IsDestination, g.HasFailed)
		}
	}
	return text.String()
}
