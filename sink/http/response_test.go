package httpsink_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/record"
	httpsink "github.com/firehose/firehose/sink/http"
)

func TestStatusDecidesTheClassOfFailure(t *testing.T) {
	options := httpsink.Options{
		Success: httpsink.StatusRanges{{From: 200, To: 204}, {From: 409, To: 409}},
		Retry:   httpsink.StatusRanges{{From: 408, To: 409}, {From: 502, To: 504}},
		Split:   httpsink.StatusRanges{{From: 413, To: 413}, {From: 504, To: 504}},
	}
	for _, c := range []struct {
		status int
		want   record.ErrorType
		split  bool
	}{
		{status: 204},
		{status: 409}, // It is in both Success and Retry.
		{status: 205, want: record.SinkUnknownError},
		{status: 304, want: record.SinkUnknownError},
		{status: 400, want: record.Sink4xxError},
		{status: 408, want: record.SinkRetryableError},
		{status: 413, want: record.Sink4xxError, split: true},
		{status: 501, want: record.Sink5xxError},
		{status: 504, want: record.SinkRetryableError, split: true},
	} {
		t.Run(strconv.Itoa(c.status), func(t *testing.T) {
			status, err := start(t, httpsink.New(options), rawBody, answer(c.status)).send(newRecord("{}"))
			if status != c.status || (err == nil) != (c.want == "") {
				t.Fatalf("got %d and %v", status, err)
			}
			if err == nil {
				return
			}
			if got := wantFailure(t, err, c.want, "status "+strconv.Itoa(c.status)); got.Status != c.status || got.Split != c.split || got.Party != record.Endpoint {
				t.Errorf("got %#v", got)
			}
		})
	}
}

func TestA403ForAQuotaThatIsUsedUpCountsAsA429(t *testing.T) {
	for remaining, want := range map[string]record.Failure{
		"0": {Type: record.SinkRetryableError, Overload: true, RetryAfter: 601 * time.Second},
		"1": {Type: record.Sink4xxError},
	} {
		sink := httpsink.New(httpsink.Options{Retry: httpsink.StatusRanges{{From: 429, To: 429}}})
		_, err := start(t, sink, rawBody, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Ratelimit-Remaining", remaining)
			w.Header().Set("X-Ratelimit-Reset", "600")
			w.WriteHeader(http.StatusForbidden)
		}).send(newRecord("{}"))
		if got := wantFailure(t, err, want.Type, "status 403"); got.Overload != want.Overload || got.RetryAfter != want.RetryAfter {
			t.Errorf("with %s requests left, the failure is %#v", remaining, got)
		}
	}
}

func TestFailureAndLogQuoteTheResponseWithoutCredentials(t *testing.T) {
	var out strings.Builder
	sink := httpsink.New(httpsink.Options{
		Transport: auth.Bearer(nil, auth.NewSecret("s3cret")),
		Log:       httpsink.StatusRanges{{From: 429, To: 429}}, Logger: slog.New(slog.NewTextHandler(&out, nil)),
	})
	_, err := start(t, sink, rawBody, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "7")
		http.Error(w, "slow down, "+r.Header.Get("Authorization"), http.StatusTooManyRequests)
	}).send(newRecord("{}"))
	if failure := wantFailure(t, err, record.Sink4xxError, "slow down, Bearer [masked]"); failure.RetryAfter != 7*time.Second {
		t.Errorf("RetryAfter is %v", failure.RetryAfter)
	}
	if !strings.Contains(out.String(), "slow down") || strings.Contains(out.String(), "s3cret") {
		t.Errorf("the log holds %q", &out)
	}
}

func TestRedirectIsReportedAndNotFollowed(t *testing.T) {
	f := start(t, httpsink.New(httpsink.Options{}), rawBody, http.RedirectHandler("/moved?token=s3cret", http.StatusTemporaryRedirect).ServeHTTP)
	_, err := f.send(newRecord("{}"))
	wantFailure(t, err, record.SinkUnknownError, "a redirect to /moved?token=***")
	if len(f.requests) != 1 {
		t.Errorf("the server got %d requests", len(f.requests))
	}
}

func TestSuccessWithACutOffBodyIsStillASuccess(t *testing.T) {
	start(t, httpsink.New(httpsink.Options{}), rawBody, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "short")
	}).deliver(newRecord("{}"))
}

func TestFailureWithoutAResponseIsRetryableAndNamesTheSystem(t *testing.T) {
	issuer := httptest.NewServer(answer(http.StatusInternalServerError))
	defer issuer.Close()
	for party, transport := range map[record.Party]http.RoundTripper{
		record.Endpoint: nil,
		record.Token:    auth.NewTokens(auth.OAuth2{TokenURL: issuer.URL}).RoundTripper(nil),
	} {
		closeConnection := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
		status, err := start(t, httpsink.New(httpsink.Options{Transport: transport}), rawBody, closeConnection).send(newRecord("{}"))
		if failure := wantFailure(t, err, record.SinkRetryableError, ""); failure.Party != party || status != 0 {
			t.Errorf("got status %d and party %q, want 0 and %q", status, failure.Party, party)
		}
	}
}

func TestReplyGetsTheResponseWhateverItsStatus(t *testing.T) {
	r := newRecord("{}")
	r.Reply = new(pipeline.Reply)
	start(t, httpsink.New(httpsink.Options{}), rawBody, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Reason", "gone")
		w.Header().Set("Keep-Alive", "timeout=5")
		http.Error(w, "no such order", http.StatusNotFound)
	}).deliver(r)
	headers := http.Header(r.Reply.Headers)
	if r.Reply.Status != 404 || string(r.Reply.Body) != "no such order\n" || headers.Get("X-Reason") != "gone" || headers.Get("Keep-Alive") != "" {
		t.Errorf("the reply is %d with headers %v and body %q", r.Reply.Status, headers, r.Reply.Body)
	}
}

func TestReplyOverTheLimitIsAFailure(t *testing.T) {
	r := newRecord("{}")
	r.Reply = new(pipeline.Reply)
	_, err := start(t, httpsink.New(httpsink.Options{}), rawBody, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 10_000_001))
	}).send(r)
	wantFailure(t, err, record.SinkUnknownError, "larger than 10000000 bytes")
}

func TestAnIncompleteResponseIsNotPassedOnAsAReply(t *testing.T) {
	r := newRecord("{}")
	r.Reply = new(pipeline.Reply)
	_, err := start(t, httpsink.New(httpsink.Options{}), rawBody, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = w.Write([]byte("the beginning"))
	}).send(r)
	wantFailure(t, err, record.SinkRetryableError, "unexpected EOF")
	if r.Reply.Status != 0 {
		t.Errorf("the reply is %d with body %q", r.Reply.Status, r.Reply.Body)
	}
}
