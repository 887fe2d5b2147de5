// Package destinations reads SINK_HTTP_DESTINATIONS_FILE, and follows its changes.
//
// A mistake inside an entry affects only that entry: it keeps its last good value, or its records wait.
// A mistake between the entries leaves the whole last good file in use.
package destinations

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/reload"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/periodic"
	httpsink "github.com/firehose/firehose/sink/http"
)

const (
	maxBytes = 32 << 20
	interval = time.Second
	// MaxNamed limits the bad entries that a report or a look at the file names.
	MaxNamed = 20
)

// File is safe for concurrent use.
type File struct {
	Path         string
	settings     *config.Settings
	transportFor func(*httpsink.Endpoint) http.RoundTripper
	current      atomic.Pointer[listing]
	// failure is why the file as it is now is not used.
	failure atomic.Pointer[error]
	// read is the file as it was when it was last read. Only reload uses it.
	read os.FileInfo
}

// Open reads the file. After an error, the file has no entries. transportFor is called for each request.
func Open(s *config.Settings, transportFor func(*httpsink.Endpoint) http.RoundTripper) (*File, error) {
	f := &File{Path: s.HTTP.DestinationsFile, settings: s, transportFor: transportFor}
	empty, _ := new(listing).next(strings.NewReader("{}"), s)
	f.current.Store(empty)
	_, err := f.reload()
	return f, err
}

// Endpoint returns nil unless the tenant has a usable entry of that name. The engine learns of a change a moment
// later than the sink, and a record must not reach a name that has just gone to another tenant.
func (f *File) Endpoint(tenant, name []byte) *httpsink.Endpoint {
	e := f.current.Load().byName[string(name)].entry
	if !e.isUsable() || !bytes.Equal(e.Tenant, tenant) {
		return nil
	}
	endpoint := e.endpoint()
	endpoint.Transport = f.transportFor(endpoint)
	return endpoint
}

// Directory returns the entries as the engine needs them.
func (f *File) Directory() *delivery.Directory { return f.current.Load().directory }

// Entries returns the entries in the order of the file. The caller must not change them.
func (f *File) Entries() []*delivery.Entry { return f.current.Load().entries }

// Problems returns the bad entries in the order of the file. The caller must not change them.
func (f *File) Problems() []Problem { return f.current.Load().problems }

// Err returns why the whole file, as it is now, is not used.
func (f *File) Err() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Follow reads the file again whenever it changes, and calls apply if its entries have changed. It returns when ctx is done.
func (f *File) Follow(ctx context.Context, apply func(*delivery.Directory), log *slog.Logger) {
	variable := f.settings.Variable("SINK_HTTP_DESTINATIONS_FILE")
	logProblems(log, variable, nil, f.Problems())
	for range periodic.Ticks(ctx.Done(), interval) {
		directory, problems := f.Directory(), f.Problems()
		switch wasRead, err := f.reload(); {
		case err != nil:
			if known := f.failure.Swap(&err); known == nil || (*known).Error() != err.Error() {
				log.Error(variable+" cannot be used; keeping the last good one", "error", err)
			}
		case wasRead:
			wasBroken, isNew := f.failure.Swap(nil) != nil, f.Directory() != directory
			if isNew {
				apply(f.Directory())
			}
			if isNew || wasBroken || len(f.Problems()) < len(problems) {
				log.Info(variable+" was read again", "destinations", len(f.Entries()), "bad", len(f.Problems()))
			}
			logProblems(log, variable, problems, f.Problems())
			// Both versions of the file were in memory during the reading. Without this call, the garbage
			// collector could base its next limit on the size of both.
			runtime.GC()
		}
	}
}

// logProblems leaves out the known ones, whose lines may have moved.
func logProblems(log *slog.Logger, variable string, known, problems []Problem) {
	causes := map[string]string{}
	for _, p := range known {
		causes[p.Name] = p.Cause.Error()
	}
	fresh := slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool { return causes[p.Name] == p.Cause.Error() })
	for _, p := range fresh[:min(len(fresh), MaxNamed)] {
		log.Error("an entry of "+variable+" cannot be used, so "+p.Effect(), "destination", p.Name, "line", p.Line, "error", p.Cause)
	}
	if len(fresh) > MaxNamed {
		log.Error("more entries of "+variable+" cannot be used", "count", len(fresh)-MaxNamed)
	}
}

// reload reads the file if it may have changed.
func (f *File) reload() (wasRead bool, err error) {
	file, err := os.Open(f.Path)
	if err != nil {
		f.read = nil
		return false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	if f.read != nil && isUnchanged(f.read, info) {
		return false, nil
	}
	// A file can change twice within one tick of its clock, so one that has just changed is read once more.
	f.read = info
	if time.Since(info.ModTime()).Abs() < interval/2 {
		f.read = nil
	}
	next, err := f.current.Load().next(reload.Text(file, maxBytes), f.settings)
	// The start of one version and the end of another could be valid together, and lack entries.
	if after, statErr := file.Stat(); statErr == nil && info.Mode().IsRegular() && !isUnchanged(info, after) {
		f.read, err = nil, errors.New("it changed while it was read; write a new file, and rename that")
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", f.Path, err)
	}
	f.current.Store(next)
	return true, nil
}

func isUnchanged(before, after os.FileInfo) bool {
	return os.SameFile(before, after) && before.Size() == after.Size() && before.ModTime().Equal(after.ModTime())
}
