package kafka

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/record"
)

const (
	// Records are offered to the engine in groups, so that batches are full and senders are woken seldom.
	offerRecords = 500
	offerBytes   = 1 << 20
	// A group also ends after offerTime, because a jq program can take a second for each record. The clock
	// is read after each record that fails, and otherwise after every recordsPerLook.
	offerTime      = 250 * time.Millisecond
	recordsPerLook = 16
)

// workspace is the memory for decompressing and rendering. A reader needs one while it works,
// so this memory does not grow with the number of partitions.
type workspace struct {
	kafkaclient.ChunkReader
	items []*delivery.Item
	// itemSize is the average size of the items that were last prepared.
	itemSize int
	// wasSlow reports whether the last group ended because its time was over.
	wasSlow bool
}

type workspaces struct {
	// free has an element for each workspace in idle, which has the least recently used first.
	free chan struct{}
	mu   sync.Mutex
	idle []*workspace
}

func newWorkspaces() *workspaces {
	// One more than there are cores, so that a reader that waits for a schema leaves the cores to the others.
	count := min(runtime.GOMAXPROCS(0), 7) + 1
	w := &workspaces{free: make(chan struct{}, count)}
	for range count {
		w.put(new(workspace))
	}
	return w
}

// take waits for a workspace. It prefers one that has the chunk's batch decompressed, and returns nil if ctx ends first.
func (w *workspaces) take(ctx context.Context, chunk *kafkaclient.Chunk) *workspace {
	select {
	case <-w.free:
	case <-ctx.Done():
		return nil
	}
	return w.pick(chunk)
}

// takeSpare returns a second workspace if no other reader is at work and there is a second core. Otherwise it returns nil.
func (w *workspaces) takeSpare(chunk *kafkaclient.Chunk) *workspace {
	if idle := len(w.free); idle < 2 || idle < cap(w.free)-1 {
		return nil
	}
	select {
	case <-w.free:
		return w.pick(chunk)
	default:
		return nil
	}
}

func (w *workspaces) pick(chunk *kafkaclient.Chunk) *workspace {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := max(0, slices.IndexFunc(w.idle, func(idle *workspace) bool { return idle.Holds(chunk) }))
	taken := w.idle[i]
	w.idle = slices.Delete(w.idle, i, i+1)
	return taken
}

func (w *workspaces) put(idle *workspace) {
	clear(idle.items)
	w.mu.Lock()
	w.idle = append(w.idle, idle)
	w.mu.Unlock()
	w.free <- struct{}{}
}

// span is the records of a chunk that a reader wants.
type span struct {
	from, end int64
	// bytes limits the memory of the items, which the last of them may exceed.
	bytes int
	// wants is nil if every record is wanted.
	wants func(*record.Record) bool
}

// prepare fills items with the chunk's next records, and returns the offset to go on from.
// After an error, the items before it are still valid.
func (w *workspace) prepare(ctx context.Context, engine *delivery.Engine, chunk *kafkaclient.Chunk, s span) (next int64, err error) {
	clear(w.items)
	w.items, w.wasSlow = w.items[:0], false
	room, started := min(s.bytes, offerBytes), time.Now()
	next, readErr := w.Read(chunk, s.from, func(r *record.Record) bool {
		if r.Offset >= s.end || room <= 0 || len(w.items) == offerRecords || w.wasSlow {
			return false
		}
		if s.wants != nil && !s.wants(r) {
			return true
		}
		var item *delivery.Item
		if item, err = engine.Prepare(ctx, r); err == nil {
			w.items, room = append(w.items, item), room-item.Size()
			w.wasSlow = (item.Failure() != nil || len(w.items)%recordsPerLook == 0) && time.Since(started) > offerTime
		}
		return err == nil
	})
	if len(w.items) > 0 {
		w.itemSize = (min(s.bytes, offerBytes) - room) / len(w.items)
	}
	return min(next, s.end), cmp.Or(err, readErr)
}

// prepareAhead works like first.prepare. If the engine has room for two whole groups of records, then rendering is what
// limits the speed. So a second core, if one is spare, renders the second group at the same time.
func (w *workspaces) prepareAhead(ctx context.Context, first *workspace, engine *delivery.Engine, chunk *kafkaclient.Chunk, s span) (next int64, err error) {
	// The first group is a little smaller than it may be, so that it seldom ends before the second begins.
	group := int64(min(offerRecords, offerBytes*3/4/max(1, first.itemSize)))
	var second *workspace
	if group > 0 && !first.wasSlow && s.bytes >= 2*offerBytes && s.from+2*group <= min(s.end, chunk.End) {
		second = w.takeSpare(chunk)
	}
	if second == nil {
		return first.prepare(ctx, engine, chunk, s)
	}
	defer w.put(second)
	near, far, farChunk := s, s, *chunk
	near.end, far.from, far.end = s.from+group, s.from+group, s.from+2*group
	var farNext int64
	var farErr error
	var rendering sync.WaitGroup
	rendering.Go(func() { farNext, farErr = second.prepare(ctx, engine, &farChunk, far) })
	next, err = first.prepare(ctx, engine, chunk, near)
	if rendering.Wait(); err != nil || next < far.from {
		return next, err // the second group is discarded, because records before it are still to be read
	}
	*chunk, first.Epoch, first.items = farChunk, second.Epoch, append(first.items, second.items...)
	return farNext, farErr
}
