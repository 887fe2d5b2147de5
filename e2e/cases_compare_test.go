package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

type recordedRequest struct {
	Method, Target, Body string
	Headers              map[string]string
}

// requestDifferences compares requests by their parsed content, as a receiver would, and not
// byte by byte. It compares only the headers that appear in at least one wanted request.
func requestDifferences(want []recordedRequest, got []*rig.Request, batched bool) (differences []string) {
	var expected []*rig.Request
	names := http.Header{}
	for _, w := range want {
		header := http.Header{}
		for name, value := range w.Headers {
			header.Set(name, value)
		}
		maps.Copy(names, header)
		expected = append(expected, &rig.Request{Method: w.Method, Target: w.Target, Header: header, Body: []byte(w.Body)})
	}
	countRequests := func(requests []*rig.Request) map[string]int {
		counts := map[string]int{}
		for _, request := range requests {
			head := requestHead(request, slices.Sorted(maps.Keys(names)))
			var elements []json.RawMessage
			switch {
			case batched && len(request.Body) == 0:
				counts[head] = 1 // without a body, the number of records in a request is unknown
			case batched && json.Unmarshal(request.Body, &elements) == nil:
				for _, element := range elements {
					counts[head+" [] "+canonicalJSON(string(element))]++
				}
			default:
				counts[head+" "+canonicalJSON(string(request.Body))]++
			}
		}
		return counts
	}
	countDifference := countRequests(got)
	for line, count := range countRequests(expected) {
		countDifference[line] -= count
	}
	for _, line := range slices.Sorted(maps.Keys(countDifference)) {
		if count := countDifference[line]; count != 0 {
			differences = append(differences, fmt.Sprintf("%+d × %s", count, line))
		}
	}
	return differences
}

func requestHead(request *rig.Request, headers []string) string {
	path, query, _ := strings.Cut(request.Target, "?")
	segments := strings.Split(path, "/")
	parameters, err := url.ParseQuery(query)
	for i := 0; i < len(segments) && err == nil; i++ {
		segments[i], err = url.PathUnescape(segments[i])
	}
	if err != nil {
		return request.Method + " malformed " + request.Target
	}
	head := fmt.Sprintf("%s %q", request.Method, segments)
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		for _, value := range parameters[name] {
			head += fmt.Sprintf(" ?%q=%s", name, canonicalDocument(value))
		}
	}
	for _, name := range headers {
		for _, value := range request.Header[name] {
			head += fmt.Sprintf(" %s:%s", name, canonicalDocument(value))
		}
	}
	return head
}

// canonicalDocument is like canonicalJSON, but treats the text as JSON only if it is an object or an array.
func canonicalDocument(text string) string {
	if strings.IndexAny(text, "{[") == 0 {
		return canonicalJSON(text)
	}
	return "text" + strconv.Quote(text)
}

// canonicalJSON returns the same text for JSON values that are equal. It treats 100, 100.0
// and "100" as three different values.
func canonicalJSON(text string) string {
	var (
		members  map[string]json.RawMessage
		elements []json.RawMessage
		parts    []string
		str      string
	)
	switch raw := []byte(strings.TrimSpace(text)); {
	case !json.Valid(raw):
		return "text" + strconv.Quote(text)
	case raw[0] == '{' && json.Unmarshal(raw, &members) == nil:
		for _, name := range slices.Sorted(maps.Keys(members)) {
			value := canonicalJSON(string(members[name]))
			if (name == "logMessage" || name == "logKey") && value[0] == '"' && json.Unmarshal(members[name], &str) == nil {
				value = "string of " + canonicalDocument(str)
			}
			parts = append(parts, strconv.Quote(name)+":"+value)
		}
		return "{" + strings.Join(parts, ",") + "}"
	case raw[0] == '[' && json.Unmarshal(raw, &elements) == nil:
		for _, element := range elements {
			parts = append(parts, canonicalJSON(string(element)))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case raw[0] == '"' && json.Unmarshal(raw, &str) == nil:
		return strconv.Quote(str)
	default:
		if number, err := strconv.ParseFloat(string(raw), 64); err == nil && strings.ContainsAny(text, ".eE") {
			return strconv.FormatFloat(number, 'e', -1, 64)
		}
		return string(raw)
	}
}

func TestRequestComparisonDetectsDifferences(t *testing.T) {
	t.Parallel()
	const target, body = "/a%20b?x=1&y=2", `{"n":100,"logMessage":"{\"a\":1.0,\"b\":\"=\"}"}`
	want := []recordedRequest{{Method: "PUT", Target: target, Body: body, Headers: map[string]string{"x-id": "7"}}}
	for _, c := range []struct {
		target, id, body string
		times            int
		same             bool
	}{
		{"/%61%20b?y=2&x=1", "7", `{"logMessage":"{\"b\":\"\\u003d\", \"a\":1.00}", "n":100}`, 1, true},
		{target, "7", body, 0, false},
		{target, "7", body, 2, false},
		{target, "8", body, 1, false},
		{"/a+b?x=1&y=2", "7", body, 1, false},
		{"/a%20b?x=1%26y=2", "7", body, 1, false},
		{target, "7", strings.Replace(body, "100", "100.0", 1), 1, false},
		{target, "7", strings.Replace(body, "100", `"100"`, 1), 1, false},
		{target, "7", `{"n":100,"logMessage":{"a":1.0,"b":"="}}`, 1, false},
	} {
		request := &rig.Request{Method: "PUT", Target: c.target, Header: http.Header{"X-Id": {c.id}}, Body: []byte(c.body)}
		if differences := requestDifferences(want, slices.Repeat([]*rig.Request{request}, c.times), false); (differences == nil) != c.same {
			t.Errorf("%+v: differences %q", c, differences)
		}
	}
}
