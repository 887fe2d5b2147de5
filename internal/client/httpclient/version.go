package httpclient

import "net/http"

// Version chooses the version of HTTP.
type Version uint8

const (
	// Auto uses HTTP/2 if the server offers it in the TLS handshake, and otherwise HTTP/1.1.
	Auto Version = iota
	// HTTP1 uses only HTTP/1.1.
	HTTP1
	// HTTP2 uses only HTTP/2, also without TLS.
	HTTP2
)

// names returns the protocols that the TLS handshake offers.
func (v Version) names() []string {
	return [...][]string{Auto: {"h2", "http/1.1"}, HTTP1: {"http/1.1"}, HTTP2: {"h2"}}[v]
}

func (v Version) protocols() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(v != HTTP2)
	protocols.SetHTTP2(v != HTTP1)
	protocols.SetUnencryptedHTTP2(v == HTTP2)
	return &protocols
}

func (p *pool) useOnlyHTTP1(to origin) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onlyHTTP1[to] = true
}

func (p *pool) versionFor(to origin) Version {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.onlyHTTP1[to] {
		return HTTP1
	}
	return p.version
}
