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

	"github.com/firehose/firehose/internal/client/redact"
)

// Printer is an http.RoundTripper that prints a request, with its secrets
// masked, and answers 200 without sending it.
type Printer struct {
	Out io.Writer
	// CredentialsHeader names the header in which the real request would get its credentials, if it has any.
	CredentialsHeader string
	// Configured tells the settings' text in the next request from a record's fields.
	Configured redact.Configured
	// Reveal masks only the credentials, and not the other configured values that could be secret.
	Reveal bool
}

// RoundTrip implements http.RoundTripper.
func (p *Printer) RoundTrip(request *http.Request) (*http.Response, error) {
	secrets := &redact.Secrets{}
	if !p.Reveal {
		secrets = &redact.Of(request, p.Configured).Secrets
	}
	shown := func(name, value string) string {
		if redact.IsCredential(name) {
			return redact.Masked
		}
		return secrets.Mask(value)
	}
	address := request.URL.Scheme + "://" + request.URL.Host + secrets.Mask(request.URL.EscapedPath())
	if request.URL.RawQuery != "" {
		parameters := strings.Split(request.URL.RawQuery, "&")
		for i, parameter := range parameters {
			if name, value, _ := strings.Cut(parameter, "="); strings.Trim(value, "=") != "" {
				parameters[i] = name + "=" + shown(name, value)
			} else {
				parameters[i] = secrets.Mask(parameter)
			}
		}
		address += "?" + strings.Join(parameters, "&")
	}
	headers := maps.Clone(request.Header)
	if p.CredentialsHeader != "" {
		headers.Set(p.CredentialsHeader, redact.Masked)
	}
	var text strings.Builder
	fmt.Fprintln(&text, request.Method, address)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if values := headers[name]; len(values) > 0 {
			fmt.Fprintf(&text, "%s: %s\n", name, printable(shown(name, strings.Join(values, ", "))))
		}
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
