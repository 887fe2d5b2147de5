package httpsink_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/firehose/firehose/record"
	httpsink "github.com/firehose/firehose/sink/http"
	"github.com/firehose/firehose/template"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// received is a request as the server got it.
type received struct {
	*http.Request
	body string
}

// fixture is a sink for JSON records, with a server of its own.
type fixture struct {
	t        *testing.T
	sink     *httpsink.Sink
	render   func(*record.Rendered) error
	server   *httptest.Server
	requests chan received
}

// rawBody sends each record's value unchanged.
var rawBody = template.Spec{Format: template.FormatRaw}

// start puts the server's address before spec.URL. A nil handler answers 200.
func start(t *testing.T, sink *httpsink.Sink, spec template.Spec, handler http.HandlerFunc) *fixture {
	t.Helper()
	f := &fixture{t: t, sink: sink, requests: make(chan received, 16)}
	f.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.requests <- received{r, string(body)}
		if handler != nil {
			handler(w, r)
		}
	}))
	t.Cleanup(f.server.Close)
	spec.URL = f.server.URL + spec.URL
	f.render = renderer(t, sink, spec)
	return f
}

func renderer(t *testing.T, sink *httpsink.Sink, spec template.Spec) func(*record.Rendered) error {
	t.Helper()
	plan, err := template.Compile(spec, template.Input{JSON: true})
	if err != nil {
		t.Fatal(err)
	}
	render, err := sink.Renderer(plan)
	if err != nil {
		t.Fatal(err)
	}
	return render
}

// send renders the records and sends them as one batch.
func (f *fixture) send(batch ...*record.Rendered) (status int, err error) {
	for _, r := range batch {
		if err := f.render(r); err != nil {
			return 0, err
		}
	}
	return f.sink.Send(f.t.Context(), batch)
}

// deliver is like send, but requires a success, and returns the request.
func (f *fixture) deliver(batch ...*record.Rendered) received {
	f.t.Helper()
	if _, err := f.send(batch...); err != nil {
		f.t.Fatal(err)
	}
	return <-f.requests
}

// newRecord returns a record with the given value, and headers written as "name=value".
func newRecord(value string, headers ...string) *record.Rendered {
	r := &record.Rendered{Record: record.Record{Value: []byte(value)}}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, "=")
		r.Headers = append(r.Headers, record.Header{Name: []byte(name), Value: []byte(value)})
	}
	return r
}

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

// wantFailure requires a failure of the given type whose message includes text.
func wantFailure(t *testing.T, err error, want record.ErrorType, text string) record.Failure {
	t.Helper()
	failure, ok := errors.AsType[*record.Failure](err)
	if !ok || failure.Type != want || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %s with %q", err, want, text)
	}
	return *failure
}
