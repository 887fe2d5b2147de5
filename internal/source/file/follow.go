package file

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

const followInterval = 200 * time.Millisecond

// follower reads a growing file. At the end of the file it waits for more data, and does not return io.EOF.
type follower struct {
	*Source
	stop     <-chan struct{}
	position int64
	// midLine reports whether the last byte read was not a newline. loggedWait reports whether the
	// wait for more data has been logged.
	midLine, loggedWait bool
}

func (f *follower) Read(p []byte) (int, error) {
	for {
		// Call Stat before the read. In the other order, bytes that are written just before a rotation
		// could be missed.
		current, statErr := os.Stat(f.Path)
		n, err := f.file.Read(p)
		if n > 0 {
			f.position, f.midLine = f.position+int64(n), p[n-1] != '\n'
			f.atEnd.Store(false)
		}
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if statErr != nil || !os.SameFile(current, f.info) || current.Size() < f.position {
			return 0, errors.New("the file was moved, replaced or cut short; to follow a log that rotates, pipe tail -F into SOURCE_FILE_PATH=-")
		}
		f.atEnd.Store(!f.midLine)
		f.logWaitOnce()
		select {
		case <-time.After(followInterval):
		case <-f.stop:
			return 0, context.Canceled
		}
	}
}

func (f *follower) logWaitOnce() {
	switch {
	case f.loggedWait:
	case f.midLine:
		f.Log.Warn("waiting for the last line to end; to send it as it is and exit, set APPLICATION_DRAIN_ENABLE=true", "file", f.Path)
	default:
		f.Log.Info("waiting for more lines; to exit at the end of the file, set APPLICATION_DRAIN_ENABLE=true", "file", f.Path)
	}
	f.loggedWait = true
}
