package file

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	followInterval = 200 * time.Millisecond
	// maxGenerations limits the files that are open at once.
	maxGenerations = 256
)

// follower follows a path through rotations. It looks at the path at each interval, even while the
// sink is down and nothing is read. It keeps every file open until that file has been read, so a
// rotated file is not lost when it is compressed or deleted.
type follower struct {
	source  *Source
	log     *slog.Logger
	rotated *rotatedFiles
	// unstarted has the generations whose reading has not started, oldest first.
	unstarted  chan *generation
	loggedWait sync.Once

	mu sync.Mutex
	// open has the generations that have not been read to their end, oldest first. current is the
	// newest generation, which may be closed already.
	open    []*generation
	current *generation
	// looked is closed after the next look.
	looked chan struct{}
	// loggedProblem and loggedRewrite prevent repeated log lines. A rotation resets them.
	loggedProblem, loggedRewrite bool
}

// follow passes each generation of the file to feed, until ctx is done or something fails. Each is an
// input of its own, because it may start with a CSV header or a byte-order mark. A generation starts once
// those before it have been read as far as they go, but they may still get more lines, so several are sent in parallel.
func (s *Source) follow(ctx context.Context, start starting, feed *feeder) error {
	f := &follower{source: s, log: s.Log.With("file", s.Path), rotated: start.rotated, unstarted: make(chan *generation, maxGenerations), looked: make(chan struct{})}
	for _, g := range start.generations {
		f.add(g)
	}
	defer func() {
		for _, g := range f.open {
			g.close()
		}
	}()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.watch(ctx) })
	for {
		g, ok := receive(ctx, f.unstarted)
		if !ok {
			return group.Wait()
		}
		caughtUp := make(chan struct{})
		f.mu.Lock()
		from := g.from
		f.mu.Unlock()
		r := &generationReader{follower: f, generation: g, offset: from.Resume.Byte, hasStarted: from.Resume.Byte > 0, stop: ctx.Done(), letNextStart: sync.OnceFunc(func() { close(caughtUp) })}
		r.tracked = start.tracked(g)
		group.Go(func() error {
			if err := feed.send(ctx, r, from, r.tracked); err != nil && !r.endedAtCut {
				return err
			}
			f.remove(g)
			r.tracked.setExhausted(r.modified)
			r.letNextStart()
			return nil
		})
		if _, ok := receive(ctx, caughtUp); !ok {
			return group.Wait()
		}
	}
}

// receive reports false if ctx is done first.
func receive[T *generation | struct{} | time.Time](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value = <-from:
		return value, true
	case <-ctx.Done():
		return value, false
	}
}

func (f *follower) watch(ctx context.Context) error {
	for {
		if _, ok := receive(ctx, time.After(followInterval)); !ok {
			return ctx.Err()
		}
		if err := f.look(); err != nil {
			return err
		}
	}
}

// look takes in what has changed since the last look, and wakes the readers.
func (f *follower) look() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer func() {
		close(f.looked)
		f.looked = make(chan struct{})
	}()
	before := *f.current
	// The newest file is measured first. So a file that is found to be superseded is measured after
	// its writer has moved on, and its last lines come before the next file's first.
	laterHasContent := false
	for i, g := range slices.Backward(f.open) {
		if !g.isCut {
			if err := g.measure(); err != nil {
				return err
			}
		}
		// A log that stays empty may still be rotated every day. Its old files must not use up the limit.
		g.isSuperseded = laterHasContent || len(f.open)-i > maxGenerations/2
		laterHasContent = laterHasContent || g.seen.Size > 0
	}
	f.findRotation(&before)
	return nil
}

// findRotation adds the generations that have begun since the current one was as given.
func (f *follower) findRotation(before *generation) {
	g := f.current
	next, isAtPath := f.openSuccessor()
	wasModified := !before.isCut && (g.seen != before.seen || !g.info.ModTime().Equal(before.info.ModTime()))
	// A file that was empty can be filled, copied and truncated between two looks. Only the copy shows that.
	mayBeCut := wasModified && before.seen.Size == 0
	isNewCut := g.isCut && !before.isCut
	var found []*generation
	if next != nil || isNewCut || mayBeCut {
		found = f.rotated.takeNew(before.info.ModTime(), append(slices.Clip(f.open), next))
	}
	if mayBeCut {
		found, isNewCut = cutBeforeCopies(g, found, isAtPath)
	}
	switch {
	case isNewCut:
		found = f.continueInCopy(g, found)
	case next != nil && !g.isCut:
		f.log.Info("the file was replaced; reading the old one to its end, and then the new one")
		if len(found) > 0 && found[0].seen == g.seen { // the old file was moved by copying and deleting it
			found[0].close()
			found = found[1:]
		}
	case wasModified && g.seen.Size == before.seen.Size && !f.loggedRewrite:
		f.loggedRewrite = true
		f.log.Warn("lines may have been missed: the file was written to, but its size, its beginning and its end are the same")
	}
	for _, between := range found {
		if name := between.file.Name(); name != f.source.Path {
			f.log.Warn("the file was rotated more than once between two looks; reading this rotated file too", "rotated_file", name)
		}
	}
	if next != nil {
		found = append(found, next)
	}
	for _, later := range found {
		later.mayHaveHole = g.isCut
		f.add(later)
	}
}

// cutBeforeCopies is for a generation that was empty at the last look. If any of the files is older
// than its present content, it has been truncated since. It then ends, and its file becomes a new
// generation, which is put among the files.
func cutBeforeCopies(g *generation, files []*generation, isAtPath bool) (_ []*generation, isCut bool) {
	at := slices.IndexFunc(files, func(other *generation) bool { return other.info.ModTime().After(g.info.ModTime()) })
	if at < 0 || isAtPath {
		at = len(files)
	}
	if at == 0 {
		return files, false
	}
	later := *g
	*g = generation{isCut: true, mayHaveHole: g.mayHaveHole}
	return slices.Insert(files, at, &later), true
}

// continueInCopy makes a truncated generation read from its copy, if that is among the files. It returns the other files.
func (f *follower) continueInCopy(g *generation, files []*generation) []*generation {
	at := slices.IndexFunc(files, g.isCopiedIn)
	if at < 0 {
		f.log.Warn("lines may have been missed: the file was truncated or overwritten, and no copy was found beside it; reading it again from its start")
		return files
	}
	copied := files[at]
	f.log.Warn("the file was truncated; reading the rest from its copy, and then the file from its start. "+
		"Lines that were written between the copying and the truncation may have been missed", "rotated_file", copied.file.Name())
	g.close()
	g.file, g.info, g.seen, g.head = copied.file, copied.info, copied.seen, copied.head
	return slices.Delete(files, at, at+1)
}

// openSuccessor returns the generation that is now at the path. It returns nil if there is none
// yet, or if the current one is still at the path.
func (f *follower) openSuccessor() (next *generation, isCurrentAtPath bool) {
	info, err := os.Stat(f.source.Path)
	switch {
	case err != nil:
	case !f.current.isCut && os.SameFile(info, f.current.info):
		return nil, true
	case !info.Mode().IsRegular():
		err = errors.New("it is not a regular file")
	case len(f.open) >= maxGenerations:
		err = errors.New("too many of its rotated files are still being read")
	default:
		next, err = openGeneration(f.source.Path)
	}
	if err != nil && !f.loggedProblem {
		f.loggedProblem = true
		f.log.Warn("the file cannot be opened now; waiting for it. If it is rotated meanwhile, lines may be missed", "error", err.Error())
	}
	return next, false
}

func (f *follower) add(g *generation) {
	if len(f.open) >= maxGenerations {
		f.log.Warn("lines were missed: too many rotated files are still being read", "rotated_file", g.file.Name())
		g.close()
		return
	}
	f.open, f.current, f.loggedProblem, f.loggedRewrite = append(f.open, g), g, false, false
	f.unstarted <- g
}

func (f *follower) remove(g *generation) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open = slices.DeleteFunc(f.open, func(other *generation) bool { return other == g })
	if !g.isCut {
		f.rotated.remember(g)
	}
	g.close()
}
