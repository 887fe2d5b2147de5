package delivery

import (
	"slices"
	"time"

	"github.com/firehose/firehose/record"
)

// finish applies the outcome of a request. A nil failure is a success.
func (s *scheduler) finish(j *job, failure *record.Failure, now time.Time) {
	if j.probe {
		s.breaker.probing = false
	}
	if j.tries > 0 {
		s.retrying--
	}
	if failure == nil {
		if s.breaker.succeeded() {
			s.note(Event{Kind: BreakerClosed})
		}
		s.measure(j, now)
		s.settleJob(j, &s.counts.Delivered)
		return
	}

	defer s.abandonBehindBreaker()
	if !slices.ContainsFunc(j.items, func(it *Item) bool { return !it.stream.gone }) {
		s.abandonFailed(j) // an interrupted request says nothing of the endpoint
		return
	}
	refusedBatch := failure.Split && len(j.items) > 1
	unavailable := failure.Type == record.SinkRetryableError && !refusedBatch
	if !unavailable {
		s.breaker.answered(now)
		if !refusedBatch {
			s.breaker.endStreak()
		}
	} else if s.breaker.unavailable(j, failure, now) {
		s.note(Event{Kind: BreakerOpened, Failure: failure})
	}
	for _, it := range j.items {
		if it.stream.oneShot {
			it.stream.refuse(failure)
		}
	}
	if !s.abandonFailed(j) {
		return
	}
	if refusedBatch {
		s.halve(j, failure)
		return
	}

	j.noteFailure(failure, now)
	v := s.options.Policy.judge(failure.Type, j.attempts+1)
	if unavailable && s.breaker.open && !s.options.Policy.Fail.Has(failure.Type) {
		v = retry // and no attempt is spent, as the endpoint is at fault
	} else {
		j.attempts++
	}
	s.apply(v, j, now)
}

func (j *job) noteFailure(failure *record.Failure, now time.Time) {
	if j.tries++; j.tries == 1 {
		j.failingSince = now
	}
	j.failure = failure
}

func (s *scheduler) measure(j *job, now time.Time) {
	took := max(now.Sub(j.sent), 1)
	s.pace = smooth(s.pace, took)
	for _, it := range j.items {
		if it.lane != nil && it.lane.queued > 0 {
			it.lane.pace = smooth(it.lane.pace, took)
		}
	}
}

func smooth(average, latest time.Duration) time.Duration {
	if average == 0 {
		return latest
	}
	return average + (latest-average)/8
}

func (s *scheduler) apply(v verdict, j *job, now time.Time) {
	failure := j.failure
	switch v {
	case retry:
		wait := max(s.options.Backoff.Wait(max(j.attempts, 1)), failure.RetryAfter)
		j.state = backingOff
		s.backingOff.push(j, s.rank(now.Add(wait)))
		s.note(Event{Kind: Retrying, Record: j.items[0].id(), Records: len(j.items), Failure: failure, Wait: wait, Attempts: j.tries})
		s.unblock(j)
		return
	case deadLetter:
		for _, it := range j.items {
			it.verdict, it.failure, it.attempts = deadLetter, failure, j.tries
		}
		j.state, j.tries, j.failure = letterQueued, 0, nil
		s.letters.push(j, s.rank(now))
		return
	}

	// A caller that is waiting still has its records, and is told.
	for _, it := range j.items {
		if it.stream.returnable {
			it.stream.refuse(failure)
		}
	}
	first := slices.IndexFunc(j.items, func(it *Item) bool { return v == haltAsListed || !it.stream.returnable })
	if first >= 0 && v != drop {
		s.halt(j.items[first], failure, s.options.Policy.remedy(failure.Type))
	}
	if s.abandonFailed(j) {
		for _, it := range j.items {
			s.note(Event{Kind: Dropped, Record: it.id(), Records: 1, Failure: failure, Attempts: j.tries})
		}
		s.settleJob(j, &s.counts.Dropped)
	}
}

// unblock lets streams go on that waited for a lane of a job that now fails.
func (s *scheduler) unblock(j *job) {
	for _, it := range j.items {
		s.giveTurn(it.stream)
	}
}

// halve splits a refused batch. A record of the second half whose key is also
// in the first goes back to the front of its lane; the others go at once.
func (s *scheduler) halve(j *job, failure *record.Failure) {
	s.counts.Splits++
	s.note(Event{Kind: Halved, Record: j.items[0].id(), Records: len(j.items), Failure: failure})
	middle := (len(j.items) + 1) / 2
	rest := j.items[middle:]
	j.items = j.items[:middle]
	for _, it := range rest {
		if it.lane != nil {
			it.lane.inJob--
		}
	}
	second := s.spareJobs.get()
	second.state, second.attempts = ready, j.attempts
	var returned []*Item
	for _, it := range rest {
		if l := it.lane; l == nil || l.inJob == 0 || l.job == second {
			s.add(second, it)
		} else {
			returned = append(returned, it)
		}
	}
	clear(rest)
	for i, it := range slices.Backward(returned) {
		it.job, it.lastOfHalf = nil, i == len(returned)-1
		it.lane.pushFront(it)
	}
	j.state, j.tries, j.failure = ready, 0, nil
	s.ready.push(j, j.items[0].arrival)
	if len(second.items) == 0 {
		s.recycle(second)
		return
	}
	s.ready.push(second, second.items[0].arrival)
}

// finishLetters applies the outcome of a write to the DLQ. A failed write settles nothing.
func (s *scheduler) finishLetters(j *job, err error, now time.Time) {
	defer s.abandonBehindBreaker()
	if err == nil {
		for _, it := range j.items {
			s.note(Event{Kind: DeadLettered, Record: it.id(), Records: 1, Failure: it.failure, Attempts: it.attempts})
		}
		s.settleJob(j, &s.counts.DeadLettered)
		return
	}
	first := j.items[0]
	failure := &record.Failure{Type: first.failure.Type, Party: record.DLQ, Err: err}
	j.noteFailure(failure, now)
	s.counts.DLQFailures++
	s.note(Event{Kind: DLQFailed, Record: first.id(), Records: len(j.items), Failure: failure})
	if limit := s.options.Policy.MaxDLQRetries; limit >= 0 && j.tries > limit && !first.stream.draining {
		s.halt(first, failure, "mend the DLQ, or set DLQ_RETRY_FAIL_AFTER_MAX_ATTEMPT_ENABLE=false to wait for it")
	}
	if s.abandonFailed(j) {
		j.state = letterQueued
		s.letters.push(j, s.rank(now.Add(OutageBackoff.Wait(j.tries))))
		s.unblock(j)
	}
}

// settleJob counts the job's records and lets their keys' next records go.
func (s *scheduler) settleJob(j *job, count *int64) {
	for _, it := range j.items {
		if it.stream.gone {
			s.abandon(it)
		} else {
			*count++
			s.retire(it)
		}
	}
	s.recycle(j)
	s.resumeReading()
}

// retire takes a settled or abandoned record out of its lane, stream and the buffer.
func (s *scheduler) retire(it *Item) {
	st := it.stream
	if l := it.lane; l != nil && it.job != nil {
		if l.inJob--; l.inJob == 0 {
			s.advance(st, it.key, l)
		}
	}
	st.unlink(it)
	s.buffer.give(st, it.Size())
	s.counts.InFlight--
	it.recycle()
	s.giveTurn(st)
	s.closeIfDone(st)
}
