package httpclient

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
)

// This file chooses the version of HTTP for Auto. A server chooses HTTP/2 whenever the TLS handshake
// offers it, so the only way to get HTTP/1.1 is to offer nothing else. But a server that agrees to
// HTTP/1.1 may still serve only HTTP/2, and it can refuse with any status. So HTTP/1.1 is on trial
// until the server has accepted a request over it.

// support is what is known about the versions that a server speaks. A later value is stronger evidence.
type support uint8

const (
	// unknown servers are offered both versions. One that does not choose HTTP/2 stays unknown.
	unknown support = iota
	// onTrial servers prefer HTTP/2, and have not yet answered over HTTP/1.1.
	onTrial
	// failedTrial means that the server's first answer over HTTP/1.1 was a failure, for whatever reason.
	failedTrial
	// acceptsHTTP1 means that the server has accepted a request over HTTP/1.1.
	acceptsHTTP1
	// needsHTTP2 and needsHTTP1 mean that the server has said so.
	needsHTTP2
	needsHTTP1
)

// offer returns the versions that the handshake offers to such a server.
func (s support) offer() Version {
	if s.avoidsHTTP2() || s == needsHTTP1 {
		return HTTP1
	}
	return Auto
}

// avoidsHTTP2 reports whether HTTP/1.1 is the client's choice, and not the server's.
func (s support) avoidsHTTP2() bool { return s == onTrial || s == acceptsHTTP1 }

// After these errors, the server has not acted on the request.
var (
	errPrefersHTTP2 = errors.New("the server prefers HTTP/2")
	errNeedsHTTP2   = errors.New("the server does not speak HTTP/1.1")
)

// statusWrongVersion is how an AWS load balancer refuses HTTP/1.1 for a target that speaks HTTP/2 or gRPC.
const statusWrongVersion = 464

// negotiate sends a request, and sends it again whenever the outcome shows that the other version may do better.
// The longest path is unknown, onTrial, failedTrial and needsHTTP1.
func (p *pool) negotiate(req *http.Request) (*http.Response, error) {
	for known := p.servers.of(req.URL.Host); ; {
		response, err := p.send(req, known.offer(), known)
		learned, repeats := known.after(req.Context(), response, err)
		if learned != known {
			p.servers.learn(req.URL.Host, learned)
		}
		if !repeats {
			return response, err
		}
		if response != nil {
			_ = response.Body.Close()
		}
		known = learned
		req, err = rewound(req)
		if err != nil {
			return nil, err
		}
	}
}

// after returns what the outcome of a request shows about a server, and whether to repeat the request at once.
func (s support) after(ctx context.Context, response *http.Response, err error) (learned support, repeats bool) {
	switch {
	case s == unknown && errors.Is(err, errPrefersHTTP2):
		return onTrial, true
	case s == unknown && err == nil && response.ProtoMajor == 2:
		return onTrial, false // through a proxy, only the response shows what the server has chosen
	case s.offer() == Auto && err != nil && isStreamError(err, http11Required):
		return needsHTTP1, true // IIS asks for this where it needs the client's certificate
	case !s.avoidsHTTP2():
		return s, false
	case asksForHTTP2(response, err) && ctx.Err() == nil:
		return needsHTTP2, true
	case s == acceptsHTTP1 || err == nil && response.StatusCode < http.StatusBadRequest:
		return acceptsHTTP1, false
	case err == nil:
		asksToWait := response.StatusCode == http.StatusTooManyRequests || RetryAfter(response.StatusCode, response.Header, "") > 0
		return failedTrial, !asksToWait
	case errors.Is(ctx.Err(), context.Canceled) || isUnreachable(err):
		return s, false
	}
	return failedTrial, ctx.Err() == nil
}

func asksForHTTP2(response *http.Response, err error) bool {
	if err != nil {
		// crypto/tls does not export the type of this alert, so it is known by its text.
		return errors.Is(err, errNeedsHTTP2) || strings.HasSuffix(err.Error(), "tls: no application protocol")
	}
	status := response.StatusCode
	return status == http.StatusHTTPVersionNotSupported || status == http.StatusUpgradeRequired || status == statusWrongVersion
}

func isUnreachable(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && (failed.Op == "dial" || failed.Op == "proxyconnect")
}

// maxServers limits the memory that hosts from records can take. What is forgotten is learned again.
const maxServers = 1 << 16

// servers holds the support of each host for as long as a pool lives. So a failure that
// had another cause leads to HTTP/2 only until the connections are replaced.
type servers struct {
	mu     sync.Mutex
	byHost map[string]support
}

func (s *servers) of(host string) support {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byHost[host]
}

// learn keeps the stronger evidence, because concurrent requests can show different things.
func (s *servers) learn(host string, learned support) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byHost == nil || len(s.byHost) >= maxServers {
		s.byHost = map[string]support{}
	}
	s.byHost[strings.Clone(host)] = max(s.byHost[host], learned)
}

// passOn tells the next pool which servers to try with HTTP/1.1 at once. That saves a handshake for each of its first connections.
func (s *servers) passOn(next *servers) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for host, known := range s.byHost {
		if known == acceptsHTTP1 {
			next.learn(host, onTrial)
		}
	}
}
