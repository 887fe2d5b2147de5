package httpsink

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAttemptEndsAlikeWhetherOrNotItsChannelIsUsed(t *testing.T) {
	for _, cause := range []string{"deadline", "cancel", "parent"} {
		for _, hasChild := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				parent, cancelParent := context.WithCancel(t.Context())
				defer cancelParent()
				attempt := new(attemptContext)
				attempt.begin(parent, time.Second)
				defer attempt.end()
				var watched context.Context = attempt
				if hasChild {
					child, cancelChild := context.WithCancel(attempt)
					defer cancelChild()
					watched = child
				}
				if err := watched.Err(); err != nil {
					t.Fatal(err)
				}
				want := context.Canceled
				switch cause {
				case "deadline":
					want = context.DeadlineExceeded
					time.Sleep(time.Second)
				case "cancel":
					attempt.cancel()
				case "parent":
					cancelParent()
				}
				synctest.Wait()
				if err := watched.Err(); !errors.Is(err, want) {
					t.Errorf("after %s, with a child %v: got %v, want %v", cause, hasChild, err, want)
				}
				<-watched.Done()
			})
		}
	}
}
