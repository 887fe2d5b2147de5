package rig

import (
	"cmp"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// Request is one request that an endpoint has read.
type Request struct {
	// Number counts the endpoint's requests, from 1.
	Number int
	At     time.Time
	// Connection is the client's address, which tells connections apart.
	Connection string
	Method     string
	// Target is the path and the query, as sent.
	Target string
	Host   string
	Header http.Header
	Body   []byte
	// Gone is closed when the client hangs up. An answer that blocks must watch it.
	Gone <-chan struct{}
	// Status is that of the reply, in what Requests returns.
	Status int
}

// Accepted reports whether the reply was a 2xx.
func (r *Request) Accepted() bool { return r.Status/100 == 2 }

// Hold blocks until release is closed, and then accepts the request. If the
// client hangs up first, as it must for a nil channel, nothing is accepted.
func (r *Request) Hold(release <-chan struct{}) Reply {
	select {
	case <-release:
		return OK
	case <-r.Gone:
		return Reset
	}
}

// Reply is an answer. A status of 0 resets the connection.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// The usual replies.
var (
	OK          = Reply{Status: http.StatusOK}
	Unavailable = Reply{Status: http.StatusServiceUnavailable}
	Reset       = Reply{}
)

// Endpoint is an HTTP server that records requests. It accepts them until Answer is called.
type Endpoint struct {
	URL string

	mu       sync.Mutex
	answer   func(*Request) Reply
	accepted func(*Request)
	answered []*Request
	forget   bool
	received int
	idle     map[net.Conn]bool
}

// NewEndpoint listens until t's cleanup.
func NewEndpoint(t T) *Endpoint {
	e := &Endpoint{answer: func(*Request) Reply { return OK }, idle: map[net.Conn]bool{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(e.serve))
	server.Config.ConnState = e.noteState
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	e.URL = server.URL
	return e
}

// Answer sets the function that replies. It is called in parallel, and may block.
func (e *Endpoint) Answer(answer func(*Request) Reply) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.answer = answer
}

// Forget stops requests from being kept, for long runs. A ledger still sees them.
func (e *Endpoint) Forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.forget = true
}

// Received counts requests, including those that have no reply yet.
func (e *Endpoint) Received() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.received
}

// Requests returns those that have a reply, in their order of arrival.
func (e *Endpoint) Requests() []*Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.SortedFunc(slices.Values(e.answered), func(a, b *Request) int { return cmp.Compare(a.Number, b.Number) })
}

// Accepted returns the requests that got a 2xx.
func (e *Endpoint) Accepted() []*Request {
	return slices.DeleteFunc(e.Requests(), func(r *Request) bool { return !r.Accepted() })
}

// Count returns how many requests got the status.
func (e *Endpoint) Count(status int) int {
	return len(slices.DeleteFunc(e.Requests(), func(r *Request) bool { return r.Status != status }))
}

// CloseIdle closes the connections that are between requests, and counts them.
func (e *Endpoint) CloseIdle() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	closed := len(e.idle)
	for conn := range e.idle {
		_ = conn.Close()
	}
	clear(e.idle)
	return closed
}

func (e *Endpoint) onAccept(accepted func(*Request)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.accepted = accepted
}

func (e *Endpoint) noteState(conn net.Conn, state http.ConnState) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if state == http.StateIdle {
		e.idle[conn] = true
	} else {
		delete(e.idle, conn)
	}
}

func (e *Endpoint) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	request := &Request{
		At: time.Now(), Connection: r.RemoteAddr, Method: r.Method, Target: r.RequestURI, Host: r.Host,
		Header: r.Header, Body: body, Gone: r.Context().Done(),
	}
	e.mu.Lock()
	e.received++
	request.Number = e.received
	answer, accepted := e.answer, e.accepted
	e.mu.Unlock()

	reply := answer(request)

	// The books are written before the reply, which lets the worker go on and commit.
	request.Status = reply.Status
	if accepted != nil && request.Accepted() {
		accepted(request)
	}
	e.mu.Lock()
	if !e.forget {
		e.answered = append(e.answered, request)
	}
	e.mu.Unlock()
	reply.write(w)
}

func (r Reply) write(w http.ResponseWriter) {
	if r.Status == 0 {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
		return
	}
	maps.Copy(w.Header(), r.Header)
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body)
}
