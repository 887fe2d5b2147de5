package policy

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// Growth is how the wait between retries grows.
type Growth string

// The kinds of back-off.
const (
	Exponential Growth = "exponential"
	Linear      Growth = "linear"
	Constant    Growth = "constant"
)

// Backoff gives the waits between retries.
type Backoff struct {
	Growth       Growth
	Initial, Max time.Duration
	Rate         float64
	// Jitter, unless nil, returns random numbers from 0 to 1. They move each wait by up to a fifth, so that many workers do not retry at the same moment.
	Jitter func() float64
}

// OutageBackoff is the backoff for a system that is down, such as a registry or the DLQ.
var OutageBackoff = Backoff{Growth: Exponential, Initial: 100 * time.Millisecond, Max: 10 * time.Second, Rate: 2, Jitter: rand.Float64}

// Wait returns the wait before retry k, counted from 1.
func (b Backoff) Wait(k int) time.Duration {
	if b.Initial == 0 {
		return 0 // zero times an overflowed power is not a number
	}
	wait := float64(b.Initial)
	switch b.Growth {
	case Exponential:
		wait *= math.Pow(b.Rate, float64(k-1))
	case Linear:
		wait *= float64(k)
	case Constant:
	}
	wait = min(wait, float64(b.Max))
	if b.Jitter != nil {
		wait = min(wait*(0.8+0.4*b.Jitter()), float64(b.Max))
	}
	return time.Duration(wait)
}

// Sleep makes the wait before retry k, and reports whether ctx is still alive.
func (b Backoff) Sleep(ctx context.Context, k int) bool {
	select {
	case <-time.After(b.Wait(k)):
		return true
	case <-ctx.Done():
		return false
	}
}
