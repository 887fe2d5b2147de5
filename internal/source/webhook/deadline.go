package webhook

import (
	"context"
	"sync"
	"time"
)

// lazyDeadline works like context.WithDeadline, but starts its timer only when the context is first
// used. Most requests are answered before that, and the timer would be a tenth of their cost. It is
// safe for concurrent use, as every context must be.
type lazyDeadline struct {
	parent   context.Context
	deadline time.Time

	once    sync.Once
	started context.Context
	cancel  context.CancelFunc
}

func (c *lazyDeadline) start() context.Context {
	c.once.Do(func() { c.started, c.cancel = context.WithDeadline(c.parent, c.deadline) })
	return c.started
}

func (c *lazyDeadline) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *lazyDeadline) Done() <-chan struct{}       { return c.start().Done() }
func (c *lazyDeadline) Err() error                  { return c.start().Err() }
func (c *lazyDeadline) Value(key any) any           { return c.start().Value(key) }

// release stops the timer. If the context is first used after release, it has no timer and ends only
// with its parent.
func (c *lazyDeadline) release() {
	c.once.Do(func() { c.started = c.parent })
	if c.cancel != nil {
		c.cancel()
	}
}
