package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/source/intake"
)

// Settings are one route's settings. docs/http-in.md describes them, as SOURCE_HTTP_*.
type Settings struct {
	// Paths is empty for any path, and Methods holds "*" for any method.
	Paths, Methods []string

	// AuthHeader must hold AuthToken. If it is empty, the token is a bearer token.
	AuthHeader string
	AuthToken  auth.Secret
	Username   string
	Password   auth.Secret

	MaxBodyBytes int
	// MaxConcurrent requests are handled at once, and MaxWaiting more may wait.
	MaxConcurrent, MaxWaiting int

	// Reply is ack, accept, echo or sink.
	Reply         string
	SuccessStatus int
	AckTimeout    time.Duration
	// EmptyBody is skip or reject.
	EmptyBody       string
	Format, Framing string
}

// Route is one set of paths, with its own engine.
type Route struct {
	// Name is empty for a worker without routes.
	Name     string
	Settings Settings
	Intake   *intake.Intake
	// Forwarded names the headers that the sink sends on.
	Forwarded []string
}

// A route's memory is bounded in three steps: so many requests are served at
// once, their large bodies share so many bytes, and so many of them at once may
// grow by being decompressed or cut into rows.
const (
	maxBodiesBytes = 16 << 20
	maxExpanding   = 2
)

type route struct {
	Route
	server   *Server
	withheld map[string]bool
	// hasRows says that a body may hold many records.
	hasRows bool

	turns             chan struct{}
	waiting           atomic.Int64
	bodies, expanding *semaphore.Weighted
}

func newRoute(server *Server, settings Route) *route {
	in := settings.Settings
	return &route{
		Route: settings, server: server, withheld: withheld(settings),
		hasRows:   in.Framing != "none" || slices.Contains([]string{"csv", "avro", "parquet"}, in.Format),
		turns:     make(chan struct{}, in.MaxConcurrent),
		bodies:    semaphore.NewWeighted(max(maxBodiesBytes, int64(in.MaxBodyBytes)+1)),
		expanding: semaphore.NewWeighted(maxExpanding),
	}
}

func (rt *route) serve(w http.ResponseWriter, r *http.Request) answer {
	if !admits(&rt.Settings, r) {
		challenge(&rt.Settings, w.Header())
		return refusal(http.StatusUnauthorized, "the credentials are missing or wrong")
	}
	if r.ContentLength > int64(rt.Settings.MaxBodyBytes) {
		return rt.tooLarge("the body")
	}
	ctx := &lazyDeadline{parent: r.Context(), deadline: time.Now().Add(rt.Settings.AckTimeout)}
	defer ctx.release()
	if outcome := rt.awaitTurn(ctx, w, r); outcome.refused() {
		return outcome
	}
	x := exchange{route: rt, scratch: scratches.Get().(*scratch)}
	outcome := x.run(ctx, w, r)
	if outcome.body == nil {
		x.end()
	} else {
		// A caller that is slow to take a reply keeps its turn.
		outcome.release = x.end
	}
	return outcome
}

func (rt *route) awaitTurn(ctx context.Context, w http.ResponseWriter, r *http.Request) answer {
	if rt.server.stopping.Err() != nil {
		return answerStopping
	}
	select {
	case rt.turns <- struct{}{}:
		return answer{}
	default:
	}
	defer rt.waiting.Add(-1)
	if rt.waiting.Add(1) > int64(rt.Settings.MaxWaiting) {
		return refusal(http.StatusTooManyRequests, "too many requests at once (SOURCE_HTTP_MAX_CONCURRENT_REQUESTS, SOURCE_HTTP_BUFFER_SIZE)")
	}
	defer rt.stopClientClock(w, r)()
	select {
	case rt.turns <- struct{}{}:
		return answer{}
	case <-rt.server.stopping.Done():
		return answerStopping
	case <-ctx.Done():
		return rt.interrupted(ctx)
	}
}

// stopClientClock is for a wait that is not the client's fault. Only before the end
// of a body may it be used: a deadline after that would cancel the request.
func (rt *route) stopClientClock(w http.ResponseWriter, r *http.Request) (restart func()) {
	if r.Body == http.NoBody {
		return func() {}
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{})
	return func() { _ = control.SetReadDeadline(time.Now().Add(rt.server.options.ClientTimeout)) }
}

var answerStopping = refusal(http.StatusServiceUnavailable, "the worker is stopping; send the request again")

// interrupted answers a request whose context is done.
func (rt *route) interrupted(ctx context.Context) answer {
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errStopping):
		return answerStopping
	case errors.Is(cause, context.DeadlineExceeded):
		return refusal(http.StatusServiceUnavailable,
			fmt.Sprintf("not delivered within %v (SOURCE_HTTP_ACK_TIMEOUT_MS); send the request again", rt.Settings.AckTimeout))
	}
	return refusal(http.StatusServiceUnavailable, "the caller hung up, so its records were withdrawn")
}

// awaitAccepted waits for the records whose callers have had their answer already.
func (rt *route) awaitAccepted(ctx context.Context) {
	for rt.Settings.Reply == "accept" && rt.Intake.Engine.Snapshot().Counts.InFlight > 0 {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return
		}
	}
}
