// Package periodic repeats work at an interval.
package periodic

import (
	"iter"
	"time"
)

// Ticks yields the time after each interval, until done is closed. A slow loop misses ticks, as with a time.Ticker.
func Ticks(done <-chan struct{}, interval time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case now := <-ticker.C:
				if !yield(now) {
					return
				}
			}
		}
	}
}
