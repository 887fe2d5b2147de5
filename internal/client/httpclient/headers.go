package httpclient

import (
	"net/http"
	"slices"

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
