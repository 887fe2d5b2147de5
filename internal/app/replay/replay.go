// Package replay sends dead letters to the sink again.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/dlq"
)

const progressInterval = time.Second

// Replay is one pass over a route's DLQ. It does not read dead letters that are added after it has started.
type Replay struct {
	Settings  *config.Settings
	Selection Selection
	// FromStart ignores the bookmarks of earlier replays.
	FromStart bool
	Log       *slog.Logger

	// Selected and NotSelected count the dead letters that were read. AlreadyReplayed counts the
	// positions that were skipped because an earlier replay had read them.
	Selected, NotSelected, AlreadyReplayed int64
	// Finished reports whether the replay reached the end of the DLQ.
	Finished bool
}

// eachReader opens the DLQ, and calls visit for each reader that has dead letters left, with the
// position to start at.
func (r *Replay) eachReader(ctx context.Context, visit func(reader dlq.Reader, from int64) error) error {
	readers, closer, err := r.open(ctx)
	if closer != nil {
		defer closer.Close()
	}
	for i := 0; i < len(readers) && err == nil; i++ {
		from := readers[i].Bookmark
		if r.FromStart {
			from = readers[i].First
		}
		if r.AlreadyReplayed += from - readers[i].First; from < readers[i].End {
			err = visit(readers[i], from)
		}
	}
	if r.Finished = err == nil; r.Settings.DLQ.Writer == "kafka" {
		return kafkaclient.Explain(err)
	}
	return err
}

func (r *Replay) open(ctx context.Context) ([]dlq.Reader, io.Closer, error) {
	s, name := r.Settings, r.Selection.bookmarkName(r.Settings)
	if s.DLQ.Writer == "blob_storage" {
		return r.openBucket(ctx, name)
	}
	if s.DLQ.Writer == "file" {
		file, err := os.Open(s.DLQ.FilePath)
		if err != nil {
			return nil, nil, err
		}
		reader, err := dlq.FileReader(file, name, func(line int64, err error) {
			r.Log.Warn("passing over a line that is not a dead letter; a crash during a write can leave such a line, and its record was then not settled", "line", line, "error", err)
		})
		return []dlq.Reader{reader}, file, err
	}
	settings, err := kafkaclient.Producer(config.DLQPrefix, s.DLQProperties)
	if err != nil {
		return nil, nil, err
	}
	settings.Config.Consumer.Return.Errors, settings.Config.Consumer.MaxWaitTime = true, 100*time.Millisecond
	client, err := sarama.NewClient(s.DLQ.Brokers, settings.Config)
	if err != nil {
		return nil, nil, err
	}
	readers, err := dlq.KafkaReaders(client, s.DLQ.Topic, name)
	return readers, client, err
}

// List prints the dead letters that Feed would pass to the filter and the sink. It stores no bookmark.
func (r *Replay) List(ctx context.Context, out io.Writer) error {
	matches := r.Selection.matcher(r.Settings, time.Now())
	return r.eachReader(ctx, func(reader dlq.Reader, from int64) error {
		return reader.Read(ctx, from, func(l *dlq.Stored) (err error) {
			if !matches(l) {
				r.NotSelected++
				return nil
			}
			r.Selected++
			_, err = fmt.Fprintf(out, "%s %s/%d offset %d %s %q\n",
				l.Time.UTC().Format(time.RFC3339), l.Record.Topic, l.Record.Partition, l.Record.Offset, cmp.Or(l.Type, "-"), l.Error)
			return err
		})
	})
}

// Feed sends the selected dead letters through the engine. It stops early if ctx is done or the engine halts.
func (r *Replay) Feed(ctx context.Context, engine *delivery.Engine) error {
	matches := r.Selection.matcher(r.Settings, time.Now())
	err := r.eachReader(ctx, func(reader dlq.Reader, from int64) error {
		stream := engine.Open(delivery.StreamOptions{Topic: reader.Name, Start: from})
		defer context.AfterFunc(ctx, stream.Drain)()
		reading, stopReading := context.WithCancel(ctx)
		defer stopReading()
		read := make(chan error, 1)
		go func() {
			defer stream.End()
			err := reader.Read(reading, from, func(l *dlq.Stored) error { return r.offer(reading, engine, stream, l, matches(l)) })
			if err == nil {
				stream.Pass(reader.End)
			}
			engine.StopLingering()
			read <- err
		}()
		saveErr := r.saveProgress(reader, stream, engine)
		stopReading()
		return cmp.Or(saveErr, <-read, stream.Err(), ctx.Err())
	})
	if errors.Is(err, delivery.ErrAbandoned) || errors.Is(err, context.Canceled) || engine.Err() != nil {
		return nil // the code that stopped the engine reports the reason
	}
	return err
}

func (r *Replay) offer(ctx context.Context, engine *delivery.Engine, stream *delivery.Stream, l *dlq.Stored, isSelected bool) error {
	if !isSelected {
		r.NotSelected++
		stream.Pass(l.Position + 1)
		return nil
	}
	for tries := 1; ; tries++ {
		if item, err := engine.Prepare(ctx, &l.Record); err == nil {
			r.Selected++
			item = item.Only(l.Output)
			item.Place(l.Position)
			return stream.Put(ctx, []*delivery.Item{item})
		}
		if !delivery.OutageBackoff.Sleep(ctx, tries) {
			return ctx.Err()
		}
	}
}

// saveProgress stores the stream's position as the bookmark at each interval, until the stream is done.
func (r *Replay) saveProgress(reader dlq.Reader, stream *delivery.Stream, engine *delivery.Engine) error {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for saved, done := int64(-1), false; !done; {
		select {
		case <-stream.Done():
			done = true
		case <-ticker.C:
		}
		position := stream.Position()
		if position == saved {
			continue
		}
		if err := reader.SaveBookmark(position); err != nil {
			stream.Drain()
			<-stream.Done()
			return fmt.Errorf("could not store how far the replay of %s has come: %w", reader.Name, err)
		}
		saved = position
		log := r.Log.With("from", reader.Name)
		if !reader.EndIsBound {
			log = log.With("done", position-reader.First, "of", reader.End-reader.First)
		}
		log.Info("replaying", "delivered", engine.Snapshot().Counts.Delivered)
	}
	return nil
}
