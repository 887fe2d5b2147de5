// Package httpsink sends records to an HTTP endpoint. It makes one attempt and
// classifies the outcome; retrying is its caller's job.
package httpsink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/record"
)

const (
	// maxResponse is how much of a response is read. Past it, the connection is closed instead.
	maxResponse = 64 << 10
	// maxReply is the largest response that is passed back to a caller.
	maxReply = 10_000_000
)

// StatusRange is the statuses from From to To, both included.
type StatusRange struct{ From, To int }

// StatusRanges is a set of statuses.
type StatusRanges []StatusRange

// Contains reports whether the status is in one of the ranges.
func (r StatusRanges) Contains(status int) bool {
	return slices.ContainsFunc(r, func(r StatusRange) bool { return r.From <= status && status <= r.To })
}

// Framing is how records' bodies make up a request's.
type Framing uint8

// The framings.
const (
	// Bare is one record's body as it is.
	Bare Framing = iota
	// Array is a JSON array, even of one record.
	Array
	// Lines ends each record with a line feed.
	Lines
	// NoBody sends none.
	NoBody
)

// Tombstones is what a record with a null value leads to.
type Tombstones string

// The ways to treat a tombstone. The zero value renders it like any record.
const (
	SkipTombstones   Tombstones = "skip"
	DeleteTombstones Tombstones = "delete"
	FailTombstones   Tombstones = "fail"
)

// Options are a sink's settings.
type Options struct {
	// Transport carries the credentials. Redirects are never followed.
	Transport http.RoundTripper
	Method    string
	// Timeout bounds a whole attempt.
	Timeout time.Duration
	// Success wins over Retry. A batch refused with a Split status is to be
	// halved. Requests answered with a Log status are logged.
	Success, Retry, Split, Log StatusRanges
	Logger                     *slog.Logger

	Framing Framing
	// CSVHeader starts a body with the plan's column names.
	CSVHeader   bool
	ContentType string
	// ForwardContentType lets a record's forwarded Content-Type replace the one above.
	ForwardContentType bool
	// Compression is "gzip", "zstd" or empty. Bodies below the threshold go plain.
	Compression          string
	CompressionThreshold int
	Tombstones           Tombstones
	// IdentityHeaders get a value that is the same whenever the same records are sent.
	IdentityHeaders []string
	// ForwardHeaders names the record headers to send, or is "*".
	ForwardHeaders []string
	// ForwardTarget takes the method, path and query from the record's
	// http_method, http_path and http_query headers.
	ForwardTarget bool
}

// Sink is an HTTP sink. It is safe in parallel.
type Sink struct {
	options  Options
	constant atomic.Pointer[constantParts]
	logLimit *rate.Limiter
}

// New returns a sink. It sends what the functions from its Renderer have rendered.
func New(options Options) *Sink {
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	return &Sink{options: options, logLimit: rate.NewLimiter(rate.Every(5*time.Second), 10)}
}

// Send sends the batch, whose records have one target, in one request. Its
// error is a *record.Failure.
func (s *Sink) Send(ctx context.Context, batch []*record.Rendered) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	request, body, err := s.request(ctx, batch)
	if err != nil {
		return 0, record.Invalid(err)
	}
	defer body.release()
	response, err := s.options.Transport.RoundTrip(request)
	if err != nil {
		return 0, s.unanswered(ctx, err)
	}
	defer response.Body.Close()
	status = response.StatusCode
	if reply := batch[0].Reply; reply != nil {
		return status, s.passBack(ctx, response, reply)
	}
	// The status decides, even if the rest of the response does not arrive.
	text, _, _ := httpclient.ReadBody(response, maxResponse)
	if response.Request != nil {
		request = response.Request // as it was sent, with its credentials
	}
	if s.options.Log.Contains(status) && s.logLimit.Allow() {
		s.log(request, batch, status, text)
	}
	if s.options.Success.Contains(status) {
		return status, nil
	}
	return status, s.refused(request, response, text)
}

func (s *Sink) unanswered(ctx context.Context, err error) error {
	failure := &record.Failure{Type: record.SinkRetryableError, Party: record.Endpoint, Err: httpclient.Cause(err)}
	switch {
	case errors.Is(err, auth.ErrToken):
		failure.Party = record.Token
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		failure.Err = fmt.Errorf("no answer within %v", s.options.Timeout)
	}
	return failure
}

func (s *Sink) refused(request *http.Request, response *http.Response, text []byte) error {
	status := response.StatusCode
	failure := &record.Failure{Party: record.Endpoint, Status: status, Split: s.options.Split.Contains(status)}
	message := fmt.Sprintf("status %d", status)
	switch {
	case s.options.Retry.Contains(status):
		failure.Type = record.SinkRetryableError
	case status/100 == 4:
		failure.Type = record.Sink4xxError
	case status/100 == 5:
		failure.Type = record.Sink5xxError
	default:
		failure.Type = record.SinkUnknownError
	}
	if location := response.Header.Get("Location"); location != "" && status/100 == 3 {
		message += ", a redirect to " + httpclient.Redact(location) + " that is not followed"
	}
	if len(text) > 0 {
		message += ": " + httpclient.Excerpt(request, text)
	}
	failure.Err, failure.RetryAfter = errors.New(message), httpclient.RetryAfter(response.Header, time.Now())
	return failure
}

func (s *Sink) passBack(ctx context.Context, response *http.Response, reply *record.Reply) error {
	text, truncated, err := httpclient.ReadBody(response, maxReply)
	if err != nil {
		return s.unanswered(ctx, err)
	}
	if truncated {
		return &record.Failure{Type: record.SinkUnknownError, Party: record.Endpoint, Err: fmt.Errorf("the response is larger than %d bytes", maxReply)}
	}
	*reply = record.Reply{Status: response.StatusCode, Headers: httpclient.EndToEnd(response.Header), Body: text}
	return nil
}

func (s *Sink) log(request *http.Request, batch []*record.Rendered, status int, response []byte) {
	const maxLogged = 4096
	body := s.frame(nil, batch)
	first := batch[0]
	s.options.Logger.Info("request", "status", status, "method", request.Method, "url", httpclient.Redact(request.URL.String()),
		"headers", httpclient.MaskHeaders(request.Header), "body", string(body[:min(len(body), maxLogged)]), "response", httpclient.Excerpt(request, response),
		"records", len(batch), "topic", first.Topic, "partition", first.Partition, "offset", first.Offset)
}
