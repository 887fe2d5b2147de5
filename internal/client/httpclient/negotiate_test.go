package httpclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
)

// A twoFaced server accepts requests over HTTP/2, and treats HTTP/1.1 as a test wants.
type twoFaced struct {
	// protocols are those that the handshake may choose, or both versions if it is nil.
	protocols []string
	// refusesHandshake ends a handshake that does not offer HTTP/2.
	refusesHandshake bool
	http1            http.HandlerFunc

	overHTTP1, overHTTP2 atomic.Int32
}

func countBytes(w http.ResponseWriter, r *http.Request) {
	length, _ := io.Copy(io.Discard, r.Body)
	_, _ = fmt.Fprint(w, length)
}

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func neverAnswer(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// sendFrames answers as an HTTP/2 server does that has not got its preface.
func sendFrames(w http.ResponseWriter, _ *http.Request) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	defer conn.Close()
	framer := http2.NewFramer(conn, nil)
	_ = errors.Join(framer.WriteSettings(), framer.WriteGoAway(0, http2.ErrCodeProtocol, nil))
}

func (s *twoFaced) start(t *testing.T, isProxied bool) *scripted {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			s.overHTTP2.Add(1)
			countBytes(w, r)
		} else {
			s.overHTTP1.Add(1)
			s.http1(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{NextProtos: Auto.names(), GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if s.refusesHandshake && !slices.Contains(hello.SupportedProtos, "h2") {
			return &tls.Config{NextProtos: []string{"other"}, Certificates: server.TLS.Certificates}, nil
		}
		return nil, nil
	}}
	if s.protocols != nil {
		server.TLS.NextProtos = s.protocols
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	client := newClient(t, Auto, server.URL)
	if isProxied {
		proxy := newTunnel(t, server.Listener.Addr().String())
		client.transport.current.Load().proxy = func(*url.URL) (*url.URL, error) { return proxy, nil }
		t.Cleanup(client.transport.Close)
	}
	return client
}

// newTunnel starts a proxy that answers each CONNECT with a connection to one address.
func newTunnel(t *testing.T, address string) *url.URL {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		forward := func(to, from net.Conn) {
			_, _ = io.Copy(to, from)
			_ = to.Close()
		}
		go forward(server, client)
		forward(client, server)
	}))
	t.Cleanup(proxy.Close)
	return &url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()}
}

func (s *scripted) mustDeliver(t *testing.T, body string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if got, err := s.put(ctx, body); got != fmt.Sprint("200 ", len(body)) {
		t.Errorf("got %.40q and %v", got, err)
	}
}

func TestAServerThatRequiresHTTP2IsReachedWithoutAFailure(t *testing.T) {
	kinds := map[string]func() *twoFaced{
		"refuses the handshake": func() *twoFaced { return &twoFaced{refusesHandshake: true} },
		"chooses no protocol":   func() *twoFaced { return &twoFaced{protocols: HTTP2.names(), http1: sendFrames} },
		"sends frames":          func() *twoFaced { return &twoFaced{http1: sendFrames} },
		"hangs up": func() *twoFaced {
			return &twoFaced{http1: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }}
		},
	}
	for _, status := range []int{400, 403, 404, 415, 426, 464, 502, 503, 505} {
		kinds[fmt.Sprint("answers ", status)] = func() *twoFaced { return &twoFaced{http1: answer(status)} }
	}
	for name, kind := range kinds {
		for _, isProxied := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", proxied ", isProxied), func(t *testing.T) {
				const senders, each = 4, 5
				server := kind()
				client := server.start(t, isProxied)
				var sending sync.WaitGroup
				for i := range senders {
					sending.Go(func() {
						for range each {
							client.mustDeliver(t, strings.Repeat("body", 1+i*inlineBytes))
						}
					})
				}
				sending.Wait()
				if refused, accepted := server.overHTTP1.Load(), server.overHTTP2.Load(); refused > senders || accepted != senders*each {
					t.Errorf("%d requests came over HTTP/1.1, and %d over HTTP/2", refused, accepted)
				}
			})
		}
	}
}

func TestAServerSeesNoResetWhenItsHTTP2IsTurnedDown(t *testing.T) {
	var logged strings.Builder
	server := httptest.NewUnstartedServer(http.HandlerFunc(countBytes))
	server.Config.ErrorLog, server.TLS = log.New(&logged, "", 0), &tls.Config{NextProtos: Auto.names()}
	server.StartTLS()
	// Without the closing alert, whether the server sees a reset depends on which side is quicker.
	for range 20 {
		newClient(t, Auto, server.URL).mustDeliver(t, "order")
	}
	server.Close()
	if strings.Contains(logged.String(), "preface") {
		t.Errorf("the server has logged:\n%s", logged.String())
	}
}

func TestAServerThatListsOnlyHTTP2GetsNoRequestOverHTTP1(t *testing.T) {
	(&twoFaced{protocols: HTTP2.names(), http1: neverAnswer}).start(t, false).mustDeliver(t, "body")
}

func TestASilentServerGetsTheNextRequestOverHTTP2(t *testing.T) {
	server := &twoFaced{http1: neverAnswer}
	client := server.start(t, false)
	for wait := 50 * time.Millisecond; server.overHTTP1.Load()+server.overHTTP2.Load() == 0 && wait < time.Minute; wait *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		_, _ = client.put(ctx, "body")
		cancel()
	}
	client.mustDeliver(t, "body")
}

func TestOnceHTTP1WorksOnlyAWishForHTTP2IsRepeated(t *testing.T) {
	for _, isProxied := range []bool{false, true} {
		var status atomic.Int32
		server := &twoFaced{http1: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) }}
		client := server.start(t, isProxied)
		if isProxied {
			client.mustDeliver(t, "the first request shows what the server prefers")
			server.overHTTP2.Store(0)
		}
		for _, want := range []int32{302, 400, 503, 200} {
			status.Store(want)
			if got, err := client.put(t.Context(), "body"); got != fmt.Sprint(want, " ") || server.overHTTP2.Load() > 0 {
				t.Errorf("got %q and %v, want %d", got, err, want)
			}
		}
		status.Store(http.StatusHTTPVersionNotSupported)
		client.mustDeliver(t, "body")
	}
}

func TestARefusalIsNotRepeatedWhereThatCannotHelp(t *testing.T) {
	for want, server := range map[string]*twoFaced{
		"400 ": {protocols: HTTP1.names(), http1: answer(400)},
		"505 ": {protocols: HTTP1.names(), http1: answer(505)},
		"429 ": {http1: answer(429)},
	} {
		got, err := server.start(t, false).put(t.Context(), "body")
		if count := server.overHTTP1.Load() + server.overHTTP2.Load(); got != want || count != 1 {
			t.Errorf("got %q and %v after %d requests, want %q", got, err, count, want)
		}
	}
}

func TestARequestThatMustNotBeRepeatedIsNotUsedForATrial(t *testing.T) {
	server := &twoFaced{http1: answer(400)}
	client := server.start(t, false)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, client.url, strings.NewReader("body"))
	response, err := client.transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || server.overHTTP1.Load() > 0 {
		t.Errorf("got %d after %d requests over HTTP/1.1", response.StatusCode, server.overHTTP1.Load())
	}
}
