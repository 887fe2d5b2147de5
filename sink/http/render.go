package httpsink

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/record"
	"github.com/firehose/firehose/template"
)

// target is what a record's request has that the sink's others may not. As
// Rendered.Target it is a line each for the method, the URL and the CSV header,
// then a line for each header. It is empty when there is none of these.
type target struct {
	method, url, csvHeader, headers []byte
}

// tombstoneMethod stands for a DELETE that has no body, whatever the framing.
const tombstoneMethod = "-"

func (t *target) appendTo(dst []byte) []byte {
	if len(t.method)+len(t.url)+len(t.csvHeader)+len(t.headers) == 0 {
		return dst
	}
	for _, line := range [...][]byte{t.method, t.url, t.csvHeader} {
		dst = append(append(dst, line...), '\n')
	}
	return append(dst, t.headers...)
}

func parseTarget(text []byte) (t target) {
	t.method, text, _ = bytes.Cut(text, []byte{'\n'})
	t.url, text, _ = bytes.Cut(text, []byte{'\n'})
	t.csvHeader, t.headers, _ = bytes.Cut(text, []byte{'\n'})
	return t
}

var requests = sync.Pool{New: func() any { return new(template.Request) }}

// Renderer returns a function that renders records for this sink by a plan. It
// is safe in parallel. All of a sink's plans must come from one template.Spec.
func (s *Sink) Renderer(plan *template.Plan) (func(*record.Rendered) error, error) {
	constant, err := s.constantParts(plan)
	if err != nil {
		return nil, err
	}
	s.constant.Store(constant)
	var csvHeader []byte
	if s.options.CSVHeader {
		csvHeader = plan.CSVHeader()
	}
	return func(r *record.Rendered) error {
		t := target{csvHeader: csvHeader}
		if len(csvHeader) > 0 {
			r.PreambleBytes = len(csvHeader) + len("\n")
		}
		if r.Value == nil {
			switch s.options.Tombstones {
			case SkipTombstones:
				return record.ErrSkipped
			case FailTombstones:
				return record.Invalid(errors.New("the value is null, and SINK_HTTP_TOMBSTONE is fail"))
			case DeleteTombstones:
				t.method, r.Alone = []byte(tombstoneMethod), true
			}
		}
		out := requests.Get().(*template.Request)
		defer requests.Put(out)
		// The plan writes into the record's buffer, which saves a copy.
		out.Body = r.Body
		err := plan.Render(&r.Record, out)
		if r.Body, out.Body = out.Body, nil; err != nil {
			return err
		}
		t.url = out.URL
		if s.options.ForwardTarget {
			if err := forwardTarget(&t, constant, &r.Record); err != nil {
				return record.Invalid(err)
			}
		}
		if len(s.options.ForwardHeaders) > 0 {
			out.Headers = s.appendForwarded(out.Headers, constant, &r.Record)
		}
		t.headers = out.Headers
		r.Target = t.appendTo(r.Target)
		return nil
	}, nil
}

// forwardTarget puts the inbound request's path and query after the configured
// ones. The host is never the caller's to choose, nor a path above the configured one.
func forwardTarget(t *target, constant *constantParts, r *record.Record) error {
	base := string(t.url)
	if base == "" {
		base = constant.url.String()
	}
	base, query, _ := strings.Cut(base, "?")
	if path, ok := r.Header("http_path"); ok {
		plain, err := url.PathUnescape(string(path))
		segments := strings.FieldsFunc(plain, func(r rune) bool { return r == '/' || r == '\\' || r == ';' })
		if err != nil || !bytes.HasPrefix(path, []byte("/")) || bytes.ContainsAny(path, "?# ") || slices.Contains(segments, "..") {
			return errors.New("http_path must start with / and have no .. segment")
		}
		base = strings.TrimSuffix(base, "/") + string(path)
	}
	if more, _ := r.Header("http_query"); len(more) > 0 {
		query = strings.TrimPrefix(query+"&"+strings.NewReplacer(" ", "%20", "#", "%23").Replace(string(more)), "&")
	}
	if query != "" {
		base += "?" + query
	}
	if _, err := url.Parse(base); err != nil {
		return errors.New("http_path and http_query do not make a URL")
	}
	t.url = []byte(base)
	if method, ok := r.Header("http_method"); ok && t.method == nil {
		if !httpguts.ValidHeaderFieldName(string(method)) || string(method) == tombstoneMethod || string(method) == http.MethodConnect {
			return fmt.Errorf("http_method %q cannot be forwarded", method)
		}
		t.method = method
	}
	return nil
}

// appendForwarded adds the record's headers to those that the plan rendered.
func (s *Sink) appendForwarded(lines []byte, constant *constantParts, r *record.Record) []byte {
	rendered := lines
	connection, _ := r.Header("Connection")
	for _, h := range r.Headers {
		name := string(h.Name)
		wanted := slices.ContainsFunc(s.options.ForwardHeaders, func(listed string) bool {
			return strings.EqualFold(listed, name) || listed == "*" && !describesRequest(name)
		})
		if !wanted || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(string(h.Value)) {
			continue
		}
		name = http.CanonicalHeaderKey(name)
		if httpclient.IsHopByHop(name, string(connection)) || constant.reserved[name] || hasHeader(rendered, name) {
			continue
		}
		lines = append(append(append(append(lines, name...), ':'), h.Value...), '\n')
	}
	return lines
}

func describesRequest(name string) bool {
	return name == "http_method" || name == "http_path" || name == "http_query" || name == "http_version"
}

func hasHeader(lines []byte, name string) bool {
	for line := range bytes.Lines(lines) {
		if found, _, _ := bytes.Cut(line, []byte{':'}); bytes.EqualFold(found, []byte(name)) {
			return true
		}
	}
	return false
}
