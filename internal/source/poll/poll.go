// Package poll fetches a URL at an interval, and turns each new response into records.
package poll

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/internal/source/format"
	"github.com/firehose/firehose/internal/source/intake"
	"github.com/firehose/firehose/record"
)

// Options are a source's settings.
type Options struct {
	URL, Method, Body string
	Headers           http.Header
	// Interval is the wait between polls, and Timeout limits one poll.
	Interval, Timeout time.Duration
	// Conditional sends the ETag and Last-Modified of the last settled response.
	Conditional bool
	// OnError is retry, drop, dlq or fail.
	OnError string
	// Transport adds the credentials. Redirects are never followed.
	Transport http.RoundTripper
	MaxBytes  int
	// Backoff, MaxRetries and FailAfterRetries apply when OnError is retry.
	Backoff          delivery.Backoff
	MaxRetries       int
	FailAfterRetries bool
	// ExitAtEnd ends the run after one poll.
	ExitAtEnd bool
	Log       *slog.Logger
	Health    *health.Tracker
}

// Source polls one URL.
type Source struct {
	Options
	intake *intake.Intake
	// settled has the headers of the last response whose records are all settled.
	settled http.Header
}

// New returns a source.
func New(options Options) *Source { return &Source{Options: options} }

func (s *Source) address() string { return httpclient.Redact(s.URL) }

// Run polls until ctx is done. If it has received a response by then, it waits until that response's
// records are settled.
func (s *Source) Run(ctx context.Context, in *intake.Intake) error {
	s.intake = in
	s.Log.Info("polling", "url", s.address(), "interval", s.Interval.String())
	for ctx.Err() == nil {
		err := s.pollWithRetries(ctx)
		if errors.Is(err, delivery.ErrAbandoned) {
			return nil // the code that stopped the engine reports the reason
		}
		if err != nil || s.ExitAtEnd {
			return err
		}
		sleep(ctx, s.Interval)
	}
	return nil
}

// pollWithRetries makes one poll, and applies OnError if it fails.
func (s *Source) pollWithRetries(ctx context.Context) error {
	for tries := 1; ctx.Err() == nil; tries++ {
		response, failure := s.fetch(ctx)
		if failure != nil && ctx.Err() != nil {
			return nil
		}
		if failure == nil {
			var err error
			if failure, err = s.deliver(ctx, response); failure == nil {
				return err
			}
		}
		s.Health.Failed(record.Source, fmt.Errorf("%s: %w", s.address(), failure.Err))
		stopped := func(remedy string) error {
			return fmt.Errorf("stopped polling %s: %w; to get past it, %s", s.address(), failure.Err, remedy)
		}
		switch policy, noRetriesLeft := s.OnError, tries > s.MaxRetries; {
		case policy == "fail":
			return stopped("set SOURCE_HTTP_POLL_ON_ERROR to retry, drop or dlq")
		case policy == "dlq":
			return s.deadLetter(response.body, failure)
		case policy == "drop":
			return nil
		case noRetriesLeft && (s.FailAfterRetries || s.ExitAtEnd):
			return stopped("raise RETRY_MAX_ATTEMPTS")
		case noRetriesLeft:
			return nil
		}
		sleep(ctx, max(s.Backoff.Wait(tries), failure.RetryAfter))
	}
	return nil
}

// deliver passes a response's records to the engine, and waits until they are settled. If it returns a
// failure, the response could not be read, and none of its records was passed on.
func (s *Source) deliver(ctx context.Context, r response) (*record.Failure, error) {
	var rows []format.Row
	var err error
	if len(r.body) > 0 {
		rows, err = s.intake.Rows(r.body)
	}
	batch := intake.Batch{Intake: s.intake, Rows: rows}
	if err == nil {
		err = batch.Check(ctx)
	}
	switch bad, _ := errors.AsType[*intake.BadRecord](err); {
	case bad != nil && bad.Remedy != "":
		return nil, bad
	case err != nil && ctx.Err() != nil:
		return nil, nil
	case err != nil:
		return &record.Failure{Type: record.DeserializationError, Err: err}, nil
	}
	s.Health.Recovered(record.Source, 0)
	stream := batch.Open(delivery.StreamOptions{})
	// A stop does not interrupt this, because the server may never return the same response again.
	if err := batch.Put(context.WithoutCancel(ctx), stream); err != nil {
		return nil, err
	}
	if err := s.await(ctx, stream); err != nil {
		return nil, err
	}
	if r.status != http.StatusNotModified {
		s.settled = r.header
	}
	return nil, nil
}

// deadLetter writes a failed poll to the DLQ, with its body if it had one. The dead letter has a
// separate topic, so that a replay does not send it as a record.
func (s *Source) deadLetter(body []byte, failure *record.Failure) error {
	now := time.Now()
	r := &record.Record{Topic: s.intake.Topic + "_failure", Offset: intake.ReserveOffsets(now, 1), Timestamp: now, Value: append([]byte{}, body...)}
	item := s.intake.Engine.Reject(r, failure)
	item.DeadLetter()
	stream := s.intake.Engine.Open(delivery.StreamOptions{Topic: r.Topic, Start: r.Offset})
	err := stream.Put(context.Background(), []*delivery.Item{item})
	stream.End()
	return errors.Join(err, s.await(context.Background(), stream))
}

func (s *Source) await(ctx context.Context, stream *delivery.Stream) error {
	defer context.AfterFunc(ctx, s.intake.Engine.StopLingering)()
	if s.ExitAtEnd {
		s.intake.Engine.StopLingering()
	}
	if <-stream.Done(); stream.Err() != nil {
		return delivery.ErrAbandoned
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
