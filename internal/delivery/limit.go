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

	// Refused retries may lower the limit by mistake. saved is the limit from before they did, or 0,
	// and savedAt is when they began. shouldRestore is set once it is clear that it was a mistake.
	saved         float64
	savedAt       instant
	shouldRestore bool
}

func (l *limit) requests() int { return int(min(l.value, l.most)) }

func (l *limit) succeeded(now instant, t ticket) {
	l.successes++
	l.restoreOrKeep(t)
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

// lowerForRetry lowers the limit after a refused retry, and saves the earlier limit.
func (l *limit) lowerForRetry(now instant, t ticket) {
	if l.saved == 0 {
		l.saved, l.savedAt = l.value, now
	}
	l.overloaded(now, t, false)
}

// refusedWhileIdle takes note of a refusal that left no request in flight. The destination was not
// busy with our requests, so the cause is a used-up quota or a bad record, and not the limit.
func (l *limit) refusedWhileIdle() { l.shouldRestore = l.saved > 0 }

// restoreOrKeep is called after each success. It restores the saved limit if lowering it was a mistake.
// Otherwise the lower limit stays for good once a request that was sent under it has succeeded.
func (l *limit) restoreOrKeep(t ticket) {
	if l.shouldRestore {
		l.value = max(l.value, l.saved)
	}
	if l.shouldRestore || t.sent > l.savedAt {
		l.saved, l.shouldRestore = 0, false
	}
}
