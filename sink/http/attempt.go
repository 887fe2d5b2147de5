package httpsink

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// An attempt is the memory of one request. Allocating and collecting it each time
// would take a tenth of the CPU time of a request with one record.
type attempt struct {
	ctx     attemptContext
	request http.Request
	urls    urlParser
	body    body
}

var attempts = sync.Pool{New: func() any { return new(attempt) }}

// beginAttempt returns an attempt that must be passed to endAttempt, after its response has been closed.
func (s *Sink) beginAttempt(ctx context.Context, timeout time.Duration) (a *attempt) {
	if s.options.ReuseRequests {
		a = attempts.Get().(*attempt)
	} else {
		a = new(attempt)
	}
	a.ctx.begin(ctx, timeout)
	return a
}

func (s *Sink) endAttempt(a *attempt) {
	a.body.release()
	// A transport that gives a request to another goroutine, as net/http's does, always watches the request's context.
	if wasWatched := a.ctx.end(); s.options.ReuseRequests && !wasWatched && cap(a.body.data) <= 2*maxCopiedSize {
		attempts.Put(a)
	}
}
