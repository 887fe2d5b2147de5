package file

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const progressInterval = 200 * time.Millisecond

// showProgress updates a progress line on the terminal, until stop is called.
func (s *Source) showProgress(settled func() int64) (stop func()) {
	started := time.Now()
	draw := func(end string) {
		const clearLine = "\r\x1b[K"
		_, _ = io.WriteString(s.Progress, clearLine+progressLine(settled(), s.total(), time.Since(started))+end)
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for {
			select {
			case <-time.After(progressInterval):
				draw("\r") // return to the start of the line, so that a log line overwrites it
			case <-done:
				draw("\n")
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}

// total estimates the number of records in the input from those read so far. It returns 0 if no
// estimate is possible.
func (s *Source) total() int64 {
	if s.atEnd.Load() {
		return s.read.Load()
	}
	if s.info == nil {
		return 0
	}
	position, _ := s.file.Seek(0, io.SeekCurrent)
	if position == 0 {
		return 0
	}
	before := s.readBefore.Load()
	return int64(float64(before+s.read.Load())*float64(max(s.info.Size(), position))/float64(position)) - before
}

func progressLine(settled, total int64, elapsed time.Duration) string {
	rate := float64(settled) / max(elapsed, time.Millisecond).Seconds()
	line := fmt.Sprintf("%d records, %.0f a second", settled, rate)
	if total > 0 {
		line = fmt.Sprintf("%d%%: %s", min(100*settled/total, 100), line)
	}
	if settled > 0 && settled < total {
		left := time.Duration(float64(total-settled) / rate * float64(time.Second))
		line += fmt.Sprintf(", about %v left", max(left.Round(time.Second), time.Second))
	}
	return line
}
