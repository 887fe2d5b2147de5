package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
)

// exitAtEnd makes a worker exit once it has settled every record that the source has.
var exitAtEnd = rig.Env{"APPLICATION_DRAIN_ENABLE": "true"}

// jsonInput sends each JSON value as it is.
var jsonInput = rig.Env{"INPUT_SCHEMA_DATA_TYPE": "json", "SINK_HTTP_DATA_FORMAT": "raw", "SINK_HTTP_SERVICE_URL": "{{SINK}}/in"}

// markLong leaves the test out of `go test -short`. Call it first in a test that takes more than about
// two seconds or much memory. A few such tests stay in the short run, to cover the main guarantees.
func markLong(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("this test is long, and -short is set")
	}
}

// newRig marks the test as parallel, and starts a rig with one partition.
func newRig(t *testing.T) *rig.Rig {
	t.Helper()
	t.Parallel()
	return rig.New(t, rig.Config{})
}

// deliver produces the records, runs a worker until it has settled them all, and returns
// the accepted requests.
func deliver(r *rig.Rig, records []*kgo.Record, envs ...rig.Env) []*rig.Request {
	r.Kafka.Produce(records...)
	r.Start(append(envs, exitAtEnd)...).WaitClean()
	return r.Endpoint.Accepted()
}

// values makes records without keys. Such records are delivered in partition order.
func values(texts ...string) (records []*kgo.Record) {
	for _, text := range texts {
		records = append(records, &kgo.Record{Value: []byte(text)})
	}
	return records
}

func orders(count int) []*kgo.Record { return rig.Orders{Count: count}.Records() }

func mapped[T, U any](items []T, part func(T) U) (parts []U) {
	for _, item := range items {
		parts = append(parts, part(item))
	}
	return parts
}

func bodies(requests []*rig.Request) []string {
	return mapped(requests, func(r *rig.Request) string { return string(r.Body) })
}

func requestLines(requests []*rig.Request) []string {
	return mapped(requests, func(r *rig.Request) string { return r.Method + " " + r.Target + " " + string(r.Body) })
}

func valuesOf(records []*kgo.Record) []string {
	return mapped(records, func(r *kgo.Record) string { return string(r.Value) })
}

func headerOf(record *kgo.Record, name string) string {
	for _, h := range record.Headers {
		if strings.EqualFold(h.Key, name) {
			return string(h.Value)
		}
	}
	return ""
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.2000q\nwant %.2000q", what, jsonOf(got), jsonOf(want))
	}
}

func jsonOf[T any](value T) []byte {
	text, _ := json.Marshal(value) // the text is used only in a failure message
	return text
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%.4000s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Fatalf("%q should not appear in: %.600s", part, text[max(0, at-300):])
		}
	}
}

// exitsWith waits for the worker to exit, and checks its exit code and that its output contains the words.
func exitsWith(t *testing.T, worker *rig.Worker, code int, words ...string) {
	t.Helper()
	equal(t, "the exit code", worker.Wait(), code)
	contains(t, worker.Output(), words...)
}

// writeFile writes or replaces a file atomically, as Kubernetes does, and returns its path.
func writeFile(t *testing.T, folder, name, content string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Must(t, os.WriteFile(path+".new", []byte(content), 0o600))
	rig.Must(t, os.Rename(path+".new", path))
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(content)
}

// httpResult is a response whose body has been read. If no response came, status is 0
// and body holds the error.
type httpResult struct {
	status int
	header http.Header
	body   string
}

var plainClient = &http.Client{Timeout: rig.WaitTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}

// call sends a request. The headers are given as pairs: name, value, name, value.
func call(client *http.Client, method, url, body string, headers ...string) httpResult {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return httpResult{body: err.Error()}
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	if err != nil {
		return httpResult{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return httpResult{body: err.Error()}
	}
	return httpResult{response.StatusCode, response.Header, string(text)}
}

func post(url, body string, headers ...string) httpResult {
	return call(plainClient, http.MethodPost, url, body, headers...)
}

func (a httpResult) is(t *testing.T, status int, words ...string) httpResult {
	t.Helper()
	if a.status != status {
		t.Fatalf("status %d, want %d: %.500s", a.status, status, a.body)
	}
	contains(t, a.body, words...)
	return a
}

func compressed[W io.WriteCloser](t *testing.T, text string, newWriter func(io.Writer) W) string {
	t.Helper()
	var buffer bytes.Buffer
	writer := newWriter(&buffer)
	_, err := io.WriteString(writer, text)
	rig.Must(t, err)
	rig.Must(t, writer.Close())
	return buffer.String()
}

func decompressed[R io.Reader](t *testing.T, data []byte, newReader func(io.Reader) (R, error)) string {
	t.Helper()
	reader, err := newReader(bytes.NewReader(data))
	rig.Must(t, err)
	text, err := io.ReadAll(reader)
	rig.Must(t, err)
	return string(text)
}

// docBlocks returns the code blocks in the given language under a heading of a Markdown page.
func docBlocks(t *testing.T, page, heading, language string) (blocks []string) {
	t.Helper()
	_, section, _ := strings.Cut(readFile(t, rig.Path(t, page)), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, rest := range strings.Split(section, "```"+language+"\n")[1:] {
		block, _, _ := strings.Cut(rest, "```")
		blocks = append(blocks, block)
	}
	if blocks == nil {
		t.Fatalf("%s has no %s block under %q", page, language, heading)
	}
	return blocks
}

// withLocalHosts replaces the example hosts in a text. The replacements are given as pairs:
// old, new, old, new. It fails the test if an example host is left, so that no worker connects to one.
func withLocalHosts(t *testing.T, text string, replacements ...string) string {
	t.Helper()
	text = strings.NewReplacer(replacements...).Replace(text)
	lacks(t, text, "example.com", "kafka:9092", "localhost:")
	return text
}
