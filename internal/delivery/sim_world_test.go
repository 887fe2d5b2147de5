package delivery

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/record"
)

// simItemBytes is the size of every item. The pool gives items of different sizes, which would make a run impossible to repeat.
const simItemBytes = 500

// simRecord is a record of the generated topic. Its value is its number, unless it is a tombstone.
type simRecord struct {
	record.Record
	producedAt               time.Duration
	isFiltered, isUnreadable bool
	// tenants has the destination of each output that is rendered, and outputs what the entries must or may get.
	tenants []string
	outputs []*simOutput
}

// simOutput is what the endpoint must get, once and in the order of its lane.
type simOutput struct {
	*simRecord
	// part is the index of the rendered output.
	number, part int
	destination  string
	// isOptional is set for an entry that comes and goes. Such an output need not arrive, but must not be repeated or out of order.
	isOptional bool
	// hasNoOrder is set once it is given up under its tenant's name. The entries that come back may still get it.
	hasNoOrder bool
	lane       *simLane
	isBad      bool
	isSettled  bool
	// hasFailedWhileUp is set once it has failed outside an outage. The engine may then blame it, even during an outage.
	hasFailedWhileUp bool
}

func (o *simOutput) String() string {
	return fmt.Sprintf("%d@%d (output %d, key %q, to %s)", o.Partition, o.Offset, o.number, o.Key, o.destination)
}

type simLane struct {
	outputs []*simOutput
	// settled counts the outputs before the first unsettled one.
	settled int
	// last is the last output that the present worker has settled.
	last       *simOutput
	isOptional bool
}

func (l *simLane) first() *simOutput {
	for l.settled < len(l.outputs) && l.outputs[l.settled].isSettled {
		l.settled++
	}
	if l.settled == len(l.outputs) || l.isOptional {
		return nil
	}
	return l.outputs[l.settled]
}

// simTopic is the generated topic, and the renderer of its records.
type simTopic struct {
	logs       [][]*simRecord
	ends       []int64
	outputs    []*simOutput
	lanes      []*simLane
	byPlace    map[RecordID]*simRecord
	hasProgram bool
	// rendered and fetched count the work of both readers.
	rendered, fetched int
}

func newSimTopic(c scenario, random *rand.Rand) *simTopic {
	topic := &simTopic{logs: make([][]*simRecord, c.Partitions), ends: make([]int64, c.Partitions), byPlace: map[RecordID]*simRecord{}, hasProgram: c.Outputs > 1}
	lanes := map[string]*simLane{}
	for number := range c.Records {
		key, partition := 0, number%c.Partitions
		r := &simRecord{Record: record.Record{Value: []byte("v")}, producedAt: c.Spread * time.Duration(number) / time.Duration(c.Records)}
		r.Timestamp = simEpoch.Add(r.producedAt)
		if c.Keys > 0 {
			key = number % c.Keys
			r.Key, partition = fmt.Append(nil, "key", key), key%c.Partitions
		}
		r.Partition, r.Offset = int32(partition), topic.ends[partition]+int64(random.IntN(20)/19)
		if number/c.Partitions == c.Records/c.Partitions/2 {
			r.Offset += c.Gap
		}
		topic.logs[partition], topic.ends[partition] = append(topic.logs[partition], r), r.Offset+1
		topic.byPlace[RecordID{Partition: r.Partition, Offset: r.Offset}] = r

		outputs := 1 + random.IntN(c.Outputs)
		if c.Odd > 0 && number%c.Odd == c.Odd-1 {
			switch kind := random.IntN(3); {
			case kind == 0:
				r.isFiltered, outputs = true, 0
			case kind == 1 && c.HasUnreadable:
				r.isUnreadable, outputs = true, 1
			default:
				r.Value = nil
			}
		}
		badOutput := random.IntN(max(1, outputs))
		for i := range outputs {
			tenant := random.IntN(c.Destinations)
			r.tenants = append(r.tenants, fmt.Sprint("to", tenant))
			for _, name := range c.receiversOf(tenant, r, i) {
				o := &simOutput{simRecord: r, number: len(topic.outputs), part: i, destination: name, isOptional: strings.HasSuffix(name, extraSuffix)}
				o.isBad = !r.isUnreadable && i == badOutput && c.Bad.has(number, key)
				name := c.laneOf(o)
				if lanes[name] == nil {
					lanes[name] = &simLane{isOptional: o.isOptional}
					topic.lanes = append(topic.lanes, lanes[name])
				}
				o.lane = lanes[name]
				o.lane.outputs, r.outputs, topic.outputs = append(o.lane.outputs, o), append(r.outputs, o), append(topic.outputs, o)
			}
		}
	}
	return topic
}

// laneOf names the outputs that must keep their order.
func (c scenario) laneOf(o *simOutput) string {
	lane := fmt.Sprint(o.Partition, "/", map[Ordering]string{ByKey: string(o.Key), Unordered: fmt.Sprint(o.Offset)}[c.Options.Ordering])
	switch {
	case !c.Options.ParksDestinations():
		return lane
	case o.isUnreadable:
		return fmt.Sprint("unrouted ", o.number)
	}
	return lane + o.destination
}

func (topic *simTopic) Render(_ context.Context, r *record.Rendered) error {
	topic.rendered++
	logged := topic.byPlace[RecordID{Partition: r.Partition, Offset: r.Offset}]
	switch {
	case logged.isFiltered:
		return pipeline.ErrFiltered
	case logged.isUnreadable:
		return record.Undecodable(errors.New("bad bytes"))
	}
	for i, tenant := range logged.tenants {
		if i > 0 {
			r.Next = &record.Rendered{Record: r.Record}
			r = r.Next
		}
		if len(logged.tenants) > 1 {
			r.Output = pipeline.Output{Number: int32(i + 1), Count: int32(len(logged.tenants))}
		}
		r.Destination, r.Event, r.HasEvent = append(r.Destination, tenant...), append(r.Event, logged.eventOf(i)...), true
	}
	return nil
}

// Route knows the destination of a record that has one output, as a template does. It knows none of a jq program's.
func (topic *simTopic) Route(_ context.Context, r *record.Rendered) bool {
	logged := topic.byPlace[RecordID{Partition: r.Partition, Offset: r.Offset}]
	if topic.hasProgram || logged.isUnreadable {
		return false
	}
	name := "to0"
	if !logged.isFiltered {
		name = logged.tenants[0]
	}
	r.Destination = append(r.Destination, name...)
	return true
}

// outputsFor returns the output that an item is. An item that waits under its tenant's name stands for those of all the entries.
func (topic *simTopic) outputsFor(id RecordID, output pipeline.Output, destination string) (found []*simOutput) {
	for _, o := range topic.byPlace[id].outputs {
		isOfTenant := !o.isOptional && o.tenants[o.part] == destination
		if o.part == int(max(0, output.Number-1)) && (o.destination == destination || isOfTenant || o.isUnreadable) {
			o.hasNoOrder = o.hasNoOrder || o.destination != destination && !o.isUnreadable
			found = append(found, o)
		}
	}
	return found
}

// fetch returns up to count records that have been produced, from an offset on, and the offset to go on from.
func (topic *simTopic) fetch(partition int32, from int64, count int, now time.Duration) (records []*simRecord, reached int64) {
	log := topic.logs[partition]
	first, _ := slices.BinarySearchFunc(log, from, func(r *simRecord, offset int64) int { return int(r.Offset - offset) })
	end := first
	for end < min(first+count, len(log)) && log[end].producedAt <= now {
		end++
	}
	topic.fetched += end - first
	if end == len(log) {
		return log[first:], topic.ends[partition]
	}
	return log[first:end], log[end].Offset
}

// compact removes half of the records that have a later one with the same key. Nothing is owed for those any more.
func (topic *simTopic) compact(now time.Duration, random *rand.Rand) {
	for partition, log := range topic.logs {
		last := map[string]*simRecord{}
		for _, r := range log {
			if r.producedAt <= now {
				last[string(r.Key)] = r
			}
		}
		topic.logs[partition] = slices.DeleteFunc(log, func(r *simRecord) bool {
			isRemoved := r.Key != nil && r.producedAt <= now && last[string(r.Key)] != r && random.IntN(2) == 0
			for _, o := range r.outputs {
				o.isSettled, o.isBad = o.isSettled || isRemoved, o.isBad && !isRemoved // the worker may still have it in memory
			}
			return isRemoved
		})
	}
}

// simEndpoint answers requests as its scenario says.
type simEndpoint struct {
	scenario
	random   *rand.Rand
	isHealed bool
	// busy counts the requests that are being served, and refused those that found no room.
	busy, refused int
	// spared counts the requests that the outage's interruption has let through.
	spared int
}

func (e *simEndpoint) hasOutage(destination string, now time.Duration) bool {
	return (destination == "to0" || destination == "to1-all") && now >= e.Outage.From && now < e.Outage.From+e.Outage.Length
}

func (e *simEndpoint) isDown(destination string, now time.Duration) bool {
	return e.hasOutage(destination, now) && (now < e.Outage.From+e.Outage.Length/2 || e.spared == e.Outage.Interruption)
}

// answer returns how long a request takes, and its failure. If the request takes capacity, the caller gives that back.
func (e *simEndpoint) answer(outputs []*simOutput, now time.Duration) (takes time.Duration, failure *record.Failure, takesCapacity bool) {
	fail := func(s status) (time.Duration, *record.Failure, bool) {
		f := s.failure()
		if s == 429 {
			f.RetryAfter = e.RetryAfter
		}
		if s == neverAnswers {
			return simTimeout, f, false
		}
		return takes, f, false
	}
	takes = simLatency/2 + time.Duration(e.random.Int64N(int64(simLatency)))
	hasBad := !e.isHealed && slices.ContainsFunc(outputs, func(o *simOutput) bool { return o.isBad })
	switch isDown := e.isDown(outputs[0].destination, now); {
	case isDown && e.Outage.IsItemized:
		return takes, failItems(outputs, e.Outage.Status, func(*simOutput) bool { return true }), false
	case isDown:
		return fail(e.Outage.Status)
	case e.Capacity > 0 && e.busy >= e.Capacity:
		e.refused++
		takes = simLatency / 20
		return fail(429)
	case e.random.Float64() < e.Refusals:
		return fail(503)
	case hasBad && e.Options.Batch.OnePerKey && e.BadStatus > 0:
		failure = failItems(outputs, e.BadStatus, func(o *simOutput) bool { return o.isBad })
	case hasBad:
		return fail(e.BadStatus)
	}
	e.busy++
	return takes, failure, true
}

// failItems returns the answer of a bulk API that gives the status to some records.
func failItems(outputs []*simOutput, s status, fails func(*simOutput) bool) *record.Failure {
	results := make([]*record.Failure, len(outputs))
	for i, o := range outputs {
		if fails(o) {
			results[i] = s.failure()
			results[i].Split = false
		}
	}
	failure, _ := errors.AsType[*record.Failure](record.OfItems(results))
	return failure
}
