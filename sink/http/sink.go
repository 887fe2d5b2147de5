// Package httpsink sends records to an HTTP endpoint.
//
// Create a [Sink] with [New], and give it a template plan with [Sink.Renderer].
// Render each record with the function that Renderer returns, and pass the
// results to [Sink.Send]. Send makes one attempt and classifies the outcome.
// The caller decides whether to retry.
package httpsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/client/redact"
	"github.com/firehose/firehose/internal/option"
	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/record"
)

const (
	defaultTimeout = 10 * time.Second
	// maxResponse is how many bytes are read of a response whose body is not needed. If it is
	// longer, the connection is closed and not reused.
	maxResponse = 64 << 10
	// bodyGrace is how long the sink waits for a body that does not decide the outcome.
	bodyGrace = 250 * time.Millisecond
	// maxReply is the size of the largest response that is stored in a pipeline.Reply.
	maxReply = 10_000_000
)

// StatusRange is the statuses from From to To, both included.
type StatusRange struct{ From, To int }

// StatusRanges is a set of statuses.
type StatusRanges []StatusRange

// contains reports whether the status is in one of the ranges.
func (r StatusRanges) contains(status int) bool {
	return slices.ContainsFunc(r, func(r StatusRange) bool { return r.From <= status && status <= r.To })
}

// Framing says how the bodies of a batch's records are joined into the body of
// a request.
type Framing uint8

// The framings.
const (
	// Bare sends the body of one record unchanged. It allows no larger batches.
	Bare Framing = iota
	// Array sends a JSON array, even if the batch has only one record.
	Array
	// Lines ends each record with a line feed.
	Lines
	// NoBody sends a request without a body.
	NoBody
)

// Tombstones says what the sink does with a record whose value is null.
type Tombstones string

// The ways to treat a tombstone. The zero value renders it like any record.
const (
	SkipTombstones   Tombstones = "skip"
	DeleteTombstones Tombstones = "delete"
	FailTombstones   Tombstones = "fail"
)

// Options are a sink's settings. Any of them may be left out.
type Options struct {
	// Transport sends the requests, and adds any credentials. The default is
	// http.DefaultTransport. Redirects are never followed.
	Transport http.RoundTripper
	// ReuseRequests saves CPU time, and needs a promise from each transport: once it has failed or its response
	// is closed, it no longer uses the request, unless it has asked for the Done channel of the request's context.
	ReuseRequests bool
	// Method is PUT by default, or GET if Framing is NoBody. The method of a plan replaces it.
	Method string
	// Timeout limits one whole attempt. The default is 10 seconds.
	Timeout time.Duration
	// Success holds the statuses for which Send returns no error, even if they
	// are also in Retry or Split. Nil means 200 to 299. An empty list that is not
	// nil means that no status is a success.
	Success StatusRanges
	// DeleteSuccess, if it is not nil, replaces Success for the DELETE request of a tombstone.
	DeleteSuccess StatusRanges
	// ReadResults, if set, lets the body of a successful response decide the outcome. A batch can then
	// be accepted in part, and Send's failure has a result for each record in its Items.
	ReadResults ResultReader
	// KeepResponseBytes, if it is positive, makes Send set record.Rendered.Response, with at most so many bytes of the body.
	KeepResponseBytes int
	// KeepFailures, together with KeepResponseBytes, makes Send also set it for a request that has failed.
	KeepFailures bool
	// Retry holds the statuses that Send reports as record.SinkRetryableError.
	// There are none by default. Unless 404 is one of them, it is a success for a DELETE.
	Retry StatusRanges
	// Split holds the statuses for which Send sets record.Failure.Split. There
	// are none by default.
	Split StatusRanges
	// Log holds the statuses for which the request is logged, with its
	// secrets masked. There are none by default.
	Log StatusRanges
	// Redact, if set, returns a record of a logged request as the log may show it. It returns
	// its argument if that has nothing to hide. After an error, the request is logged without its content.
	Redact func(context.Context, *record.Rendered) (*record.Rendered, error)
	// Logger is slog.Default() by default.
	Logger *slog.Logger
	// Templates is the text of the plan's templates for the URL, the query and the
	// headers. Errors and logs mask the parts of a request that could be secret,
	// such as a token in the URL's path. With this text, the sink can tell the fields
	// of a record from those parts, and shows them. Without it, it masks them too.
	Templates string
	// Secrets are masked besides those that the sink finds in a request. An example is
	// a signing secret, which the endpoint knows although it is never sent.
	Secrets []auth.Secret

	Framing Framing
	// CSVHeader starts each body with a line of the plan's column names. It needs
	// the framing Lines.
	CSVHeader bool
	// ContentType is "application/json" by default. A Content-Type header in the
	// plan replaces it.
	ContentType string
	// ForwardContentType lets a record's own Content-Type header replace
	// ContentType, if ForwardHeaders includes that header.
	ForwardContentType bool
	// Compression is "gzip", "zstd", or empty for none. A body of fewer than
	// CompressionThreshold bytes is not compressed.
	Compression          string
	CompressionThreshold int
	Tombstones           Tombstones
	// IdentityHeaders names headers, such as Idempotency-Key, that get an id of
	// the batch. The id is the same whenever the same records are sent.
	IdentityHeaders []string
	// ForwardHeaders names the record headers that are copied to the request.
	// The name "*" stands for all of them.
	ForwardHeaders []string
	// ForwardTarget takes the method, path and query from the record's
	// http_method, http_path and http_query headers.
	ForwardTarget bool
	// Endpoints, if set, returns the endpoint for a record's Tenant and Destination, or nil if
	// it has none yet. It is called for each attempt, so an endpoint may change.
	Endpoints func(tenant, destination []byte) *Endpoint
	// Names gives the names of the options for messages. It may be nil.
	Names option.Names
}

// Endpoint is one destination's own part of a request. It must not be changed once it is in use.
type Endpoint struct {
	// URL replaces the scheme and the host of the plan's URL. The plan's path and query follow its own.
	URL *url.URL
	// Header replaces other headers of the same names.
	Header http.Header
	// Transport, if set, replaces Options.Transport.
	Transport http.RoundTripper
	// Timeout, if set, replaces Options.Timeout.
	Timeout time.Duration
	// IdentityHeaders are set besides those of the Options.
	IdentityHeaders []string
	// Secret is masked besides the Secrets of the Options.
	Secret auth.Secret
}

// Sink is an HTTP sink. It is safe for concurrent use.
type Sink struct {
	options Options
	// constant is nil until Renderer has succeeded.
	constant atomic.Pointer[constantParts]
	// wrappedArray is the frame of an array, together with the JSON that the latest plan has around it.
	wrappedArray atomic.Pointer[frame]
	isBulk       atomic.Bool
	logLimit     *rate.Limiter
}

// New returns a sink. Call [Sink.Renderer] before you send anything.
func New(o Options) *Sink {
	if o.Transport == nil {
		o.Transport = http.DefaultTransport
	}
	if o.Method == "" {
		o.Method = http.MethodPut
		if o.Framing == NoBody {
			o.Method = http.MethodGet
		}
	}
	if o.Success == nil {
		o.Success = StatusRanges{{From: 200, To: 299}}
	}
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.ContentType = cmp.Or(o.ContentType, "application/json")
	return &Sink{options: o, logLimit: rate.NewLimiter(rate.Every(5*time.Second), 10)}
}

// Send sends the batch in one request. The records must have been rendered by a
// function from this sink's Renderer, and must have equal targets. An empty
// batch sends nothing. The status is 0 if there was no response, and any error
// is a *record.Failure.
func (s *Sink) Send(ctx context.Context, batch []*record.Rendered) (status int, err error) {
	constant := s.constant.Load()
	switch {
	case len(batch) == 0:
		return 0, nil
	case constant == nil:
		return 0, record.Invalid(errors.New("the sink has no plan: call Renderer, and render each record, before Send"))
	case len(batch) > 1 && s.options.Framing == Bare:
		// Only the first record would be sent, and the others would be lost.
		return 0, &record.Failure{Type: record.InvalidMessageError, Split: true,
			Err: errors.New("the framing Bare sends one record in a request: use Array or Lines for a batch")}
	}
	endpoint := &noEndpoint
	if s.options.Endpoints != nil {
		endpoint = s.options.Endpoints(batch[0].Tenant, batch[0].Destination)
		if endpoint == nil {
			return 0, &record.Failure{Type: record.SinkRetryableError, Party: record.Endpoint, Err: fmt.Errorf("%w: the destination %q has no endpoint", pipeline.ErrNotAllowed, batch[0].Destination)}
		}
	}
	attempt := s.beginAttempt(ctx, cmp.Or(endpoint.Timeout, s.options.Timeout))
	defer s.endAttempt(attempt)
	ctx = &attempt.ctx
	request, err := s.buildRequest(attempt, constant, endpoint, batch)
	if err != nil {
		return 0, record.Invalid(err)
	}
	x := exchange{batch: batch}
	if s.options.KeepResponseBytes > 0 {
		batch[0].Response, x.webhookID = nil, request.Header.Get("Webhook-Id")
		if s.options.KeepFailures {
			defer s.keepFailure(&x)
		}
	}
	response, err := cmp.Or(endpoint.Transport, s.options.Transport).RoundTrip(request)
	if err != nil {
		return 0, s.transportFailure(ctx, endpoint, err, s.secretsOf(request, endpoint))
	}
	defer response.Body.Close()
	status = response.StatusCode
	if response.Request != nil {
		request = response.Request // This one has the credentials that the transport added, which must be masked.
	}
	if reply := batch[0].Reply; reply != nil {
		return status, s.storeReply(ctx, request, endpoint, response, reply)
	}
	x.response, x.success = response, s.successFor(request.Method, batch)
	isSuccess, limit := x.success.contains(status), int64(maxResponse)
	needsBody := isSuccess && (s.hasResults(status) || s.options.KeepResponseBytes > 0)
	switch {
	case isSuccess && s.hasResults(status):
		limit = maxResultBytes
	case needsBody:
		limit = int64(s.options.KeepResponseBytes)
	case !httpclient.HasArrived(response):
		// The status alone decides the outcome, so an error in reading the body is ignored.
		attempt.ctx.cancelAfter(bodyGrace)
	}
	x.body, x.isCut, x.readErr = httpclient.ReadBody(response, limit)
	isLogged := s.options.Log.contains(status) && s.logLimit.Allow()
	if isSuccess && !isLogged && !needsBody {
		return status, nil
	}
	x.secrets = s.lazySecretsOf(request, endpoint)
	if isLogged {
		s.log(ctx, constant, endpoint, request, &x)
	}
	switch {
	case !isSuccess:
		return status, s.refusal(&x)
	case needsBody && x.readErr != nil:
		return status, s.transportFailure(ctx, endpoint, fmt.Errorf("status %d, but the body cannot be read: %w", status, x.readErr), x.secrets())
	}
	return status, s.judgeBody(&x)
}

// noEndpoint is for a sink without Options.Endpoints.
var noEndpoint Endpoint

// secretsOf collects what must be masked in the text about a request. That takes time, so it is not
// done for a success.
func (s *Sink) secretsOf(request *http.Request, endpoint *Endpoint) *redact.Request {
	secrets := redact.Of(request, redact.Configured{Templates: s.options.Templates, URL: endpoint.URL, Header: endpoint.Header})
	secrets.Add(endpoint.Secret.RevealRecent()...)
	for _, secret := range s.options.Secrets {
		secrets.Add(secret.RevealRecent()...)
	}
	return secrets
}

// lazySecretsOf returns a function that calls secretsOf at most once.
func (s *Sink) lazySecretsOf(request *http.Request, endpoint *Endpoint) func() *redact.Request {
	return sync.OnceValue(func() *redact.Request { return s.secretsOf(request, endpoint) })
}

// transportFailure classifies an attempt that got no complete response. The error is masked, because
// it quotes a response that does not parse.
func (s *Sink) transportFailure(ctx context.Context, endpoint *Endpoint, err error, secrets *redact.Request) error {
	failure := &record.Failure{Type: record.SinkRetryableError, Party: record.Endpoint, Err: redact.QuotingStrings(secrets.Error(httpclient.Cause(err)))}
	switch {
	case errors.Is(err, auth.ErrToken):
		failure.Party = record.Token
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		failure.Err, failure.Overload = fmt.Errorf("no answer within %v", cmp.Or(endpoint.Timeout, s.options.Timeout)), true
	}
	return failure
}

// statusFailure classifies a status that is not a success. The message may quote the response.
func (s *Sink) statusFailure(status int, header http.Header, message string) *record.Failure {
	failure := &record.Failure{
		Party: record.Endpoint, Status: status, Split: s.options.Split.contains(status),
		Err: redact.Quoting(errors.New(message), fmt.Sprintf("status %d", status)), RetryAfter: httpclient.RetryAfter(status, header, message),
	}
	isRateLimited := httpclient.IsRateLimited(status, failure.RetryAfter)
	failure.Overload = isRateLimited || status == http.StatusServiceUnavailable
	switch {
	case s.options.Retry.contains(status), isRateLimited && s.options.Retry.contains(http.StatusTooManyRequests):
		failure.Type = record.SinkRetryableError
	case status/100 == 4:
		failure.Type = record.Sink4xxError
	case status/100 == 5:
		failure.Type = record.Sink5xxError
	default:
		failure.Type = record.SinkUnknownError
	}
	return failure
}

// refusal returns the failure of a response whose status is not a success.
func (s *Sink) refusal(x *exchange) *record.Failure {
	status := x.response.StatusCode
	message := fmt.Sprintf("status %d", status)
	plain := message
	if location := x.response.Header.Get("Location"); location != "" && status/100 == 3 {
		message += ", a redirect to " + httpclient.RedactRendered(location, &x.secrets().Secrets) + " that is not followed"
		// A redirect often repeats the request's path, and so any fields of the record that are in it.
		if hasFields := len(parseTarget(x.batch[0].Target).url) > 0; hasFields {
			plain += ", a redirect that is not followed"
		} else {
			plain = message
		}
	}
	if excerpt := x.excerpt(); excerpt != "" {
		message += ": " + excerpt
	}
	failure := s.statusFailure(status, x.response.Header, message)
	failure.Err = redact.Quoting(failure.Err, plain)
	return failure
}

// storeReply reads the whole response into reply.
func (s *Sink) storeReply(ctx context.Context, request *http.Request, endpoint *Endpoint, response *http.Response, reply *pipeline.Reply) error {
	text, truncated, err := httpclient.ReadBody(response, maxReply)
	if err != nil {
		return s.transportFailure(ctx, endpoint, err, s.secretsOf(request, endpoint))
	}
	if truncated {
		return &record.Failure{Type: record.SinkUnknownError, Party: record.Endpoint, Err: fmt.Errorf("the response is larger than %d bytes", maxReply)}
	}
	*reply = pipeline.Reply{Status: response.StatusCode, Headers: httpclient.EndToEnd(response.Header), Body: text}
	return nil
}
