// Package poll fetches a URL at an interval, follows its pages, and turns each new response into records.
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
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/internal/option"
	"github.com/firehose/firehose/internal/source/intake"
	"github.com/firehose/firehose/internal/source/state"
	"github.com/firehose/firehose/record"
)

// Options are a source's settings.
type Options struct {
	URL, Method, Body string
	Headers           http.Header
	Paging            Paging
	// State is nil if the position is kept only in memory.
	State state.Store
	// Interval is the wait between polls, and Timeout limits one request.
	Interval, Timeout time.Duration
	// Conditional sends the ETag and Last-Modified of the last settled response.
	Conditional bool
	// OnError is retry, drop, dlq or fail.
	OnError string
	// Transport adds the credentials. Redirects are never followed.
	Transport http.RoundTripper
	MaxBytes  int
	// Backoff, MaxRetries and FailAfterRetries apply when OnError is retry.
	Backoff          policy.Backoff
	MaxRetries       int
	FailAfterRetries bool
	// ExitAtEnd ends the run after the last page.
	ExitAtEnd bool
	Log       *slog.Logger
	Health    *health.Tracker
	// Names gives the names of the options for messages. It may be nil.
	Names option.Names
}

// Source polls one URL.
type Source struct {
	Options
	intake *intake.Intake
	// parameters are those in the URL's query that hold no cursor.
	parameters map[string]string
	// segments are those of the URL's path.
	segments []string
	position position
	// previous is the page that has led to position. It is nil if this run has not read that page.
	previous *position
	keeper   state.Keeper[position]
	pacer    pacer
	scroll   scroll
	// warned is the last warning about the pages. A feed that is often idle would otherwise repeat it.
	warned string
}

// New returns a source.
func New(options Options) *Source {
	s := &Source{Options: options, parameters: parametersOf(options.URL), segments: segmentsOf(options.URL)}
	origin := state.Origin{Name: s.address(), Identity: []string{"poll", s.Method, s.withoutCredentials(), s.Body}}
	s.position, s.keeper = s.firstPosition(), state.Keeper[position]{Store: s.State, Origin: origin, Validate: s.validate, Log: s.Log, Health: s.Health, Names: s.Names}
	return s
}

func (s *Source) address() string { return httpclient.Redact(s.URL) }

// CheckState tests the store, which must be set, and the state in it.
func (s *Source) CheckState(ctx context.Context) (string, error) { return s.keeper.Check(ctx) }

// FirstRequest returns the URL and the headers of the first page. Its error is about the initial cursor.
func (s *Source) FirstRequest() (url string, headers http.Header, err error) {
	f, err := s.fill(s.firstPosition().Cursor)
	return f.url, f.headers, err
}

// pause is what comes between a page and the next request.
type pause struct {
	// endsPoll reports whether the interval must pass first, and hasMore whether an unread page is known even so.
	endsPoll, hasMore bool
	retryAfter        time.Duration
}

// Run polls until ctx is done. If it has received a response by then, it waits until that response's
// records are settled, and stores the position after them.
func (s *Source) Run(ctx context.Context, in *intake.Intake) error {
	s.intake = in
	var stored position
	switch isFound, err := s.keeper.Load(ctx, &stored); {
	case err != nil && ctx.Err() == nil:
		return err
	case isFound:
		s.position, s.scroll.mayHaveLostAnswer = stored, true // the last run may have ended during a request
	}
	s.Log.Info("polling", "url", s.address(), "interval", s.Interval.String())
	for ctx.Err() == nil {
		next, err := s.pollWithRetries(ctx)
		if errors.Is(err, delivery.ErrAbandoned) {
			return nil // the code that stopped the engine reports the reason
		}
		if err != nil || next.endsPoll && !next.hasMore && s.ExitAtEnd {
			return err
		}
		if next.endsPoll {
			sleep(ctx, max(s.Interval, next.retryAfter))
		} else if next.retryAfter > 0 {
			sleep(ctx, next.retryAfter)
		}
	}
	return nil
}

func (s *Source) stopped(cause error, remedy string) error {
	return fmt.Errorf("stopped polling %s: %w; to get past it, %s", s.address(), cause, remedy)
}

// pollWithRetries asks for one page, and applies OnError if that fails. A failure never moves the position.
func (s *Source) pollWithRetries(ctx context.Context) (pause, error) {
	for tries := 1; ctx.Err() == nil; tries++ {
		response, failure := s.fetch(ctx, s.position)
		if failure != nil && ctx.Err() != nil {
			break
		}
		if wait := response.retryAfter; wait >= time.Minute {
			s.Log.Info("the API asks for a pause before the next request", "url", s.address(), "wait", wait.Round(time.Second).String())
		}
		s.scroll.noteAnswer(response, failure != nil)
		if s.hasScrollExpired(response) {
			return s.startNewScroll(ctx, response)
		}
		if response.status == http.StatusNotFound && s.isPastLastPage(ctx) {
			return s.endBeforeMissingPage(ctx, response)
		}
		if failure == nil {
			next, err := s.take(ctx, response)
			unreadable, isUnreadable := errors.AsType[unreadableError](err)
			if !isUnreadable {
				return next, err
			}
			s.scroll.noteAnswer(response, true)
			failure = &record.Failure{Type: record.DeserializationError, Err: s.secretsOf(response.request).Error(unreadable.error)}
		}
		s.Health.Failed(record.Source, fmt.Errorf("%s: %w", s.address(), failure.Err))
		policy, gaveUp := s.OnError, pause{endsPoll: true, retryAfter: response.retryAfter}
		if httpclient.IsRateLimited(response.status, response.retryAfter) && s.Paging.turnsPages() {
			policy = "retry" // turning pages without a wait is what has caused this
		}
		switch noRetriesLeft := tries > s.MaxRetries; {
		case policy == "fail" && s.Paging.turnsPages():
			return gaveUp, s.stopped(failure.Err, "remove the cause, or set "+s.Names.Of("poll.OnError")+" to retry, which keeps asking for this page")
		case policy == "fail":
			return gaveUp, s.stopped(failure.Err, "set "+s.Names.Of("poll.OnError")+" to retry, drop or dlq")
		case policy != "retry" && s.ExitAtEnd && s.Paging.turnsPages():
			return gaveUp, s.stopped(failure.Err, "set "+s.Names.Of("poll.OnError")+" to retry, because the later pages cannot be reached without this one")
		case policy == "dlq":
			return gaveUp, s.deadLetter(response.body, failure)
		case policy == "drop":
			return gaveUp, nil
		case noRetriesLeft && (s.FailAfterRetries || s.ExitAtEnd):
			return gaveUp, s.stopped(failure.Err, "remove the cause, or raise "+s.Names.Of("poll.MaxRetries"))
		case noRetriesLeft:
			return gaveUp, nil
		}
		sleep(ctx, max(s.Backoff.Wait(tries), gaveUp.retryAfter))
	}
	return pause{}, nil
}

// unreadableError says that a response could not be read, and that none of its records was passed on.
type unreadableError struct{ error }

// take delivers a response's records, and then moves the position past them.
func (s *Source) take(ctx context.Context, r response) (pause, error) {
	p, err := s.readPage(r)
	if err != nil {
		return pause{}, unreadableError{err}
	}
	from, rows := s.position, s.unsettled(r.body, p.rows)
	to, isLast, linkErr := s.after(r, p, len(rows) > 0 && len(rows) == len(p.rows))
	batch := intake.Batch{Intake: s.intake, Rows: rows}
	err = batch.Check(ctx)
	switch bad, _ := errors.AsType[*intake.BadRecord](err); {
	case bad != nil && bad.Remedy != "":
		return pause{}, bad
	case err != nil && ctx.Err() != nil:
		return pause{}, nil
	case err != nil:
		return pause{}, unreadableError{err}
	case linkErr == nil:
		s.Health.Recovered(record.Source, 0)
	}
	stream := batch.Open(delivery.StreamOptions{})
	// A stop does not interrupt this, because the server may never return the same response again.
	if err := batch.Put(context.WithoutCancel(ctx), stream); err != nil {
		return pause{}, err
	}
	if err := s.await(ctx, stream); err != nil {
		return pause{}, err
	}
	// The page is delivered even after a gap, because an API that hands out a queue never gives it again.
	if s.mayHaveGap(to, len(rows) < len(p.rows)) {
		return s.startNewScroll(ctx, r)
	}
	s.position = to
	s.noteMove(from, to, p, isLast)
	if linkErr != nil {
		s.Health.Failed(record.Source, fmt.Errorf("%s: %w", s.address(), linkErr))
	}
	if err := s.keeper.Save(ctx, to); err != nil {
		return pause{}, err
	}
	if linkErr != nil && (s.ExitAtEnd || s.OnError == "fail") {
		return pause{}, s.stopped(linkErr, "use the scheme, host and port of the API's own links in "+s.Names.Of("poll.URL"))
	}
	next := pause{endsPoll: true, retryAfter: r.retryAfter}
	if isLast && s.Paging.Restarts {
		s.pacer = pacer{}
	} else if !isLast {
		s.previous = new(from.settled(p))
		s.pacer.notePage(len(rows), s.previous.Digest)
		return s.pauseBetween(from, to, next.retryAfter)
	}
	return next, nil
}

// pauseBetween slows down pages that seem to lead nowhere. They are still followed, but only one in each interval.
func (s *Source) pauseBetween(from, to position, retryAfter time.Duration) (pause, error) {
	const remedy = "if that is how this API ends a list, make the jq program give null as the next page of an empty one"
	switch isCircle := from.request() != to.request() && s.pacer.turn(from.request(), to.request()); {
	case isCircle:
		s.warnOnce("the pages go in a circle: the next one has been fetched before, so this poll ends here")
		return pause{endsPoll: true, retryAfter: retryAfter}, nil
	case s.ExitAtEnd && s.pacer.idlePages >= maxIdlePagesToEnd:
		return pause{}, fmt.Errorf("stopped polling %s before its last page: %d pages in a row have had no new records; %s. Otherwise unset %s", s.address(), s.pacer.idlePages, remedy, s.Names.Of("poll.ExitAtEnd"))
	case s.pacer.isIdle():
		s.warnOnce("several pages in a row have had no new records, so the worker now waits for the interval before each page; " + remedy)
		return pause{endsPoll: true, hasMore: true, retryAfter: retryAfter}, nil
	}
	return pause{retryAfter: retryAfter}, nil
}

func (s *Source) warnOnce(warning string) {
	if warning != s.warned {
		s.Log.Warn(warning, "url", s.address())
	}
	s.warned = warning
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
	if s.ExitAtEnd || s.Paging.turnsPages() { // the next page waits for this one, so it cannot fill a batch
		s.intake.Engine.StopLingering()
	}
	<-stream.Done()
	if stream.Err() != nil {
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
