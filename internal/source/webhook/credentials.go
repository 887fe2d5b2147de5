package webhook

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// isAuthorized reports whether a request has the route's token or password. If the route has both,
// either one is enough. If it has neither, every request is authorized.
func isAuthorized(in *Settings, r *http.Request) bool {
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

// equal returns 1 if the texts are equal, and otherwise 0. It compares their hashes, so that the time
// it takes reveals neither the secret's length nor a matching prefix.
func equal(given, secret string) int {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(a[:], b[:])
}

// addChallenges adds a WWW-Authenticate header for each standard scheme that the route accepts.
func addChallenges(in *Settings, header http.Header) {
	if in.Password.IsSet() {
		header.Add("WWW-Authenticate", `Basic realm="firehose", charset="UTF-8"`)
	}
	if in.AuthToken.IsSet() && in.AuthHeader == "" {
		header.Add("WWW-Authenticate", `Bearer realm="firehose"`)
	}
}

// excludedHeaders returns the request headers that are not copied into records. A header with the
// route's own credentials is always excluded. Otherwise Authorization, Cookie and the signature are
// copied only if the sink forwards them, or with SOURCE_HTTP_REPLY=sink.
func excludedHeaders(settings Route) map[string]bool {
	in := settings.Settings
	names := map[string]bool{"Authorization": in.Reply != "sink", "Cookie": in.Reply != "sink"}
	if in.Signature != nil {
		// Whoever has a record and its signature could send the request again.
		for _, name := range in.Signature.Headers() {
			names[name] = in.Reply != "sink"
		}
	}
	for _, name := range settings.Forwarded {
		delete(names, http.CanonicalHeaderKey(name))
	}
	if in.Password.IsSet() || in.AuthToken.IsSet() && in.AuthHeader == "" {
		names["Authorization"] = true
	}
	names[http.CanonicalHeaderKey(in.AuthHeader)] = true
	// The worker sets these headers itself, so a caller must not be able to forge them.
	for _, name := range [...]string{methodHeader, pathHeader, queryHeader, versionHeader} {
		names[http.CanonicalHeaderKey(name)] = true
	}
	return names
}
