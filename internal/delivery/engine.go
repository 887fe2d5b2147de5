// Package delivery gets records from any source to any sink: in order by key,
// in batches, with retries, in bounded memory, and with a DLQ for what cannot
// be delivered. It knows neither Kafka nor HTTP.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/firehose/firehose/record"
)

// Renderer turns records into what a sink sends.
type Renderer interface {
	// Render appends to r's empty Target, Label and Body. It is called in
	// parallel. Its error is record.ErrFiltered, record.ErrSkipped, one that wraps
	// record.ErrUnavailable, or says what is wrong with the record.
	Render(ctx context.Context, r *record.Rendered) error
}

// Sink sends records.
type Sink interface {
	// Send makes one attempt, and is called in parallel. A nil error promises that
	// all of the batch was accepted; any other should be a *record.Failure. The
	// batch's memory is reused once Send returns.
	Send(ctx context.Context, batch []*record.Rendered) (status int, err error)
}

// Letter is a record that could not be delivered, and why.
type Letter struct {
	Record   *record.Record
	Failure  *record.Failure
	Attempts int
}

// DLQ keeps dead letters.
type DLQ interface {
	// Write is called from one goroutine. A nil error promises that all the
	// letters are stored. Their memory is reused once Write returns.
	Write(ctx context.Context, letters []Letter) error
}

// Ordering says which records must not overtake each other.
type Ordering string

// The orderings.
const (
	ByKey       Ordering = "key"
	ByPartition Ordering = "partition"
	Unordered   Ordering = "none"
)

// Batch bounds the records that share a request.
type Batch struct {
	Records int
	// Bytes bounds the bodies, with one more byte each for a separator.
	Bytes int
	// Linger is the longest wait for a batch to fill.
	Linger time.Duration
}

// HasRoom reports whether r fits behind records that take so many bytes.
func (b Batch) HasRoom(taken int, r *record.Rendered) bool {
	return r.PreambleBytes+taken+len(r.Body)+1 <= b.Bytes
}

// Options are an engine's settings.
type Options struct {
	Senders  int
	Ordering Ordering
	Batch    Batch
	Policy   Policy
	Backoff  Backoff
	Breaker  bool
	// RateLimit is in requests a second. Zero is no limit.
	RateLimit   float64
	BufferBytes int
	// DrainBudget is how much work a healthy key may have fallen behind by.
	DrainBudget time.Duration
}

// Parts are what an engine works with. DLQ is nil if the policy has none.
type Parts struct {
	Renderer Renderer
	Sink     Sink
	DLQ      DLQ
	Observer Observer
}

// Engine runs a fixed pool of senders over a scheduler.
type Engine struct {
	parts   Parts
	policy  Policy
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// letters wakes the writer of dead letters.
	letters chan struct{}
	halted  chan struct{}

	mu        sync.Mutex
	scheduler *scheduler
	work      sync.Cond
	// alarm wakes a sender at alarmAt, which is zero while it is not set.
	alarm           *time.Timer
	alarmAt         time.Time
	closed, stopped bool
}

// Start starts an engine. Close stops it.
func Start(options Options, parts Parts) *Engine {
	ctx, cancel := context.WithCancel(context.Background())
	e := &Engine{
		parts: parts, policy: options.Policy, cancel: cancel,
		letters: make(chan struct{}, 1), halted: make(chan struct{}),
		scheduler: newScheduler(options, time.Now()),
	}
	e.work.L = &e.mu
	e.alarm = time.AfterFunc(time.Hour, func() {
		e.withLock(func(*scheduler) {
			e.alarmAt = time.Time{}
			e.work.Signal()
		})
	})
	for range options.Senders {
		e.workers.Go(func() { e.send(ctx) })
	}
	if parts.DLQ != nil {
		e.workers.Go(func() { e.writeLetters(ctx) })
	}
	return e
}

// Abort abandons every record and interrupts the requests under way.
func (e *Engine) Abort() {
	e.withLock(func(s *scheduler) {
		e.closed = true
		for st := range s.streams {
			s.abort(st)
		}
		e.alarm.Stop()
		e.work.Broadcast()
	})
	e.cancel()
}

// Close aborts, and waits for the engine's goroutines.
func (e *Engine) Close() {
	e.Abort()
	e.workers.Wait()
}

// Open adds a stream. The source must end it with End, Drain or Abort.
func (e *Engine) Open(options StreamOptions) (st *Stream) {
	e.withLock(func(s *scheduler) {
		st = s.open(options)
		st.engine = e
		if e.closed {
			s.abort(st)
		}
	})
	return st
}

// StopLingering says that the source is at its end, so that no batch waits to fill.
func (e *Engine) StopLingering() {
	e.update(func(s *scheduler, _ time.Time) {
		s.sealAll()
		s.options.Batch.Linger = 0
	})
}

// Halted is closed when a record stops the worker. Every stream is then draining.
func (e *Engine) Halted() <-chan struct{} { return e.halted }

// Err returns the *StopError of a halted engine, or nil.
func (e *Engine) Err() (err error) {
	e.withLock(func(s *scheduler) {
		if s.stop != nil {
			err = s.stop
		}
	})
	return err
}

var scratch = sync.Pool{New: func() any { return new(record.Rendered) }}

// Prepare renders a record and copies it into an item, ready to be offered. It
// fails only if the renderer has to wait for something, so a bad record gives
// an item too. It is safe in parallel.
func (e *Engine) Prepare(ctx context.Context, r *record.Record) (*Item, error) {
	out := scratch.Get().(*record.Rendered)
	*out = record.Rendered{Record: *r, Target: out.Target[:0], Label: out.Label[:0], Body: out.Body[:0]}
	var it *Item
	err := e.render(ctx, out)
	switch {
	case err == nil:
		it, err = newItem(out), nil
	case errors.Is(err, record.ErrFiltered):
		it, err = settledItem(r, filter), nil
	case errors.Is(err, record.ErrSkipped):
		it, err = settledItem(r, skip), nil
	case !errors.Is(err, record.ErrUnavailable) && ctx.Err() == nil:
		it, err = e.Reject(r, err), nil
	}
	out.Record = record.Record{}
	scratch.Put(out)
	return it, err
}

func (e *Engine) render(ctx context.Context, r *record.Rendered) (err error) {
	// A record that upsets a library must not take its neighbours with it.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("rendering panicked: %v", cause)
		}
	}()
	return e.parts.Renderer.Render(ctx, r)
}

func settledItem(r *record.Record, v verdict) *Item {
	it := items.Get().(*Item)
	it.rendered.Offset, it.position, it.verdict = r.Offset, r.Offset, v
	return it
}

// Reject makes an item of a record that cannot be sent.
func (e *Engine) Reject(r *record.Record, cause error) *Item {
	it := newItem(&record.Rendered{Record: *r})
	it.failure = record.Classified(cause, record.InvalidMessageError)
	it.verdict = e.policy.judge(it.failure.Type, 0)
	return it
}

// withLock runs f under the lock, and wakes nobody. So f must not give the senders anything to do.
func (e *Engine) withLock(f func(*scheduler)) {
	e.mu.Lock()
	defer e.unlock()
	f(e.scheduler)
}

// update runs f under the lock, and wakes whoever has work because of it.
func (e *Engine) update(f func(*scheduler, time.Time)) {
	now := time.Now()
	e.mu.Lock()
	defer e.unlock()
	f(e.scheduler, now)
	e.wake(now, true)
}

// unlock releases the lock, and then tells the observer what happened under it.
func (e *Engine) unlock() {
	events := e.scheduler.events
	e.scheduler.events = nil
	e.mu.Unlock()
	for _, event := range events {
		e.parts.Observer.Noted(event)
	}
}

// wake is called under the lock after a change. It wakes at most one sender,
// which in turn wakes the next if it finds work.
func (e *Engine) wake(now time.Time, sender bool) {
	s := e.scheduler
	if len(s.letters) > 0 {
		notify(e.letters)
	}
	if s.stop != nil && !e.stopped {
		e.stopped = true
		close(e.halted)
	}
	if sender && s.mayHaveWork(now) {
		e.work.Signal()
	} else if at, ok := s.wakeAt(now); ok && (e.alarmAt.IsZero() || at.Before(e.alarmAt)) {
		e.alarmAt = at
		e.alarm.Reset(at.Sub(now))
	}
}

// await blocks, under the lock, until there is a request to send or the engine is closed.
func (e *Engine) await() *job {
	for !e.closed {
		now := time.Now()
		j := e.scheduler.next(now)
		if e.wake(now, j != nil); j != nil {
			return j
		}
		e.work.Wait()
	}
	return nil
}

func (e *Engine) send(ctx context.Context) {
	var batch []*record.Rendered
	e.mu.Lock()
	defer e.mu.Unlock()
	for j := e.await(); j != nil; j = e.await() {
		for _, it := range j.items {
			batch = append(batch, &it.rendered)
		}
		attempt := Attempt{Batch: batch, Started: j.sent, Retry: j.tries > 0}
		e.mu.Unlock()

		status, err := e.parts.Sink.Send(ctx, batch)
		attempt.Status, attempt.Ended = status, time.Now()
		if err != nil {
			attempt.Failure = record.Classified(err, record.SinkRetryableError)
		}
		e.parts.Observer.Attempted(attempt)
		clear(batch)
		batch = batch[:0]

		e.mu.Lock()
		e.scheduler.finish(j, attempt.Failure, attempt.Ended)
		if len(e.scheduler.events) > 0 {
			e.wake(attempt.Ended, true) // other senders go on while this one is in the observer
			e.unlock()
			e.mu.Lock()
		}
	}
}

// writeLetters has a goroutine of its own, so that a slow DLQ holds no sender.
func (e *Engine) writeLetters(ctx context.Context) {
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	for {
		var jobs []*job
		var letters []Letter
		e.withLock(func(s *scheduler) {
			jobs = s.nextLetters(nil, time.Now())
			for _, j := range jobs {
				for _, it := range j.items {
					letters = append(letters, Letter{Record: &it.rendered.Record, Failure: it.failure, Attempts: it.attempts})
				}
			}
			if len(s.letters) > 0 {
				alarm.Reset(time.Until(s.timeOf(s.letters[0].rank)))
			}
		})
		if len(jobs) == 0 {
			select {
			case <-ctx.Done():
				return
			case <-e.letters:
			case <-alarm.C:
			}
			continue
		}
		err := e.parts.DLQ.Write(ctx, letters)
		e.update(func(s *scheduler, now time.Time) {
			for _, j := range jobs {
				s.finishLetters(j, err, now)
			}
		})
	}
}
