// Package file reads records from a file or from standard input.
package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/source/format"
	"github.com/firehose/firehose/internal/source/intake"
	"github.com/firehose/firehose/record"
)

// Options are a source's settings.
type Options struct {
	// Path is "-" for standard input.
	Path string
	// Follow makes the source wait at the end of the file for more data, and go on after a rotation. It
	// applies only to a regular file that is given by its path.
	Follow bool
	// Progress, if not nil, is a terminal on which a progress line is shown.
	Progress io.Writer
	Log      *slog.Logger
}

// Source is an open file.
type Source struct {
	Options
	file *os.File
	// info is nil for a pipe or a terminal, whose records cannot be read again.
	info os.FileInfo

	read  atomic.Int64
	atEnd atomic.Bool
}

// Open returns a source, which must be closed.
func Open(options Options) (*Source, error) {
	s := &Source{Options: options, file: os.Stdin}
	var err error
	if options.Path != "-" {
		if s.file, err = os.Open(options.Path); err != nil {
			return nil, err
		}
	}
	info, err := s.file.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a folder, not a file", options.Path)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if info.Mode().IsRegular() {
		s.info = info
	}
	return s, nil
}

// Close closes the file, unless that was done after a rotation.
func (s *Source) Close() error {
	if err := s.file.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

func (s *Source) name() string {
	if s.Path == "-" {
		return "standard input"
	}
	return s.Path
}

// Run feeds the engine until the input ends or ctx is done, and then waits until its stream is done.
func (s *Source) Run(ctx context.Context, in *intake.Intake) (err error) {
	// In a regular file, a record's offset is its number, so that sending the file again gives the
	// same idempotency keys. Input from a pipe is always new, so its offsets come from the clock.
	first := int64(1)
	if s.info == nil {
		first = intake.ReserveOffsets(time.Now(), 0)
	}
	stream := in.Engine.Open(delivery.StreamOptions{Topic: in.Topic, Start: first, OneLane: true})
	settled := func() int64 { return stream.Position() - first }
	if s.Progress != nil {
		defer s.showProgress(settled)()
	}
	feeding, stopFeeding := context.WithCancel(ctx)
	defer stopFeeding()
	// Nothing waits for this goroutine, because a read of standard input cannot be interrupted.
	fed := make(chan error, 1)
	go func() { fed <- s.feed(feeding, in, stream, first) }()
	select {
	case err = <-fed:
	case <-stream.Done():
	case <-ctx.Done():
	}
	stream.End()
	in.Engine.StopLingering()
	if s.info != nil {
		defer context.AfterFunc(ctx, stream.Drain)()
	}
	<-stream.Done()

	if stream.Err() != nil || !s.atEnd.Load() {
		s.Log.Warn("stopped before the end of the input", "file", s.name(), "records_settled", settled())
	}
	if err == nil || errors.Is(err, delivery.ErrAbandoned) || errors.Is(err, context.Canceled) {
		return nil // the code that stopped the engine reports the reason
	}
	return fmt.Errorf("%s: %w", s.name(), err)
}

func (s *Source) feed(ctx context.Context, in *intake.Intake, stream *delivery.Stream, first int64) error {
	// A rotated file and its successor can be read at the same time. Their records share one sequence of offsets.
	turn := make(chan struct{}, 1)
	send := func(ctx context.Context, input io.Reader) error {
		number := 0
		for row, err := range in.Decoder.Stream(input) {
			if err != nil {
				return err
			}
			number++
			turn <- struct{}{}
			if err = put(ctx, in, stream, row, number, first+s.read.Load()); err == nil {
				s.read.Add(1)
			}
			if <-turn; err != nil {
				return err
			}
		}
		return nil
	}
	if s.Follow && s.Path != "-" && s.info != nil {
		return s.follow(ctx, send)
	}
	err := send(ctx, s.file)
	s.atEnd.Store(err == nil)
	return err
}

// put passes a row to the stream. number is the row's position in its file, counted from 1.
func put(ctx context.Context, in *intake.Intake, stream *delivery.Stream, row format.Row, number int, offset int64) error {
	item, err := in.Item(ctx, &record.Record{Offset: offset, Timestamp: time.Now()}, row, number)
	if bad, ok := errors.AsType[*intake.BadRecord](err); ok && bad.Remedy == "" {
		bad.Remedy = intake.BadDataRemedy // a file has no caller to reject the record to, so the worker stops
	}
	if err != nil {
		return err
	}
	return stream.Put(ctx, []*delivery.Item{item})
}
