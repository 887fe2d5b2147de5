package httpclient

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printer is an http.RoundTripper that prints a request, with its credentials
// masked, and answers 200 without sending it.
type Printer struct {
	Out io.Writer
	// Authorized reports whether the real request would get an Authorization header.
	Authorized bool
}

// RoundTrip implements http.RoundTripper.
func (p Printer) RoundTrip(request *http.Request) (*http.Response, error) {
	address := *request.URL
	parameters := strings.Split(address.RawQuery, "&")
	for i, parameter := range parameters {
		if name, _, _ := strings.Cut(parameter, "="); isCredential(name) {
			parameters[i] = name + "=" + masked
		}
	}
	address.User, address.RawQuery = nil, strings.Join(parameters, "&")
	headers := MaskHeaders(request.Header)
	if p.Authorized {
		headers["Authorization"] = masked
	}
	var text strings.Builder
	fmt.Fprintln(&text, request.Method, address.String())
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		fmt.Fprintf(&text, "%s: %s\n", name, printable(headers[name]))
	}
	if request.Body != nil {
		defer request.Body.Close()
		body, _, err := ReadBody(&http.Response{Header: request.Header, Body: request.Body, ContentLength: -1}, 1<<30)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(&text, "\n%s\n", printable(strings.TrimSuffix(string(body), "\n")))
	}
	_, err := fmt.Fprintln(p.Out, text.String())
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, err
}

// printable quotes text that has control characters or invalid UTF-8, so that a terminal does not interpret it.
func printable(text string) string {
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, isControl) {
		return fmt.Sprintf("(%d bytes, quoted) %q", len(text), text)
	}
	return text
}
