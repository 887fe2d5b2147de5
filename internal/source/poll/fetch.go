package poll

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/client/redact"
	"github.com/firehose/firehose/record"
)

type response struct {
	// request is the request as it was sent, with its credentials.
	request *http.Request
	status  int
	header  http.Header
	body    []byte
	// retryAfter is how long the API wants no further request. Every response can have it, because some
	// APIs report a rate limit in the body of a 200, and a successful request can use up the quota.
	retryAfter time.Duration
	// followsLostAnswer reports whether the transport has sent the request more than once.
	followsLostAnswer bool
}

// fetch polls once. After a failure, the response contains whatever was received.
func (s *Source) fetch(ctx context.Context, at position) (r response, _ *record.Failure) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	var unanswered atomic.Int32
	request, err := s.request(countingUnanswered(ctx, &unanswered), at)
	if err != nil {
		return r, s.transportFailure(ctx, err)
	}
	answer, err := s.Transport.RoundTrip(request)
	if err != nil {
		return r, s.transportFailure(ctx, s.secretsOf(request).Error(httpclient.Cause(err)))
	}
	defer answer.Body.Close()
	if answer.Request != nil {
		request = answer.Request
	}
	text, truncated, err := httpclient.ReadBody(answer, int64(s.MaxBytes))
	r = response{request: request, status: answer.StatusCode, header: answer.Header, body: text, followsLostAnswer: unanswered.Load() > 0}
	r.retryAfter = httpclient.RetryAfter(r.status, r.header, "")
	switch {
	case r.status/100 != 2 && r.status != http.StatusNotModified:
		excerpt := s.secretsOf(request).Excerpt(text, truncated || err != nil)
		r.body = []byte(excerpt) // the excerpt masks credentials that the server repeats, so a dead letter cannot contain them
		r.retryAfter = httpclient.RetryAfter(r.status, r.header, excerpt)
		return r, statusFailure(r, excerpt)
	case err != nil:
		return r, s.transportFailure(ctx, s.secretsOf(request).Error(err))
	case truncated:
		r.body = nil
		return r, &record.Failure{Type: record.DeserializationError, Err: fmt.Errorf("the response is over %d bytes (%s)", s.MaxBytes, s.Names.Of("poll.MaxBytes"))}
	}
	return r, nil
}

func (s *Source) secretsOf(request *http.Request) *redact.Request {
	secrets := redact.Of(request, redact.Configured{})
	secrets.AddBody(s.Body)
	return secrets
}

// request builds the request for a position.
func (s *Source) request(ctx context.Context, at position) (*http.Request, error) {
	f, err := s.fill(at.Cursor)
	if err == nil && at.Link != "" {
		f.url, err = s.linkURL(f.url, at.Link)
	}
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, s.Method, f.url, strings.NewReader(f.body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, f.headers)
	setDefault := func(name, value string) {
		if value != "" && request.Header[name] == nil {
			request.Header.Set(name, value)
		}
	}
	setDefault("User-Agent", "firehose")
	setDefault("Accept-Encoding", "gzip")
	if json.Valid([]byte(f.body)) {
		setDefault("Content-Type", "application/json")
	}
	if s.Conditional {
		setDefault("If-None-Match", at.ETag)
		setDefault("If-Modified-Since", at.LastModified)
	}
	if user := request.URL.User; user != nil && request.Header["Authorization"] == nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	request.Host = request.Header.Get("Host")
	return request, nil
}

func (s *Source) transportFailure(ctx context.Context, err error) *record.Failure {
	err = httpclient.Cause(err)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %v (%s)", s.Timeout, s.Names.Of("poll.Timeout"))
	}
	return &record.Failure{Type: record.SinkRetryableError, Party: record.Source, Err: redact.QuotingStrings(err)}
}

func statusFailure(r response, excerpt string) *record.Failure {
	failure := &record.Failure{Type: record.SinkUnknownError, Party: record.Source, Status: r.status}
	message := fmt.Sprintf("status %d", r.status)
	switch r.status / 100 {
	case 3:
		message += ", a redirect to " + httpclient.Redact(r.header.Get("Location")) + " that is not followed"
	case 4:
		failure.Type = record.Sink4xxError
	case 5:
		failure.Type = record.Sink5xxError
	}
	failure.Err = errors.New(message)
	if excerpt != "" {
		failure.Err = redact.Quoting(errors.New(message+": "+excerpt), message)
	}
	return failure
}
