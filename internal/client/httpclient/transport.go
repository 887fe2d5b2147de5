// Package httpclient is the HTTP client that every outgoing request uses. It has a connection pool
// that needs no tuning, and helpers that read responses within a limit and describe failures without
// revealing credentials.
package httpclient

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/firehose/firehose/internal/client/redact"
	"github.com/firehose/firehose/internal/client/tlsconfig"
)

const (
	maxMaintenanceInterval = time.Second
	minMaintenanceInterval = 10 * time.Millisecond
)

// Config describes a Transport.
type Config struct {
	TLS     tlsconfig.Options
	Version Version
	// MaxConnections limits the connections to one host. Zero means no limit.
	MaxConnections int
	// MaxAge is how long a connection is used for new requests, so that a change in DNS takes effect.
	// Zero means no limit.
	MaxAge time.Duration
	// Control, if set, can refuse each address that is about to be dialled. See net.Dialer.ControlContext.
	Control func(ctx context.Context, network, address string, conn syscall.RawConn) error
}

// Transport is an http.RoundTripper that replaces its connections when they reach MaxAge or the TLS
// files change. Requests in flight finish on their old connections. It neither asks for compressed
// responses nor decodes them: see ReadBody.
type Transport struct {
	current     atomic.Pointer[pool]
	stop        context.CancelFunc
	maintenance sync.WaitGroup
}

// New returns a Transport, which must be closed.
func New(config Config) (*Transport, error) {
	currentTLS, err := config.TLS.Client()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	t := &Transport{stop: stop}
	t.current.Store(newPool(currentTLS(), config))
	t.maintenance.Go(func() { t.maintain(ctx, config, currentTLS) })
	return t, nil
}

// RoundTrip sends one request, and masks the request's secrets in its error. An error quotes a malformed response,
// which may repeat the credentials. The caller cannot mask them, because it does not see the headers that authentication adds.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	response, err := t.current.Load().roundTrip(req)
	if err != nil {
		// An error with nothing to mask keeps its type, because net/http looks for a timeout without unwrapping.
		if masked := redact.Of(req, redact.Configured{}).Error(err); masked.Error() != err.Error() {
			err = masked
		}
	}
	return response, err
}

func (p *pool) roundTrip(req *http.Request) (*http.Response, error) {
	if p.version == Auto && req.URL.Scheme == "https" && isResendable(req) {
		return p.negotiate(req)
	}
	return p.send(req, p.version, unknown)
}

// Connect opens a connection to a URL's server as a request would, with its proxy and its TLS handshake, and closes it.
func (t *Transport) Connect(ctx context.Context, server *url.URL) error {
	// With a limit on connections, Go 1.26 panics when it closes an HTTP/1.1 connection that it has not counted.
	unlimited := t.current.Load().transport.Clone()
	unlimited.MaxConnsPerHost = 0
	conn, err := unlimited.NewClientConn(ctx, server.Scheme, net.JoinHostPort(server.Hostname(), server.Port()))
	if err == nil {
		_ = conn.Close() // the server may have closed it first
	}
	return err
}

// Close closes every connection, which fails the requests still in flight.
func (t *Transport) Close() {
	t.stop()
	t.maintenance.Wait()
}

func (t *Transport) maintain(ctx context.Context, config Config, currentTLS func() *tls.Config) {
	interval := maxMaintenanceInterval
	if config.MaxAge > 0 {
		interval = min(interval, max(config.MaxAge/4, minMaintenanceInterval))
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var retired []*pool
	for {
		current := t.current.Load()
		select {
		case <-ctx.Done():
			for _, p := range append(retired, current) {
				p.close()
			}
			return
		case <-ticker.C:
		}
		// net/http closes only the connections that are idle now, so a retired pool is checked at each
		// tick until it is empty. The first check is one tick after its replacement, so that requests
		// which still chose the old pool have connected.
		retired = slices.DeleteFunc(retired, (*pool).closeAllIdle)
		current.closeIdle(idleTimeout)
		current.trimHTTP2(current.maxIdle)
		tooOld := config.MaxAge > 0 && time.Since(current.created) >= config.MaxAge
		if settings := currentTLS(); tooOld || settings != current.tls {
			next := newPool(settings, config)
			current.servers.passOn(&next.servers)
			t.current.Store(next)
			retired = append(retired, current)
		}
	}
}
