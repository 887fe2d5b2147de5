package auth_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firehose/firehose/auth"
)

// issuer is a token endpoint in memory, because fake time does not advance while a
// goroutine waits on a socket.
type issuer struct {
	lifetime int
	down     atomic.Bool
	fetches  atomic.Int32
}

func (i *issuer) RoundTrip(request *http.Request) (*http.Response, error) {
	number := i.fetches.Add(1)
	if i.down.Load() {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	reply := httptest.NewRecorder()
	_, _ = fmt.Fprintf(reply, `{"access_token":"%d","expires_in":"%d"}`, number, i.lifetime)
	return reply.Result(), nil
}

func (i *issuer) tokens() *auth.Tokens {
	return auth.NewTokens(auth.OAuth2{TokenURL: "http://issuer.invalid", Transport: i})
}

func wantToken(t *testing.T, tokens *auth.Tokens, after time.Duration, want string) {
	t.Helper()
	time.Sleep(after)
	if got, err := tokens.Token(t.Context()); got != want || (want == "") != errors.Is(err, auth.ErrToken) {
		t.Errorf("after %v: %q and %v, want %q", after, got, err, want)
	}
}

func TestTokenIsRenewedAMinuteOrHalfItsLifetimeEarly(t *testing.T) {
	for lifetime, renewal := range map[int]time.Duration{3600: 59 * time.Minute, 10: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			tokens := (&issuer{lifetime: lifetime}).tokens()
			wantToken(t, tokens, 0, "1")
			wantToken(t, tokens, renewal-time.Millisecond, "1")
			wantToken(t, tokens, time.Millisecond, "2")
		})
	}
}

func TestHungIssuerGetsOneRequestAndValidTokensStayInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &issuer{lifetime: 3600}
		tokens := server.tokens()
		wantToken(t, tokens, 0, "1")
		server.down.Store(true)
		wantToken(t, tokens, 59*time.Minute, "1")
		var senders sync.WaitGroup
		for range 50 {
			senders.Go(func() { wantToken(t, tokens, time.Minute, "") })
		}
		senders.Wait()
		server.down.Store(false)
		wantToken(t, tokens, 0, "")
		wantToken(t, tokens, time.Second, "4")
	})
}
