package httpclient

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A step is what a server does with one request.
type step struct {
	// reply is written unchanged. late is written after the client has read its response.
	reply, late string
	// early answers before the body is read. hangUp closes after the reply.
	early, hangUp bool
}

func ok(body string) string {
	return "HTTP/1.1 200 OK\r\nContent-Length: " + string(rune('0'+len(body))) + "\r\n\r\n" + body
}

// scripted is a server that follows its steps in order, one for each request, on any connection.
type scripted struct {
	url         string
	transport   *Transport
	connections atomic.Int32
	// answered receives a function that finishes each step that has a late part.
	answered chan func()
}

func newScripted(t *testing.T, steps ...step) *scripted {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &scripted{url: "http://" + listener.Addr().String(), answered: make(chan func(), len(steps))}
	if s.transport, err = New(Config{MaxConnections: 1}); err != nil {
		t.Fatal(err)
	}
	var taken atomic.Int32
	var serving sync.WaitGroup
	serve := func(conn net.Conn) {
		defer conn.Close()
		for reader := bufio.NewReader(conn); ; {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			now := steps[taken.Add(1)-1]
			if !now.early {
				_, _ = io.Copy(io.Discard, request.Body)
			}
			if now.late != "" {
				s.answered <- func() { _, _ = io.WriteString(conn, now.late) }
			}
			if _, _ = io.WriteString(conn, now.reply); now.early {
				<-t.Context().Done()
			}
			if now.early || now.hangUp {
				return
			}
		}
	}
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.connections.Add(1)
			serving.Go(func() { serve(conn) })
		}
	})
	t.Cleanup(func() {
		s.transport.Close()
		_ = listener.Close()
		serving.Wait()
	})
	return s
}

// put returns the status and the body of the response.
func (s *scripted) put(ctx context.Context, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, s.url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header[Resendable] = nil
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, _, err := ReadBody(response, 8)
	return response.Status[:3] + " " + string(text), err
}

func TestEachRequestGetsItsOwnAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		steps       []step
		want        []string
		connections int32
	}{
		"a connection is reused": {[]step{{reply: ok("a")}, {reply: "HTTP/1.1 204 No Content\r\n\r\n"}, {reply: ok("b")}}, []string{"200 a", "204 ", "200 b"}, 1},
		"chunks and 1xx": {[]step{{reply: "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"}, {reply: ok("b")}},
			[]string{"200 a", "200 b"}, 1},
		"closed while idle":        {[]step{{reply: ok("a"), hangUp: true}, {reply: ok("b")}}, []string{"200 a", "200 b"}, 2},
		"closed as a request came": {[]step{{reply: ok("a")}, {hangUp: true}, {reply: ok("b")}}, []string{"200 a", "200 b"}, 2},
		"closed with a 408": {[]step{{reply: ok("a")}, {reply: "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n\r\n", hangUp: true}, {reply: ok("b")}},
			[]string{"200 a", "200 b"}, 2},
		"a second answer at once": {[]step{{reply: ok("a") + ok("x")}, {reply: ok("b")}}, []string{"200 a", "200 b"}, 2},
		"a second answer later":   {[]step{{reply: ok("a"), late: ok("x")}, {reply: ok("b")}}, []string{"200 a", "200 b"}, 2},
		"a body past the limit": {[]step{{reply: "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n0123456789"}, {reply: ok("b")}},
			[]string{"200 01234567", "200 b"}, 2},
		"a new connection that fails is not tried again": {[]step{{hangUp: true}}, []string{"failed"}, 1},
		"half an answer is not tried again":              {[]step{{reply: ok("a")}, {reply: "HTTP/1.1 20", hangUp: true}}, []string{"200 a", "failed"}, 1},
		"headers without end":                            {[]step{{reply: "HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 2<<20)}}, []string{"failed"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScripted(t, c.steps...)
			var got []string
			for range c.want {
				answer, err := s.put(t.Context(), "body")
				if err != nil {
					answer = "failed"
				}
				if got = append(got, answer); len(s.answered) > 0 {
					(<-s.answered)()
					time.Sleep(20 * skipCheckWithin)
				}
			}
			if !slices.Equal(got, c.want) || s.connections.Load() != c.connections {
				t.Errorf("%q on %d connections, want %q on %d", got, s.connections.Load(), c.want, c.connections)
			}
		})
	}
}

func TestRefusalBeforeTheBodyIsReadIsSeen(t *testing.T) {
	s := newScripted(t, step{reply: "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n", early: true}, step{reply: ok("b")})
	for _, c := range [][2]string{{strings.Repeat("x", 64<<20), "413 "}, {"small", "200 b"}} {
		if got, err := s.put(t.Context(), c[0]); got != c[1] || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, c[1])
		}
	}
}

func TestALateResponseIsNotTakenForThatOfTheNextRequest(t *testing.T) {
	s := newScripted(t, step{late: ok("x")}, step{reply: ok("b")})
	ctx, cancel := context.WithCancel(t.Context())
	gaveUp := make(chan error)
	go func() {
		_, err := s.put(ctx, "first")
		gaveUp <- err
	}()
	answerLate := <-s.answered
	if cancel(); !errors.Is(<-gaveUp, context.Canceled) {
		t.Error("the error does not say that the request was cancelled")
	}
	answerLate()
	if got, err := s.put(t.Context(), "second"); got != "200 b" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

// After a response without a body, the connection returns to the pool before RoundTrip returns.
func TestSendersThatShareConnectionsDoNotRace(t *testing.T) {
	const senders, requests = 8, 200
	s := newScripted(t, slices.Repeat([]step{{reply: ok("")}}, senders*requests)...)
	var sending sync.WaitGroup
	for range senders {
		sending.Go(func() {
			for range requests {
				if got, err := s.put(t.Context(), "body"); got != "200 " || err != nil {
					t.Errorf("got %q and %v", got, err)
				}
			}
		})
	}
	sending.Wait()
}
