package httpclient

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// hopByHop are the headers that describe one connection, or how a body is encoded on it. They would be
// wrong on another connection.
var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
	"Transfer-Encoding", "Upgrade", "Expect", "Content-Length", "Content-Encoding",
}

// IsHopByHop reports whether a header, by its canonical name, must not be
// passed on. The Connection header's values can name more of them.
func IsHopByHop(name string, connection ...string) bool {
	return slices.Contains(hopByHop, name) || httpguts.HeaderValuesContainsToken(connection, name)
}

// EndToEnd returns the headers that may be passed on.
func EndToEnd(header http.Header) http.Header {
	kept := make(http.Header, len(header))
	for name, values := range header {
		if !IsHopByHop(name, header["Connection"]...) {
			kept[name] = values
		}
	}
	return kept
}

var (
	credentialName = regexp.MustCompile(`(?i)auth|token|secret|passw|cookie|credential|signature|session|key|jwt`)
	harmlessName   = regexp.MustCompile(`(?i)idempotency`)
)

func isCredential(name string) bool {
	return credentialName.MatchString(name) && !harmlessName.MatchString(name)
}

const masked = "[masked]"

// MaskHeaders returns headers for a log, without the values of those whose
// names suggest credentials.
func MaskHeaders(header http.Header) map[string]string {
	shown := make(map[string]string, len(header))
	for name, values := range header {
		if len(values) == 0 {
			continue
		}
		if shown[name] = masked; !isCredential(name) {
			shown[name] = strings.Join(values, ", ")
		}
	}
	return shown
}

// Excerpt returns the start of a response's body as one line. Servers often repeat the credentials
// that they refuse, so the request's credentials are masked.
func Excerpt(request *http.Request, body []byte) string {
	const length, shortestSecret = 512, 4
	for _, named := range []map[string][]string{request.Header, request.URL.Query()} {
		for name, values := range named {
			if !isCredential(name) {
				continue
			}
			for _, value := range values {
				// Mask only the last word, because the value may start with a scheme such as Bearer.
				if secret := value[strings.LastIndexByte(value, ' ')+1:]; len(secret) >= shortestSecret {
					body = bytes.ReplaceAll(body, []byte(secret), []byte(masked))
				}
			}
		}
	}
	text := strings.Join(strings.Fields(strings.ToValidUTF8(string(body[:min(len(body), length)]), "?")), " ")
	if len(body) > length {
		text += "..."
	}
	return text
}
