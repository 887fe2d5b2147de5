package delivery

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/record"
)

// finish applies the result of a request. A nil failure means that every record was accepted.
// It returns the job of the accepted records if they wait for their response to be stored.
func (s *scheduler) finish(j *job, failure *record.Failure) (accepted *job) {
	defer s.tidy()
	j.state = deciding
	s.tellDestination(j, failure)
	if failure == nil {
		s.growBatches(j)
		return s.accept(j)
	}
	wasBatch := len(j.items) > 1
	for i, it := range j.items {
		it.failure = failure.Item(i)
	}
	if failure.Items() != nil {
		s.requeueBehindFailures(j)
		accepted = s.accept(s.extract(j, func(it *Item) bool { return it.failure == nil }))
	}
	j.stopStoring = nil
	for _, it := range j.items {
		if it.stream.oneShot {
			s.refuse(it.stream, it.failure)
		}
	}
	if !s.abandonFailed(j) || !s.removeSkipped(j, j.Tries+1) {
		return accepted
	}
	// Records with the same verdict stay together, so a batch with one result is retried whole.
	verdictOf := func(it *Item) decision { return s.decide(j, it.failure, wasBatch, failure.Items() != nil) }
	for failure.Items() != nil {
		first, alike := verdictOf(j.items[0]), 0
		room := cmp.Or(first.mostRecords, len(j.items))
		if len(j.items) <= room && !slices.ContainsFunc(j.items, func(it *Item) bool { return verdictOf(it) != first }) {
			break
		}
		s.apply(s.extract(j, func(it *Item) bool {
			if verdictOf(it) != first {
				return false
			}
			alike++
			return alike <= room
		}), first)
	}
	s.apply(j, verdictOf(j.items[0]))
	return accepted
}

func (s *scheduler) tellDestination(j *job, failure *record.Failure) {
	d := j.destination
	defer s.sharing.review(d, s.now)
	a := gate.Answer{Accepted: failure == nil, WasTried: j.Tries > 0 || j.isHalf}
	if failure != nil {
		if !slices.ContainsFunc(j.items, func(it *Item) bool { return !it.stream.gone }) {
			d.Cancel(j.request) // the worker itself has interrupted the request
			return
		}
		for i := range j.items {
			result := failure.Item(i)
			if result == nil {
				a.Accepted = true
				continue
			}
			if !s.needsSearch(result, len(j.items) > 1, failure.Items() != nil) {
				a.Records++
			}
			if a.Failure == nil || result.Overload {
				a.Failure, a.IsFinal = result, s.options.Policy.IsFinal(result.Type)
			}
		}
	}
	d.Finish(s.now, j.request, &j.History, a)
	s.noteInTrial(j, a.Accepted, a.Failure)
	s.reportOutage(d, a.Failure)
	if d.State(s.now) != gate.Open {
		s.noteBlocked()
	}
}

// reportOutage tells the observer when a destination goes down, and when it has recovered. A short
// run of bad records makes a working destination probe for a moment, and that is not worth a report.
func (s *scheduler) reportOutage(d *destination, failure *record.Failure) {
	switch {
	case !d.isReportedDown && d.IsDown() && s.now-d.BlockedSince() >= parkAfter:
		d.isReportedDown = true
		s.note(Event{Kind: BreakerOpened, Destination: d.name, Failure: failure})
	case d.isReportedDown && !d.IsDown():
		d.isReportedDown = false
		s.note(Event{Kind: BreakerClosed, Destination: d.name})
	}
}

// requeueBehindFailures puts a record back in its lane's queue if an earlier record
// of the lane has failed in the same request. It is sent again after that one.
func (s *scheduler) requeueBehindFailures(j *job) {
	var behind []*Item
	j.items = slices.DeleteFunc(j.items, func(it *Item) bool {
		isBehind := it.lane.isMarked
		it.lane.isMarked = isBehind || it.failure != nil
		if isBehind {
			behind = append(behind, it)
		}
		return isBehind
	})
	for _, it := range j.items {
		it.lane.isMarked = false
	}
	for _, it := range slices.Backward(behind) {
		it.failure = nil
		j.requeue(it)
	}
}

// requeue puts a record that has left the job's items at the front of its lane's queue.
func (j *job) requeue(it *Item) {
	j.bytes -= len(it.rendered.Body) + 1
	it.job = nil
	it.lane.inJob--
	it.lane.pushFront(it)
}

// extract moves the chosen records to a new job with the same history. The caller must
// either settle that job at once, or choose all of a lane's records or none.
func (s *scheduler) extract(j *job, isChosen func(*Item) bool) *job {
	part := s.spareJobs.get()
	items := part.items
	*part = *j
	part.items, part.bytes = items, 0
	var rest []*Item
	for _, it := range j.items {
		if isChosen(it) {
			part.items = append(part.items, it)
		} else {
			rest = append(rest, it)
		}
	}
	clear(j.items)
	j.items, j.bytes = append(j.items[:0], rest...), 0
	for _, owner := range [...]*job{part, j} {
		for _, it := range owner.items {
			it.job, it.lane.job = owner, owner
			owner.bytes += len(it.rendered.Body) + 1
		}
	}
	return part
}

// decision is what a record's failure leads to.
type decision struct {
	verdict policy.Verdict
	// isOwn is false if the failure may be due to another record of the batch. usesAttempt is false if it may be the destination's fault.
	isOwn, usesAttempt bool
	// mostRecords, unless zero, is how many records of the request may have this verdict.
	mostRecords int
}

func (s *scheduler) decide(j *job, failure *record.Failure, wasBatch, isItemized bool) decision {
	p, d := &s.options.Policy, j.destination
	isTooOld := s.areAllTooOld(j)
	switch {
	case s.needsSearch(failure, wasBatch, isItemized) && (!isTooOld || failure.Split):
		return decision{verdict: policy.Retry}
	case s.keepsRecords || isNotAllowed(failure):
		return decision{verdict: policy.Retry, isOwn: true}
	case p.Fail.Has(failure.Type) || isTooOld:
		return decision{verdict: p.Judge(failure.Type, math.MaxInt), isOwn: true, usesAttempt: true}
	}
	doubt := gate.Doubt{Failure: failure, IsFinal: p.IsFinal(failure.Type), Loses: p.Loses(failure.Type), HasUntried: d.hasUntried()}
	if !d.Counts(s.now, j.request, &j.History, doubt) {
		return decision{verdict: policy.Retry, isOwn: true}
	}
	verdict, most := p.Judge(failure.Type, j.Attempts+1), d.MayGiveUp(s.now, &j.History, doubt)
	if verdict == policy.Retry || most == 0 {
		return decision{verdict: policy.Retry, isOwn: true, usesAttempt: true} // the attempt is always counted, so that the backoff grows
	}
	return decision{verdict: verdict, isOwn: true, usesAttempt: true, mostRecords: most}
}

// isNotAllowed reports whether the settings have kept a request from being sent. Its records wait, whatever the limits on retries are.
func isNotAllowed(failure *record.Failure) bool {
	return failure != nil && errors.Is(failure, pipeline.ErrNotAllowed)
}

// apply acts on a decision about a job whose records each have their failure.
func (s *scheduler) apply(j *job, d decision) {
	failure := j.items[0].failure
	if !d.isOwn && s.shouldHalve(j, failure) {
		s.halve(j, failure)
		return
	}
	j.hasOwnFailures = d.isOwn
	j.noteFailure(failure, s.now)
	if d.usesAttempt {
		j.Attempts++
	}
	if d.verdict != policy.Retry {
		j.destination.NoteGivenUp(len(j.items))
		s.giveUp(j, d.verdict)
		return
	}
	retries := max(j.Attempts, 1)
	if !d.isOwn {
		retries = min(j.Tries, wholeRetries)
	}
	wait := max(s.options.Backoff.Wait(retries), failure.RetryAfter)
	if s.isShort && s.now-j.failingSince >= parkAfter {
		wait = max(wait, 2*busyUpkeep) // a record that is always in flight could never be parked
	}
	s.note(Event{Kind: Retrying, Record: j.items[0].id(), Destination: j.destination.name, Records: len(j.items), Failure: failure, Wait: wait, Attempts: j.Tries})
	for _, it := range j.items {
		if !it.isRetried {
			it.isRetried = true
			s.note(Event{Kind: RetriesBegan, Record: it.id(), Records: 1, Failure: it.failure})
		}
	}
	s.arrivals++
	j.arrival = s.arrivals
	s.enqueue(j, backingOff, s.now+wait)
}

func (j *job) noteFailure(failure *record.Failure, now instant) {
	j.Tries++
	if j.Tries == 1 {
		j.failingSince = now
	}
	j.failure = failure
}

// giveUp dead-letters or drops a job's records, or stops the worker at them.
func (s *scheduler) giveUp(j *job, v policy.Verdict) {
	for _, it := range j.items {
		if it.firstSent > 0 {
			s.note(Event{Kind: GaveUp, Record: it.id(), Records: 1, Failure: it.failure, WasRetried: it.isRetried, Wait: s.now - it.firstSent})
		}
	}
	if v == policy.DeadLetter {
		for _, it := range j.items {
			it.verdict, it.attempts = policy.DeadLetter, j.Tries
		}
		j.destination, j.Tries, j.failure = nil, 0, nil
		s.enqueue(j, letterQueued, s.now)
		return
	}
	// A caller that is waiting still has its records, and is told.
	for _, it := range j.items {
		if it.stream.returnable {
			s.refuse(it.stream, it.failure)
		}
	}
	first := slices.IndexFunc(j.items, func(it *Item) bool { return v == policy.HaltAsListed || !it.stream.returnable })
	if first >= 0 && v != policy.Drop {
		it := j.items[first]
		s.halt(it, it.failure, s.options.Policy.Remedy(it.failure.Type, s.options.Names))
	}
	if s.abandonFailed(j) {
		for _, it := range j.items {
			s.note(Event{Kind: Dropped, Record: it.id(), Output: it.rendered.Output, Destination: string(it.rendered.Destination), Records: 1, Failure: it.failure, Attempts: j.Tries})
		}
		s.settleJob(j, &s.counts.Dropped)
	}
}

// settleJob counts the job's records, and lets the next records of their lanes go.
func (s *scheduler) settleJob(j *job, count *int64) {
	for _, it := range j.items {
		if it.stream.gone {
			s.noteAbandoned(it)
		} else {
			*count++
			s.counts.InFlight--
			it.stream.noteSettled(it)
		}
		s.retire(it)
	}
	s.recycle(j)
}
