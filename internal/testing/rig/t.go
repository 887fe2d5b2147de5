package rig

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// WaitTimeout is the time limit of every wait. It is long, so that tests also pass on a busy machine.
const WaitTimeout = 90 * time.Second

// T is the part of *testing.T that the rig uses. Fatalf must not return.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Must fails and stops the test if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Await polls until done reports true. It fails and stops the test after WaitTimeout.
func Await(t T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(WaitTimeout)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", WaitTimeout, what)
		}
		time.Sleep(pause)
	}
}

// TempDir makes a folder that is removed when the test ends.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "firehose-rig-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Run lets a program that is not a test use the rig. It calls body with a T that prints
// to standard error, then runs the cleanups, and reports whether everything succeeded.
func Run(body func(T)) bool {
	s := &commandT{}
	runUntilFatal(func() { body(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		runUntilFatal(cleanup)
	}
	return !s.Failed()
}

// runUntilFatal runs f on its own goroutine, because Fatalf ends the goroutine that calls it.
func runUntilFatal(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

// commandT is the T that Run provides.
type commandT struct {
	cleanups []func()
	failed   atomic.Bool
}

func (s *commandT) Helper()          {}
func (s *commandT) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }
func (s *commandT) Failed() bool     { return s.failed.Load() }

func (s *commandT) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *commandT) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf(format, args...)
}

func (s *commandT) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}
