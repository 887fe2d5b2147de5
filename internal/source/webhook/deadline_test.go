package webhook

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestLazyDeadlineDoesNotRaceAtItsFirstUse(t *testing.T) {
	for range 100 {
		ctx := &lazyDeadline{parent: t.Context(), deadline: time.Now().Add(time.Hour)}
		var channels [4]<-chan struct{}
		var users sync.WaitGroup
		for i := range channels {
			users.Go(func() { channels[i] = ctx.Done() })
		}
		users.Go(func() { _ = ctx.Err() })
		users.Go(func() { _ = context.Cause(ctx) })
		users.Go(ctx.release)
		users.Wait()
		for _, channel := range channels {
			if channel != ctx.Done() {
				t.Fatal("two goroutines got different Done channels, so one of them would miss the end")
			}
		}
	}
}

func TestALateFirstUseDoesNotMoveTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx := &lazyDeadline{parent: t.Context(), deadline: start.Add(30 * time.Second)}
		defer ctx.release()
		time.Sleep(20 * time.Second)
		<-ctx.Done()
		if waited := time.Since(start); waited != 30*time.Second || !errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			t.Errorf("ended after %v with %v", waited, context.Cause(ctx))
		}
	})
}

// A request's answer depends on the cause: a stop and a timeout have different messages.
func TestLazyDeadlineDoesNotHideItsParentsCause(t *testing.T) {
	parent, cancel := context.WithCancelCause(t.Context())
	ctx := &lazyDeadline{parent: parent, deadline: time.Now().Add(time.Hour)}
	defer ctx.release()
	cancel(errStopping)
	if cause := context.Cause(ctx); !errors.Is(cause, errStopping) {
		t.Errorf("the cause is %v, want %v", cause, errStopping)
	}
}
