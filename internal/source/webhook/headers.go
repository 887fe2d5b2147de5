package webhook

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/record"
)

// These record headers describe the request.
const (
	methodHeader  = "http_method"
	pathHeader    = "http_path"
	queryHeader   = "http_query"
	versionHeader = "http_version"
)

// appendHeaders appends a request's end-to-end headers, sorted by name, and then the headers that
// describe the request. Their names and values are stored in text.
func (rt *route) appendHeaders(headers []record.Header, text []byte, r *http.Request) ([]record.Header, []byte) {
	add := func(name, value string) {
		start := len(text)
		text = append(append(text, name...), value...)
		headers = append(headers, record.Header{Name: text[start : start+len(name)], Value: text[start+len(name):]})
	}
	connection := r.Header["Connection"]
	for name, values := range r.Header {
		if rt.excludedHeaders[name] || httpclient.IsHopByHop(name, connection...) {
			continue
		}
		for _, value := range values {
			add(name, value)
		}
	}
	add("Host", r.Host)
	slices.SortStableFunc(headers, func(a, b record.Header) int { return bytes.Compare(a.Name, b.Name) })
	add(methodHeader, r.Method)
	add(pathHeader, cmp.Or(r.URL.EscapedPath(), "/"))
	add(queryHeader, r.URL.RawQuery)
	add(versionHeader, r.Proto)
	return headers, text
}
