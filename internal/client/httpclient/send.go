package httpclient

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
)

// Resendable is the name of a header that marks a request as safe to repeat on a new connection, if
// the server had closed the idle one. Set it without values, so that it is not sent. Such requests take
// the fast path, on which a 2xx response may have no header but Content-Encoding. A request that has
// the header with a value, which then comes from a user, gets all the headers.
const Resendable = "X-Idempotency-Key"

// origin says which connections a request can use.
type origin struct {
	isSecure bool
	host     string
	// offer is what the connection's handshake has offered.
	offer Version
}

func addressOf(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

func isResendable(req *http.Request) bool {
	_, isMarked := req.Header[Resendable]
	return isMarked && (req.Body == nil || req.GetBody != nil)
}

// takesFastPath reports whether the pool's own connections can send the request. The others go through net/http's transport.
func (p *pool) takesFastPath(req *http.Request) bool {
	if !canPeek || !isResendable(req) || !isOrdinary(req) {
		return false
	}
	proxy, err := p.proxy(req.URL)
	return proxy == nil && err == nil
}

// send tries a connection that is already open, and then a new one.
func (p *pool) send(req *http.Request, offer Version, known support) (response *http.Response, err error) {
	switch {
	case p.takesFastPath(req):
	case offer == HTTP1:
		return p.onlyHTTP1.RoundTrip(req)
	default:
		return p.transport.RoundTrip(req)
	}
	if err := req.Context().Err(); err != nil {
		closeBody(req)
		return nil, err
	}
	to := origin{req.URL.Scheme == "https", req.URL.Host, offer}
	response, isStale, err := p.sendOnOpen(req, to)
	if isStale {
		req, err = rewound(req)
		if err != nil {
			return nil, err
		}
	}
	if response == nil && err == nil {
		return p.sendOnNew(req, to, known)
	}
	return response, err
}

// sendOnOpen returns nothing if no connection is open. isStale reports that the server was closing the connection.
func (p *pool) sendOnOpen(req *http.Request, to origin) (response *http.Response, isStale bool, err error) {
	switch single, shared := p.take(to); {
	case single != nil:
		response, err = single.exchange(req)
		if err != nil {
			_, isStale = errors.AsType[errNoResponse](err)
		} else if response.StatusCode == http.StatusRequestTimeout && response.Close {
			_ = response.Body.Close() // some servers send a 408 when they close an idle connection
			return nil, true, nil
		}
	case shared != nil:
		response, err = exchangeHTTP2(shared.ClientConn, req)
		isStale = err != nil && req.Context().Err() == nil && (shared.Available() == 0 || isStreamError(err, refusedStream))
	}
	return response, isStale, err
}

func (p *pool) sendOnNew(req *http.Request, to origin, known support) (*http.Response, error) {
	raw, stream, isHTTP2, err := p.connect(req.Context(), req.URL, to, known)
	switch {
	case err != nil:
		closeBody(req)
		return nil, err
	case isHTTP2:
		return p.startHTTP2(req, to, stream)
	}
	return (&http1Conn{pool: p, origin: to, socket: raw, stream: stream, reader: bufio.NewReader(stream)}).exchange(req)
}

// connect opens a connection, and agrees on the protocol.
func (p *pool) connect(ctx context.Context, address *url.URL, to origin, known support) (raw *socket, stream net.Conn, isHTTP2 bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := p.dial(ctx, "tcp", addressOf(address))
	if err != nil {
		return nil, nil, false, err
	}
	raw = (&socket{trackedConn: conn.(*trackedConn)})
	if !to.isSecure {
		return raw, raw, p.version == HTTP2, nil
	}
	settings := p.tls.Clone()
	settings.ServerName, settings.NextProtos = cmp.Or(settings.ServerName, address.Hostname()), to.offer.names()
	secured := tls.Client(raw, settings)
	err = secured.HandshakeContext(ctx)
	chosen := secured.ConnectionState().NegotiatedProtocol
	isHTTP2 = chosen == "h2"
	switch {
	case err != nil:
	case !isHTTP2 && to.offer == HTTP2:
		err = errors.New("the server does not offer HTTP/2")
	case isHTTP2 && to.offer == Auto && known == unknown:
		err = errPrefersHTTP2
	case chosen == "" && known.avoidsHTTP2():
		err = errNeedsHTTP2 // this server has chosen a protocol before, so HTTP/1.1 is not on its list
	}
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && string(header.RecordHeader[:]) == "HTTP/" {
		err = fmt.Errorf("%w: the URL may need http:// instead of https://", http.ErrSchemeMismatch)
	}
	if err != nil {
		// After a handshake this sends TLS's closing alert. Without it, the server would see a reset, and log an error.
		_ = secured.Close()
	}
	return raw, secured, isHTTP2, err
}

// rewound returns the request with a body that is unread.
func rewound(req *http.Request) (_ *http.Request, err error) {
	if req.Body == nil {
		return req, nil
	}
	again := *req
	again.Body, err = req.GetBody()
	return &again, err
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}
