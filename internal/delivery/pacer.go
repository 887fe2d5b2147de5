package delivery

import "time"

// pacer keeps to a rate limit. The zero value has no limit.
type pacer struct {
	interval time.Duration
	// next is the earliest time for the next request.
	next instant
}

// pacerSlack is how much lost time a pacer makes up. It covers a timer that fires
// late, and is too short to save up a burst.
const pacerSlack = 20 * time.Millisecond

// setRate also shortens the wait that a lower rate has set.
func (p *pacer) setRate(perSecond float64) {
	before := p.interval
	if p.interval = 0; perSecond > 0 {
		p.interval = time.Duration(min(float64(time.Second)/perSecond, float64(365*24*time.Hour)))
	}
	p.next -= max(0, before-p.interval)
}

func (p *pacer) take(now instant) {
	if p.interval > 0 {
		p.next = max(p.next, now-pacerSlack.Truncate(p.interval)) + p.interval
	}
}

// isLimiting reports whether requests have lately started as fast as the limit allows.
func (p *pacer) isLimiting(now instant) bool { return p.interval > 0 && p.next+p.interval > now }
