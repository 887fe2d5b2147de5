package webhook

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/testing/testengine"
)

// BenchmarkSmallRequest shows the allocations of the usual request. They include the test engine's copy of the record.
func BenchmarkSmallRequest(b *testing.B) {
	settings := defaultSettings()
	settings.Framing, settings.MaxBodyBytes = "none", 5<<20
	options := Options{ClientTimeout: time.Hour, Log: slog.New(slog.DiscardHandler), Answered: func(string, int) {}}
	server := New(options, []Route{routeTo(b, testengine.Start(b, testengine.Options{}), "", settings)})
	text := `"` + strings.Repeat("x", 298) + `"`
	body := strings.NewReader(text)
	request, response := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/", body), httptest.NewRecorder()
	b.ReportAllocs()
	for b.Loop() {
		body.Reset(text)
		server.ServeHTTP(response, request)
	}
	if response.Code != http.StatusOK {
		b.Errorf("the status is %d", response.Code)
	}
}
