package rig

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// Patience bounds every wait. It is long, so that a loaded machine fails no test.
const Patience = 90 * time.Second

// T is what the rig needs of a *testing.T. Fatalf must not return.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Must ends the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Await polls until done reports true, and ends the test after Patience.
func Await(t T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// TempDir makes a folder that lasts until t's cleanup.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "firehose-rig-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Run gives a plain command a T that prints to standard error. It runs body and
// then the cleanups, and reports whether nothing failed.
func Run(body func(T)) bool {
	s := &script{}
	untilFatal(func() { body(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		untilFatal(cleanup)
	}
	return !s.Failed()
}

func untilFatal(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

type script struct {
	cleanups []func()
	failed   atomic.Bool
}

func (s *script) Helper()          {}
func (s *script) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }
func (s *script) Failed() bool     { return s.failed.Load() }

func (s *script) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *script) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf(format, args...)
}

func (s *script) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}
