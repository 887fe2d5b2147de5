package httpclient

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	// inlineBytes is the largest body that can certainly be written to a socket without blocking.
	inlineBytes = 8 << 10
	// skipCheckWithin is how long after a response a connection is reused without asking the
	// kernel whether it is still open and idle.
	skipCheckWithin = time.Millisecond
	// writeGrace is how long a request's write may continue after a refusal has arrived. After
	// that, the connection is closed.
	writeGrace = 50 * time.Millisecond
)

// An http1Conn sends HTTP/1.1 requests, with or without TLS, on its caller's goroutine. net/http's
// transport passes each request through two more goroutines, which costs more than all other work
// for a record.
type http1Conn struct {
	pool   *pool
	origin origin
	socket *socket
	// stream is the socket, or TLS on top of it.
	stream    net.Conn
	reader    *bufio.Reader
	idleSince time.Time

	// written receives the result of a write in the background. It is nil if no such write is pending.
	written chan error
}

// errNoResponse marks a connection that ended before the first byte of a response.
type errNoResponse struct{ error }

func (e errNoResponse) Unwrap() error { return e.error }

// exchange sends the request and reads the head of its response. It closes the request's body.
func (c *http1Conn) exchange(req *http.Request) (*http.Response, error) {
	c.socket.watch(req.Context())
	response, frame, err := c.sendAndReceive(req)
	if err != nil {
		c.release(false)
		return nil, cmp.Or(req.Context().Err(), err)
	}
	reusable := !response.Close && !httpguts.HeaderValuesContainsToken(req.Header["Connection"], "close")
	if frame.isEmpty() {
		response.Body = http.NoBody
		c.release(reusable)
	} else {
		response.Body = newResponseBody(c, frame, reusable)
	}
	return response, nil
}

func (c *http1Conn) sendAndReceive(req *http.Request) (*http.Response, framing, error) {
	c.written = nil
	if req.ContentLength <= inlineBytes {
		if err := c.write(req); err != nil {
			return nil, framing{}, errNoResponse{err}
		}
	} else {
		// A server may answer, and stop reading, before it has all of the body.
		written := make(chan error, 1)
		c.written = written
		go func() { written <- c.write(req) }()
	}
	first, err := c.reader.Peek(1)
	if err != nil {
		return nil, framing{}, errNoResponse{describeEOF(err)}
	}
	// HTTP/2's first frame starts with a zero byte, and it has no line end to wait for.
	if first[0] == 0 {
		return nil, framing{}, errNeedsHTTP2
	}
	response, frame, err := readHead(c.reader, req)
	if err == nil && c.written != nil && response.StatusCode/100 == 2 {
		// A server may also acknowledge first and read afterwards. Its records count as delivered, so it must get them.
		select {
		case writeErr := <-c.written:
			c.written, response.Close = nil, response.Close || writeErr != nil
		case <-req.Context().Done():
		}
	}
	return response, frame, err
}

func describeEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return errHungUp
	}
	return err
}

// release ends the request, so that no goroutine uses it any longer. It returns the connection to the pool
// if it can be reused, and otherwise closes it.
func (c *http1Conn) release(reusable bool) {
	if reusable && c.written != nil {
		select {
		case err := <-c.written:
			c.written, reusable = nil, err == nil
		case <-time.After(writeGrace):
			reusable = false
		}
	}
	if reusable {
		c.pool.putIdle(c)
		return
	}
	c.close()
	if c.written != nil {
		<-c.written // a write fails at once on a closed socket
	}
}

// isQuiet reports whether the connection is open, with nothing to read. Data that came without
// a request would be taken for the next response.
func (c *http1Conn) isQuiet(now time.Time) bool {
	c.socket.mode = readAvailable
	if now.Sub(c.idleSince) < skipCheckWithin {
		c.socket.mode = readNothing
	}
	_, err := c.reader.Peek(1)
	c.socket.mode = readAndWait
	return errors.Is(err, errWouldWait)
}

// close does not send TLS's closing alert, because that write can block.
func (c *http1Conn) close() { _ = c.socket.Close() }
