package delivery

// limit is the number of requests that a destination may have in flight. Successes
// raise it and overload lowers it. Latency alone changes nothing, because it varies
// for many reasons that fewer requests would not mend.
type limit struct {
	value, most float64
	// lowered is false until the first overload. Until then the limit doubles with each round trip.
	lowered   bool
	loweredAt instant
	// rounds counts the round trips in which the limit has been in use since it was lowered.
	rounds float64
	// frozenUntil delays growth where finding the destination's capacity costs a pause.
	frozenUntil instant

	// served estimates how many requests the destination handles at once. By Little's
	// law, that is the number of successes during an average successful request.
	served    float64
	successes int64

	// beforeExcess is the limit before refused retries began to lower it at excessAt, or 0.
	// wasMistaken reports whether those refusals have turned out to have another cause.
	beforeExcess float64
	excessAt     instant
	wasMistaken  bool
}

func (l *limit) requests() int { return int(min(l.value, l.most)) }

func (l *limit) succeeded(now instant, t ticket) {
	l.successes++
	l.judgeExcess(t)
	l.served += (float64(l.successes-t.successes) - l.served) / 16
	// A limit that is not in use proves nothing, and would let the destination
	// take many connections at once when it begins to hang.
	if float64(2*t.concurrent) < l.value || now < l.frozenUntil {
		return
	}
	step := 1.0
	if l.lowered {
		// Growth starts slowly, near the capacity that was just found, and speeds up while nothing is refused.
		l.rounds += 1 / l.value
		step = min(step, l.rounds*(0.25+l.value/32)/l.value)
	}
	l.value = min(l.value+step, l.most)
}

// overloaded lowers the limit by one for each refused request, so that a burst of
// refusals leaves the number that were accepted.
func (l *limit) overloaded(now instant, t ticket, mayBeQuota bool) {
	floor := 1.0
	if mayBeQuota {
		// A used-up quota refuses every request, although the destination has just served as many at once.
		floor = min(l.value, max(floor, 0.9*l.served))
	}
	if !l.lowered || t.sent > l.loweredAt {
		l.value, l.loweredAt = min(l.value, float64(t.concurrent)), now
	}
	l.value, l.lowered, l.rounds = max(floor, l.value-1), true, 0
}

// exceeded lowers the limit for a refused retry. The next successes decide whether that lasts.
func (l *limit) exceeded(now instant, t ticket) {
	if l.beforeExcess == 0 {
		l.beforeExcess, l.excessAt = l.value, now
	}
	l.overloaded(now, t, false)
}

// refusedWhileIdle takes note of a refusal that left no request in flight. The destination
// was then not busy with our requests, so the cause is a quota or the records.
func (l *limit) refusedWhileIdle() { l.wasMistaken = l.beforeExcess > 0 }

// judgeExcess follows a success. It undoes what refused retries have done to the limit if
// that was a mistake, and keeps it once a request that was sent under the lower limit has succeeded.
func (l *limit) judgeExcess(t ticket) {
	if l.wasMistaken {
		l.value = max(l.value, l.beforeExcess)
	}
	if l.wasMistaken || t.sent > l.excessAt {
		l.beforeExcess, l.wasMistaken = 0, false
	}
}
