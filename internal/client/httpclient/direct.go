package httpclient

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Resendable is the name of a header that marks a request as safe to repeat on a new connection, if
// the server had closed the idle one. Set it without values, so that it is not sent.
const Resendable = "X-Idempotency-Key"

const (
	// inlineBytes is the largest body that can certainly be written to a socket without blocking.
	inlineBytes = 8 << 10
	// skipCheckWithin is how long after a response a connection is reused without checking that it is
	// still open and idle.
	skipCheckWithin = time.Millisecond
	// writeGrace is how long a request's write may continue after its response has arrived. After
	// that, the connection is closed.
	writeGrace       = 50 * time.Millisecond
	maxInformational = 5
)

// A directConn sends plain HTTP/1.1 requests on its caller's goroutine. net/http's transport passes
// each request through two more goroutines, which costs more than all other work for a record.
// net/http still writes the requests and parses the responses.
type directConn struct {
	net.Conn
	pool *pool
	host string
	// limit limits how many bytes reader reads for a response's headers.
	limit     io.LimitedReader
	reader    *bufio.Reader
	interrupt func()
	idleSince time.Time

	// These fields belong to the request in flight. written receives the result of a write in the
	// background, and is nil if the request was written inline.
	stopWatching func() bool
	written      chan error
}

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// canSendDirect reports whether a directConn can send the request. Unusual requests are left to
// net/http's transport, which validates them and reports the errors.
func (p *pool) canSendDirect(req *http.Request) bool {
	_, isResendable := req.Header[Resendable]
	if !canPeek || !isResendable || req.URL.Scheme != "http" || req.URL.Host == "" || req.Body != nil && req.GetBody == nil {
		return false
	}
	if proxy, err := p.proxy(req.URL); proxy != nil || err != nil {
		return false
	}
	for _, values := range req.Header {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
		}
	}
	return true
}

func (p *pool) roundTripDirect(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	if c := p.takeIdle(req.URL.Host); c != nil {
		response, err := c.exchange(req)
		// Read c only after an error. After a success, another sender may already be using the connection.
		switch isStale := err != nil && c.limit.N == maxResponseHeaderBytes; {
		case err == nil && response.StatusCode == http.StatusRequestTimeout && response.Close:
			_ = response.Body.Close() // some servers send a 408 when they close an idle connection
		case !isStale || ctx.Err() != nil:
			return response, err
		}
		if req.Body != nil {
			again := *req
			if again.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
			req = &again
		}
	}
	conn, err := p.dial(ctx, "tcp", net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), "80")))
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	c := &directConn{Conn: conn, pool: p, host: req.URL.Host, limit: io.LimitedReader{R: conn}, interrupt: func() { _ = conn.Close() }}
	c.reader = bufio.NewReader(&c.limit)
	return c.exchange(req)
}

func (c *directConn) exchange(req *http.Request) (response *http.Response, err error) {
	c.stopWatching, c.written = context.AfterFunc(req.Context(), c.interrupt), nil
	c.limit.N = maxResponseHeaderBytes
	if req.ContentLength <= inlineBytes {
		err = c.write(req)
	} else {
		// A server may answer, and stop reading, before it has all of the body.
		written := make(chan error, 1)
		c.written = written
		go func() { written <- c.write(req) }()
	}
	if err == nil {
		response, err = c.readResponse(req)
	}
	if err != nil {
		c.release(false)
		return nil, cmp.Or(req.Context().Err(), err)
	}
	c.limit.N = math.MaxInt64
	if reusable := !response.Close && !asksToClose(req); response.Body == http.NoBody {
		c.release(reusable)
	} else {
		response.Body = &directBody{conn: c, body: response.Body, request: req, reusable: reusable}
	}
	return response, nil
}

func asksToClose(req *http.Request) bool {
	return req.Close || httpguts.HeaderValuesContainsToken(req.Header["Connection"], "close")
}

func (c *directConn) write(req *http.Request) error {
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	w.Reset(c.Conn)
	if err := req.Write(w); err != nil {
		return err
	}
	return w.Flush()
}

func (c *directConn) readResponse(req *http.Request) (*http.Response, error) {
	for range maxInformational + 1 {
		response, err := http.ReadResponse(c.reader, req)
		switch {
		case err != nil && c.limit.N == 0:
			return nil, fmt.Errorf("the response's headers are over %d bytes", maxResponseHeaderBytes)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, fmt.Errorf("the server hung up: %w", err)
		case err != nil || response.StatusCode >= http.StatusOK:
			return response, err
		}
	}
	return nil, errors.New("the server sends only informational responses")
}

// release ends the request. It returns the connection to the pool if it can be reused, and otherwise closes it.
func (c *directConn) release(reusable bool) {
	if reusable && c.written != nil {
		select {
		case err := <-c.written:
			reusable = err == nil
		case <-time.After(writeGrace):
			reusable = false
		}
	}
	if c.stopWatching() && reusable && c.reader.Buffered() == 0 {
		c.pool.putIdle(c)
	} else {
		_ = c.Close()
	}
}

// directBody is a response body that releases its connection when it is fully read or closed. It is
// not safe for concurrent use.
type directBody struct {
	conn     *directConn
	body     io.Reader
	request  *http.Request
	reusable bool
	err      error
}

func (b *directBody) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	if n, b.err = b.body.Read(p); errors.Is(b.err, io.EOF) {
		b.conn.release(b.reusable)
	} else if b.err != nil {
		b.conn.release(false)
		b.err = cmp.Or(b.request.Context().Err(), b.err)
	}
	return n, b.err
}

func (b *directBody) Close() error {
	if b.err == nil {
		b.err = http.ErrBodyReadAfterClose
		b.conn.release(false)
	}
	return nil
}
