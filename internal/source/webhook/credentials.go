package webhook

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// admits reports whether a request has the token or the password. If both are set, either will do.
func admits(in *Settings, r *http.Request) bool {
	hasToken, hasPassword := in.AuthToken.IsSet(), in.Password.IsSet()
	if hasToken && equal(tokenOf(r, in.AuthHeader), in.AuthToken.Reveal()) == 1 {
		return true
	}
	if hasPassword {
		username, password, _ := r.BasicAuth()
		return equal(username, in.Username)&equal(password, in.Password.Reveal()) == 1
	}
	return !hasToken
}

func tokenOf(r *http.Request, header string) string {
	if header != "" {
		return r.Header.Get(header)
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// equal compares digests, so that its time gives away neither a prefix nor the length.
func equal(given, secret string) int {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(a[:], b[:])
}

func challenge(in *Settings, header http.Header) {
	if in.Password.IsSet() {
		header.Add("WWW-Authenticate", `Basic realm="firehose", charset="UTF-8"`)
	}
	if in.AuthToken.IsSet() && in.AuthHeader == "" {
		header.Add("WWW-Authenticate", `Bearer realm="firehose"`)
	}
}

// withheld returns the headers that stay out of records. Those that the route
// checks always do. Other credentials are kept only for a sink that asks for them.
func withheld(settings Route) map[string]bool {
	in := settings.Settings
	names := map[string]bool{"Authorization": in.Reply != "sink", "Cookie": in.Reply != "sink"}
	for _, name := range settings.Forwarded {
		delete(names, http.CanonicalHeaderKey(name))
	}
	if in.Password.IsSet() || in.AuthToken.IsSet() && in.AuthHeader == "" {
		names["Authorization"] = true
	}
	names[http.CanonicalHeaderKey(in.AuthHeader)] = true
	// A caller must not pass these off as ours.
	for _, name := range [...]string{methodHeader, pathHeader, queryHeader, versionHeader} {
		names[http.CanonicalHeaderKey(name)] = true
	}
	return names
}
