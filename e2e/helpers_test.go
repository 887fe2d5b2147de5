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

// drain makes a worker exit once it has settled what the source holds.
var drain = rig.Env{"APPLICATION_DRAIN_ENABLE": "true"}

// jsonInput sends each JSON value as it is.
var jsonInput = rig.Env{"INPUT_SCHEMA_DATA_TYPE": "json", "SINK_HTTP_DATA_FORMAT": "raw", "SINK_HTTP_SERVICE_URL": "{{SINK}}/in"}

// newRig marks the test as parallel, and starts a rig with one partition.
func newRig(t *testing.T) *rig.Rig {
	t.Helper()
	t.Parallel()
	return rig.New(t, rig.Config{})
}

// deliver produces the records, drains them, and returns the accepted requests.
func deliver(r *rig.Rig, records []*kgo.Record, envs ...rig.Env) []*rig.Request {
	r.Kafka.Produce(records...)
	r.Start(append(envs, drain)...).WaitClean()
	return r.Endpoint.Accepted()
}

// values makes records without keys, which therefore keep their order.
func values(texts ...string) (records []*kgo.Record) {
	for _, text := range texts {
		records = append(records, &kgo.Record{Value: []byte(text)})
	}
	return records
}

func orders(count int) []*kgo.Record { return rig.Orders{Count: count}.Records() }

func each[T, U any](items []T, part func(T) U) (parts []U) {
	for _, item := range items {
		parts = append(parts, part(item))
	}
	return parts
}

func bodies(requests []*rig.Request) []string {
	return each(requests, func(r *rig.Request) string { return string(r.Body) })
}

func requestLines(requests []*rig.Request) []string {
	return each(requests, func(r *rig.Request) string { return r.Method + " " + r.Target + " " + string(r.Body) })
}

func valuesOf(records []*kgo.Record) []string {
	return each(records, func(r *kgo.Record) string { return string(r.Value) })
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
	text, _ := json.Marshal(value) // only for a message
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
			t.Fatalf("%q stands in: %.600s", part, text[max(0, at-300):])
		}
	}
}

// fails expects an exit code, and words in the output.
func fails(t *testing.T, worker *rig.Worker, code int, words ...string) {
	t.Helper()
	equal(t, "the exit code", worker.Wait(), code)
	contains(t, worker.Output(), words...)
}

// writeFile replaces a file in one step, as Kubernetes does, and returns its path.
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

// answer is a response that has been read. Its status is 0 if none came, and then the body says why.
type answer struct {
	status int
	header http.Header
	body   string
}

var plainClient = &http.Client{Timeout: rig.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}

// call sends a request. Headers come as name, value, name, value.
func call(client *http.Client, method, url, body string, headers ...string) answer {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return answer{body: err.Error()}
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{response.StatusCode, response.Header, string(text)}
}

func post(url, body string, headers ...string) answer {
	return call(plainClient, http.MethodPost, url, body, headers...)
}

func (a answer) is(t *testing.T, status int, words ...string) answer {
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

func expanded[R io.Reader](t *testing.T, data []byte, newReader func(io.Reader) (R, error)) string {
	t.Helper()
	reader, err := newReader(bytes.NewReader(data))
	rig.Must(t, err)
	text, err := io.ReadAll(reader)
	rig.Must(t, err)
	return string(text)
}

// docBlocks returns the fenced blocks of a language under a heading of a page.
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

// localized replaces a text's example hosts, given as old, new, old, new. None may be left.
func localized(t *testing.T, text string, replacements ...string) string {
	t.Helper()
	text = strings.NewReplacer(replacements...).Replace(text)
	lacks(t, text, "example.com", "kafka:9092", "localhost:")
	return text
}
