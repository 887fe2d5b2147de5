package httpsink

import (
	"context"
	"sync"
	"time"
)

// attemptContext is like the result of context.WithDeadline, but calls that only when someone needs its
// channel. A request on an open HTTP/1.1 connection does not, and the timer would be 7% of its CPU time.
type attemptContext struct {
	parent   context.Context
	deadline time.Time

	mu         sync.Mutex
	isCanceled bool
	// started and stop are the results of context.WithDeadline, or nil.
	started context.Context
	stop    context.CancelFunc

	// timer is set by cancelAfter.
	timer *time.Timer
}

// begin makes c a new context, on which end must be called.
func (c *attemptContext) begin(parent context.Context, timeout time.Duration) {
	*c = attemptContext{parent: parent, deadline: time.Now().Add(timeout)}
	if deadline, ok := parent.Deadline(); ok && deadline.Before(c.deadline) {
		c.deadline = deadline
	}
}

// cancelAfter may be called once, by the goroutine that calls end.
func (c *attemptContext) cancelAfter(wait time.Duration) { c.timer = time.AfterFunc(wait, c.cancel) }

// end cancels the context, and reports whether another goroutine may still use it.
func (c *attemptContext) end() (wasWatched bool) {
	c.cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.timer != nil && !c.timer.Stop() || c.started != nil
}

func (c *attemptContext) Deadline() (time.Time, bool) { return c.deadline, true }

func (c *attemptContext) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.start().Done()
}

func (c *attemptContext) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started == nil && !c.isCanceled && c.parent.Err() == nil && time.Until(c.deadline) > 0 {
		return nil
	}
	return c.start().Err()
}

// Value lets package context find the started context, so that a child needs no goroutine to follow this one.
func (c *attemptContext) Value(key any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started != nil {
		return c.started.Value(key)
	}
	return c.parent.Value(key)
}

func (c *attemptContext) cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCanceled = true
	if c.started != nil {
		c.stop()
	}
}

// start is called under the lock.
func (c *attemptContext) start() context.Context {
	if c.started == nil {
		c.started, c.stop = context.WithDeadline(c.parent, c.deadline)
		if c.isCanceled {
			c.stop()
		}
	}
	return c.started
}
