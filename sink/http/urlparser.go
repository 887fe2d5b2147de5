package httpsink

import (
	"net/url"
	"strings"
	"sync/atomic"
)

// urlParser gives the results of url.Parse. It saves most of that function's cost for the
// usual URL, which has the same origin as the first one, and a path that needs no escaping.
type urlParser struct{ origin atomic.Pointer[origin] }

type origin struct{ text, scheme, host string }

func (p *urlParser) parse(text string) (*url.URL, error) {
	known := p.origin.Load()
	if known != nil {
		if path, ok := strings.CutPrefix(text, known.text); ok && isPlainPath(path) {
			return &url.URL{Scheme: known.scheme, Host: known.host, Path: path}, nil
		}
	}
	parsed, err := url.Parse(text)
	if known == nil && err == nil && parsed.Scheme != "" && parsed.Host != "" {
		bare := url.URL{Scheme: parsed.Scheme, Host: parsed.Host}
		p.origin.Store(&origin{bare.String(), bare.Scheme, bare.Host})
	}
	return parsed, err
}

func isPlainPath(path string) bool {
	for _, c := range []byte(path) {
		// The range before '9' has the hyphen, the dot and the slash.
		if isPlain := '-' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_'; !isPlain {
			return false
		}
	}
	return strings.HasPrefix(path, "/")
}
