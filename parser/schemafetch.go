package parser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/client/redact"
	"github.com/firehose/firehose/record"
)

const (
	defaultTimeout = 10 * time.Second
	maxRedirects   = 5
)

var errNoURL = errors.New("the URL of the schema registry is not set")

// registry makes requests to a schema registry.
type registry struct {
	url     string
	headers http.Header
	client  http.Client
}

func newRegistry(address string, headers http.Header, transport http.RoundTripper, timeout time.Duration) registry {
	return registry{url: strings.TrimSpace(address), headers: headers.Clone(), client: http.Client{
		Transport: transport, Timeout: cmp.Or(timeout, defaultTimeout), CheckRedirect: stayOnHost,
	}}
}

// stayOnHost refuses a redirect to another host or scheme, because the transport may
// add credentials to the request.
func stayOnHost(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; len(via) > maxRedirects || next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		return http.ErrUseLastResponse
	}
	return nil
}

// unavailableError makes an error match record.ErrUnavailable without changing its text.
type unavailableError struct{ error }

func (o unavailableError) Unwrap() []error { return []error{o.error, record.ErrUnavailable} }

// statusError is the error for a response whose status is not 2xx.
type statusError struct {
	status int
	body   []byte
	text   string
}

func (r *statusError) Error() string { return r.text }

// get appends path and query to the registry's URL, and downloads the result. The
// path must already be escaped.
func (r *registry) get(ctx context.Context, path, query string) ([]byte, error) {
	if r.url == "" {
		return nil, errNoURL
	}
	target, err := url.Parse(r.url)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, fmt.Errorf("%s is not an http or https URL", httpclient.Redact(r.url))
	}
	if path != "" {
		target.RawPath = strings.TrimRight(target.EscapedPath(), "/") + path
		target.Path, err = url.PathUnescape(target.RawPath)
		if err != nil {
			return nil, err
		}
	}
	target.RawQuery = strings.Trim(target.RawQuery+"&"+query, "&")
	body, err := r.download(ctx, target.String())
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("GET %s: %w", httpclient.Redact(target.String()), err)
	}
	return body, nil
}

func (r *registry) download(ctx context.Context, target string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, httpclient.Cause(err)
	}
	for name, values := range r.headers {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := r.client.Do(request)
	if err != nil {
		return nil, unavailableError{r.secretsOf(request).Error(httpclient.Cause(err))}
	}
	defer response.Body.Close()
	request = cmp.Or(response.Request, request) // this one has the credentials that the transport has added
	if response.StatusCode/100 != 2 {
		return nil, errorForStatus(response, r.secretsOf(request))
	}
	if response.ContentLength > maxSchemaBytes {
		return nil, errTooLarge
	}
	body, truncated, err := httpclient.ReadBody(response, maxSchemaBytes)
	switch {
	case truncated:
		return nil, errTooLarge
	case err != nil && !errors.Is(err, httpclient.ErrUnsupportedEncoding):
		return nil, unavailableError{r.secretsOf(request).Error(err)}
	}
	return body, err
}

// secretsOf leaves out the part of the path that names a subject or a version.
func (r *registry) secretsOf(request *http.Request) *redact.Request {
	return redact.Of(request, redact.Configured{Templates: r.url, Header: r.headers})
}

func errorForStatus(response *http.Response, secrets *redact.Request) error {
	const bodyLimit = 16 << 10
	body, _, err := httpclient.ReadBody(response, bodyLimit)
	status := response.StatusCode
	r := &statusError{status: status, body: body, text: fmt.Sprintf("status %d", status)}
	if location := response.Header.Get("Location"); location != "" {
		r.text += ", a redirect to " + httpclient.Redact(location) + " that is not followed"
	} else if excerpt := secrets.Excerpt(body, err != nil); excerpt != "" {
		r.text += ": " + excerpt
	}
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return unavailableError{r}
	}
	return r
}
