package webhook

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/firehose/firehose/internal/source/format"
	"github.com/firehose/firehose/internal/source/intake"
	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testengine"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// defaultSettings take JSON lines by POST at any path. No timeout ends within a test.
func defaultSettings() Settings {
	return Settings{
		Methods: []string{"POST"}, MaxBodyBytes: 100, MaxConcurrent: 8, MaxWaiting: 8,
		Reply: "ack", SuccessStatus: http.StatusOK, AckTimeout: time.Hour, EmptyBody: "skip", Format: "json", Framing: "newline",
	}
}

// routeTo returns a route whose records have its name as their topic.
func routeTo(t testing.TB, engine *testengine.Engine, name string, settings Settings) Route {
	decoder, err := format.New(format.Options{Format: settings.Format, Framing: settings.Framing, MaxBodyBytes: settings.MaxBodyBytes, MaxRecords: 3})
	rig.Must(t, err)
	return Route{Name: name, Settings: settings, Intake: &intake.Intake{Engine: engine.Engine, Decoder: decoder, Topic: name, BadData: intake.Reject}}
}

// testServer is a Server on a loopback port.
type testServer struct {
	*Server
	t      *testing.T
	url    string
	client *http.Client
	cancel context.CancelFunc
	// wait returns the error of Run.
	wait func() error
}

func startServer(t *testing.T, routes ...Route) *testServer {
	return startChangedServer(t, func(*Server) {}, routes...)
}

func startChangedServer(t *testing.T, change func(*Server), routes ...Route) *testServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	s := &testServer{
		Server: New(Options{ClientTimeout: time.Hour, Grace: rig.WaitTimeout, Log: slog.New(slog.DiscardHandler), Answered: func(string, int) {}}, routes),
		t:      t, url: "http://" + listener.Addr().String(), cancel: cancel, wait: sync.OnceValue(func() error { return <-ended }),
		client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: rig.WaitTimeout},
	}
	change(s.Server)
	go func() { ended <- s.Run(ctx, listener) }()
	t.Cleanup(func() {
		cancel()
		_ = s.wait() // tests that depend on the error have checked it
	})
	return s
}

type response struct {
	status int
	header http.Header
	body   string
}

// send makes one request. It may be called from any goroutine.
func (s *testServer) send(method, path string, header http.Header, body io.Reader) response {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, body)
	if err != nil {
		return response{body: err.Error()}
	}
	if header != nil {
		request.Header = header
	}
	got, err := s.client.Do(request)
	if err != nil {
		return response{body: err.Error()}
	}
	defer got.Body.Close()
	text, _ := io.ReadAll(got.Body) // an incomplete body fails the caller's comparison
	return response{got.StatusCode, got.Header, string(text)}
}

func (s *testServer) post(body string) response {
	return s.send(http.MethodPost, "/", nil, strings.NewReader(body))
}

func (s *testServer) postInBackground(body string) <-chan response {
	result := make(chan response, 1)
	go func() { result <- s.post(body) }()
	return result
}

func (r response) expect(t *testing.T, status int, inBody string) {
	t.Helper()
	if r.status != status || !strings.Contains(r.body, inBody) {
		t.Errorf("got %d %q, want %d with %q", r.status, r.body, status, inBody)
	}
}
