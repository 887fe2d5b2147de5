package file

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firehose/firehose/internal/source/format"
	"github.com/firehose/firehose/internal/source/intake"
	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testengine"
)

// runningSource reads a file of JSON lines. It must be used inside synctest.Test.
type runningSource struct {
	t      *testing.T
	path   string
	engine *testengine.Engine
	stop   context.CancelFunc
	ended  chan error
}

func run(t *testing.T, content string, follow bool) *runningSource {
	ctx, stop := context.WithCancel(t.Context())
	r := &runningSource{
		t: t, path: filepath.Join(t.TempDir(), "input.jsonl"), engine: testengine.Start(t, testengine.Options{}), stop: stop, ended: make(chan error, 1),
	}
	r.write(content)
	source, err := Open(Options{Path: r.path, Follow: follow, Log: slog.New(slog.DiscardHandler)})
	rig.Must(t, err)
	decoder, err := format.New(format.Options{Format: "json", Framing: "newline", MaxBodyBytes: 100})
	rig.Must(t, err)
	go func() {
		r.ended <- source.Run(ctx, &intake.Intake{Engine: r.engine.Engine, Decoder: decoder, Topic: "file", BadData: intake.Reject})
	}()
	t.Cleanup(func() {
		synctest.Wait()
		rig.Must(t, source.Close())
	})
	return r
}

// write appends to the file at the source's path, and creates it if necessary.
func (r *runningSource) write(text string) {
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	rig.Must(r.t, err)
	_, err = file.WriteString(text)
	rig.Must(r.t, errors.Join(err, file.Close()))
}

// expectDelivered gives the source time to read what it can, and checks all deliveries so far.
func (r *runningSource) expectDelivered(want ...string) {
	r.t.Helper()
	time.Sleep(10 * followInterval)
	synctest.Wait()
	if got := testengine.Values(r.engine.Delivered()); !slices.Equal(got, want) {
		r.t.Errorf("delivered %q, want %q", got, want)
	}
}

// expectEnded checks that Run has returned, with an error that contains the text, or with nil if that is empty.
func (r *runningSource) expectEnded(text string) {
	r.t.Helper()
	select {
	case err := <-r.ended:
		if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
			r.t.Errorf("Run returned %v, want %q", err, text)
		}
	default:
		r.t.Error("Run has not returned")
	}
}

func TestFollowingNeverSendsAnIncompleteLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, "1\n2", true)
		r.expectDelivered("1")
		r.write("2\n3")
		r.expectDelivered("1", "22")
		r.stop()
		r.expectDelivered("1", "22")
		r.expectEnded("")
	})
}

func TestARotationNeitherGoesUnnoticedNorLosesTheLastLines(t *testing.T) {
	for name, rotate := range map[string]func(r *runningSource){
		"moved":   func(r *runningSource) { rig.Must(r.t, os.Rename(r.path, r.path+".1")) },
		"deleted": func(r *runningSource) { rig.Must(r.t, os.Remove(r.path)) },
		"replaced by a longer file": func(r *runningSource) {
			rig.Must(r.t, os.Rename(r.path, r.path+".1"))
			r.write("7\n8\n9\n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := run(t, "1\n", true)
				r.expectDelivered("1")
				r.write("2\n")
				rotate(r)
				r.expectDelivered("1", "2")
				r.expectEnded("moved, replaced or cut short")
			})
		})
	}
}

func TestATruncationDoesNotGoUnnoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, "1\n2\n", true)
		r.expectDelivered("1", "2")
		rig.Must(t, os.Truncate(r.path, 0))
		r.write("3\n")
		r.expectDelivered("1", "2")
		r.expectEnded("moved, replaced or cut short")
	})
}

func TestALastLineWithoutANewlineIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, "1\n2", false)
		r.expectDelivered("1", "2")
		r.expectEnded("")
	})
}

// Idempotency keys are made from offsets.
func TestAFilesOffsetsDoNotDependOnWhenItIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, "7\n\n8\n", false)
		r.expectDelivered("7", "8")
		for i, delivered := range r.engine.Delivered() {
			if delivered.Offset != int64(i+1) {
				t.Errorf("record %d has the offset %d", i+1, delivered.Offset)
			}
		}
	})
}

func TestABadLineIsNotSkippedSilently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, "1\n{\n3\n", false)
		r.expectDelivered("1")
		r.expectEnded(intake.BadDataRemedy)
	})
}
