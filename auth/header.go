package auth

import (
	"encoding/base64"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
)

// Basic adds HTTP Basic credentials to every request, and replaces any existing
// Authorization header. It does not send them after a redirect to another host.
func Basic(next http.RoundTripper, user string, password Secret) http.RoundTripper {
	return &authorizer{orDefault(next), "Authorization", derived[[]string]{secret: password, derive: func(password string) ([]string, bool) {
		return []string{"Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}, true
	}}}
}

// Bearer adds a token to every request, and replaces any existing Authorization
// header. It does not send the token after a redirect to another host. If the token
// is unset, requests are not changed.
func Bearer(next http.RoundTripper, token Secret) http.RoundTripper {
	if !token.IsSet() {
		return orDefault(next)
	}
	return &authorizer{orDefault(next), "Authorization", derived[[]string]{secret: token, derive: func(token string) ([]string, bool) {
		return []string{"Bearer " + strings.TrimSpace(token)}, true
	}}}
}

// Header puts a secret, such as an API key, into the named header of every request, and
// replaces any existing value. It does not send the secret after a redirect to another
// host. If the secret is unset, requests are not changed.
func Header(next http.RoundTripper, name string, value Secret) http.RoundTripper {
	if !value.IsSet() {
		return orDefault(next)
	}
	return &authorizer{orDefault(next), http.CanonicalHeaderKey(name), derived[[]string]{secret: value, derive: func(value string) ([]string, bool) {
		return []string{strings.TrimSpace(value)}, true
	}}}
}

type authorizer struct {
	next   http.RoundTripper
	name   string
	header derived[[]string]
}

func (a *authorizer) RoundTrip(req *http.Request) (*http.Response, error) {
	if redirectedAway(req) {
		return a.next.RoundTrip(req)
	}
	return a.next.RoundTrip(withHeader(req, a.name, a.header.get()))
}

// derived caches a value that is computed from a secret. The value is computed again
// only when the secret changes.
type derived[T any] struct {
	secret Secret
	derive func(secret string) (value T, ok bool)
	last   atomic.Pointer[derivation[T]]
}

type derivation[T any] struct {
	from  string
	value T
}

// get returns the value for the current secret. If no value can be computed from
// that secret, it returns the previous one.
func (d *derived[T]) get() T {
	secret, last := d.secret.Reveal(), d.last.Load()
	if last != nil && last.from == secret {
		return last.value
	}
	value, ok := d.derive(secret)
	if !ok && last != nil {
		value = last.value
	}
	d.last.Store(&derivation[T]{secret, value})
	return value
}

func withHeader(req *http.Request, name string, value []string) *http.Request {
	req = withOwnHeader(req, 1)
	req.Header[name] = value
	return req
}

// withOwnHeader returns a copy of req with its own header map, which has room for
// extra headers. A RoundTripper must not change its caller's request.
func withOwnHeader(req *http.Request, extra int) *http.Request {
	clone := *req
	clone.Header = make(http.Header, len(req.Header)+extra)
	maps.Copy(clone.Header, req.Header)
	return &clone
}

// redirectedAway reports whether redirects have led the client to another host, or
// from https to http. http.Client removes credentials in that case, but it cannot
// remove those that its transport adds.
func redirectedAway(req *http.Request) bool {
	first := req
	for first.Response != nil && first.Response.Request != nil {
		first = first.Response.Request
	}
	return first != req && (first.URL.Host != req.URL.Host || first.URL.Scheme == "https" && req.URL.Scheme != "https")
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// failUnsent returns err for a request that was not sent. A RoundTripper must close
// the request's body in that case too.
func failUnsent(req *http.Request, err error) (*http.Response, error) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return nil, err
}

func orDefault(transport http.RoundTripper) http.RoundTripper {
	if transport == nil {
		return http.DefaultTransport
	}
	return transport
}
