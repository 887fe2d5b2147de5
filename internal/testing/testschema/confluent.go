package testschema

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Prefixed puts Confluent's wire-format prefix before a message. Without indexes it
// writes the short form, which means the first message of the schema.
func Prefixed(id uint32, message []byte, indexes ...int64) []byte {
	data := binary.AppendVarint(binary.BigEndian.AppendUint32([]byte{0}, id), int64(len(indexes)))
	for _, index := range indexes {
		data = binary.AppendVarint(data, index)
	}
	return append(data, message...)
}

// WithID puts the prefix of an Avro or a JSON Schema record before its data.
func WithID(id uint32, data string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, id), data...)
}

// Reference is an import of a registered schema.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Confluent is a registry with Confluent's REST API.
type Confluent struct {
	URL string

	mu        sync.Mutex
	replies   map[string][]byte
	requests  []string
	intercept func(http.ResponseWriter, *http.Request) bool
}

// NewConfluent starts a registry on loopback. It is closed when the test ends.
func NewConfluent(t testing.TB) *Confluent {
	c := &Confluent{replies: map[string][]byte{"/schemas/types": []byte(`["JSON","PROTOBUF","AVRO"]`)}}
	server := httptest.NewServer(http.HandlerFunc(c.serve))
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// Register stores a protobuf schema under an id.
func (c *Confluent) Register(id uint32, text string, references ...Reference) {
	c.store(fmt.Sprint("/schemas/ids/", id), text, references)
}

// RegisterAs stores a protobuf schema under the subject and version of a reference.
func (c *Confluent) RegisterAs(as Reference, text string, references ...Reference) {
	c.store(fmt.Sprint("/subjects/", url.PathEscape(as.Subject), "/versions/", as.Version), text, references)
}

func (c *Confluent) store(path, text string, references []Reference) {
	c.Store(path, Stored{Type: "PROTOBUF", Text: text, References: references})
}

// Stored is a schema of any type, as the registry gives it. An empty Type means Avro.
type Stored struct {
	ID         uint32      `json:"id,omitempty"`
	Subject    string      `json:"subject,omitempty"`
	Type       string      `json:"schemaType,omitempty"`
	Text       string      `json:"schema"`
	References []Reference `json:"references,omitempty"`
}

// Store makes the registry answer a path with a schema. If the path has a query, a request must have the same one.
func (c *Confluent) Store(path string, schema Stored) {
	reply, _ := json.Marshal(schema)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replies[path] = reply
}

// Intercept sets a function that sees each request before the registry does. That
// function returns true if it has answered the request. Pass nil to remove it.
func (c *Confluent) Intercept(intercept func(http.ResponseWriter, *http.Request) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.intercept = intercept
}

// Answer gives every request the same reply, until Intercept is called.
func (c *Confluent) Answer(status int, body string) {
	c.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
		return true
	})
}

// Requests returns the paths that were asked for.
func (c *Confluent) Requests() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.requests)
}

func (c *Confluent) serve(w http.ResponseWriter, r *http.Request) {
	path := r.URL.EscapedPath()
	c.mu.Lock()
	c.requests = append(c.requests, path)
	reply, intercept := c.replies[path+"?"+r.URL.RawQuery], c.intercept
	if reply == nil {
		reply = c.replies[path]
	}
	c.mu.Unlock()
	switch {
	case intercept != nil && intercept(w, r):
	case reply != nil:
		_, _ = w.Write(reply)
	case strings.HasPrefix(path, "/schemas/ids/"):
		http.Error(w, `{"error_code":40403,"message":"Schema not found"}`, http.StatusNotFound)
	case strings.HasPrefix(path, "/subjects/"):
		http.Error(w, `{"error_code":40401,"message":"Subject not found"}`, http.StatusNotFound)
	default:
		http.Error(w, `{"error_code":404,"message":"HTTP 404 Not Found"}`, http.StatusNotFound)
	}
}
