// Package httpclient is the HTTP client that every outgoing request uses: a
// connection pool that needs no tuning, and helpers to read responses within
// a limit and to describe failures without giving away credentials.
package httpclient

import (
	"context"
	"crypto/tls"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firehose/firehose/auth"
)

const (
	longestUpkeepInterval  = time.Second
	shortestUpkeepInterval = 10 * time.Millisecond
)

// Config describes a Transport.
type Config struct {
	TLS auth.TLS
	// MaxConnections limits the connections to one host. Zero means no limit.
	MaxConnections int
	// MaxAge is how long a connection takes new requests, so that a change in
	// DNS is followed. Zero means no limit.
	MaxAge time.Duration
}

// Transport is an http.RoundTripper that replaces its connections when they
// grow old or the TLS files change. Requests in flight finish where they are.
// It neither asks for compressed responses nor decodes them: see ReadBody.
type Transport struct {
	current atomic.Pointer[pool]
	stop    context.CancelFunc
	upkeep  sync.WaitGroup
}

// New returns a Transport, which must be closed.
func New(config Config) (*Transport, error) {
	currentTLS, err := config.TLS.Client()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	t := &Transport{stop: stop}
	t.current.Store(newPool(currentTLS(), config.MaxConnections))
	t.upkeep.Go(func() { t.keepUp(ctx, config, currentTLS) })
	return t, nil
}

// RoundTrip sends one request.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	p := t.current.Load()
	if p.goesDirect(req) {
		return p.roundTripDirect(req)
	}
	return p.transport.RoundTrip(req)
}

// Close closes every connection, which fails the requests still in flight.
func (t *Transport) Close() {
	t.stop()
	t.upkeep.Wait()
}

func (t *Transport) keepUp(ctx context.Context, config Config, currentTLS func() *tls.Config) {
	interval := longestUpkeepInterval
	if config.MaxAge > 0 {
		interval = min(interval, max(config.MaxAge/4, shortestUpkeepInterval))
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
		// net/http closes only what is idle now, so a busy connection takes several
		// sweeps. The first comes a tick after the swap, when late requests have dialled.
		retired = slices.DeleteFunc(retired, (*pool).sweep)
		current.closeIdle(idleTimeout)
		tooOld := config.MaxAge > 0 && time.Since(current.created) >= config.MaxAge
		if settings := currentTLS(); tooOld || settings != current.tls {
			t.current.Store(newPool(settings, config.MaxConnections))
			retired = append(retired, current)
		}
	}
}
