package gate

import (
	"math"
	"time"
)

// limit is the number of requests that a destination may have in flight.
//
// Until the first refusal, it doubles with each round trip. From then on, each result moves it so that it comes to
// rest where a tolerated share of the requests is refused. That share is a little more than what the destination
// refuses anyway, at random or for bad records. To measure that background, the limit is lower for a part of
// the time: overload then stops, and the other refusals go on. Latency alone changes nothing, because it varies
// for many reasons that fewer requests would not mend.
type limit struct {
	value, most float64
	isLowered   bool
	// background is an average over samples requests.
	background, samples float64
	// round counts round trips up to roundsPerTrial. The trial comes first.
	round float64
	// served estimates how many requests the destination handles at once. By Little's law, that is the
	// number of successes during an average successful request.
	served    float64
	successes int64
	// frozenUntil delays growth where each refusal costs a pause.
	frozenUntil time.Duration
	capacity    estimate
}

// estimate measures the destination's capacity in two ways, from a set of requests that were in flight together. The limit
// uses the higher result. ahead is too low if requests overtake each other, and notRefused is too low if a quota refuses all of them.
type estimate struct {
	// newest is the number of the last of these requests.
	newest int64
	// ahead is the lowest number of other requests that were in flight when a refused one started.
	ahead float64
	// notRefused counts the requests that have not been refused so far.
	notRefused float64
}

const (
	// excessShare is the share of requests that an overloaded destination refuses. It is also the growth in one round trip.
	excessShare = 0.08
	smallLimit  = 6
	// A trial has trialShare of the limit, for trialRounds in roundsPerTrial. That costs about 7% of the speed. Only its
	// first round is measured, because later requests reach the destination together with those after the trial.
	trialShare     = 0.75
	trialRounds    = 2
	roundsPerTrial = 7
	// The first samples of the background weigh more, so that it is learnt before the limit has fallen far.
	firstSamples, mostSamples = 10, 50
	// Above maxBackground, a trial differs too
	// little from the other rounds to show overload. Below minBackground, no more trials are needed.
	maxBackground = 0.5
	minBackground = 0.01
	// served is an average over servedSamples requests.
	servedSamples = 16
	// After a pause, the limit does not grow for freezeFactor times as long, and at most for maxFreeze.
	freezeFactor = 6
	maxFreeze    = time.Minute
)

// measures reports whether a request that starts now is a sample of the background.
func (l *limit) measures() bool { return l.isLowered && l.round < 1 }

func (l *limit) requests() int {
	value := min(l.value, l.most)
	if l.isLowered && l.round < trialRounds {
		value *= trialShare
	}
	return max(1, int(value))
}

// tolerated is higher for a small limit, whose few requests give a rough measure of the background.
func (l *limit) tolerated() float64 {
	excess := excessShare * (1 + min(smallLimit/l.value, 1))
	return l.background + excess*(1-l.background/2)
}

// accepted raises the limit. newest is the number of the last request that has started.
func (l *limit) accepted(now time.Duration, r Request, newest int64) {
	l.successes++
	l.served += (float64(l.successes-r.successes) - l.served) / servedSamples
	l.count(r, newest, 0)
	switch {
	// A limit that is not in use proves nothing, and would let the destination take many connections at once when it begins to hang.
	case float64(2*r.concurrent) < min(l.value, l.most) || now < l.frozenUntil:
	case l.isLowered:
		l.value = min(l.value+l.tolerated(), l.most)
	default:
		l.value = min(l.value+1, l.most)
	}
	if l.value >= l.most && l.background < minBackground {
		l.isLowered = false
	}
}

// refused lowers the limit. isCertain says that the refusal cannot be taken for chance, so the limit need not find that out step by step.
func (l *limit) refused(r Request, newest int64, isCertain bool) {
	l.count(r, newest, 1)
	if r.overlaps(newest) == 0 {
		return // the request was alone, so a lower limit would not have helped
	}
	if !l.isLowered {
		l.isLowered, l.round, l.samples = true, roundsPerTrial-trialRounds, firstSamples
	}
	if !isCertain {
		l.value = max(1, min(l.value, l.most)-(1-l.tolerated()))
		return
	}
	if r.number > l.capacity.newest {
		l.capacity = estimate{newest: newest, ahead: l.value, notRefused: min(l.value, l.most, float64(1+r.overlaps(newest)))}
	}
	l.capacity.ahead = min(l.capacity.ahead, float64(r.concurrent-1))
	l.capacity.notRefused--
	l.value = min(l.value, max(1, l.capacity.ahead, l.capacity.notRefused))
}

// count records a result: refusal is 1 for a refusal and 0 for a success. Each result brings the next trial closer, but
// slowly while the limit is near its maximum. It is a sample of the background if its request was part of a trial, or was alone.
func (l *limit) count(r Request, newest int64, refusal float64) {
	step := 1 / l.value
	if l.round >= trialRounds && l.value > trialShare*l.most {
		step /= roundsPerTrial
	}
	l.round = math.Mod(l.round+step, roundsPerTrial)
	if r.isTrial || l.isLowered && r.overlaps(newest) == 0 {
		l.sample(refusal)
	}
}

func (l *limit) sample(refusal float64) {
	l.samples = min(l.samples+1, mostSamples)
	l.background += (refusal - l.background) / l.samples
	if l.background > maxBackground {
		l.background, l.samples = maxBackground, firstSamples // the trial may have been overloaded too
	}
}

func (l *limit) freeze(now, pause time.Duration) {
	if l.isLowered {
		l.frozenUntil = now + min(freezeFactor*pause, pause+maxFreeze)
	}
}

// restore follows an outage, or a quota that was used up. Their refusals say nothing about the destination's capacity.
func (l *limit) restore() { l.value, l.isLowered = max(l.value, l.served), false }
