package rig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
)

// MalformedEchoes starts servers whose answers repeat a request's header in a line that does not parse. It returns their URLs.
func MalformedEchoes(t T, header string) (urls []string) {
	for _, start := range []string{"HTTP/1.1 400 Bad Request\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = fmt.Fprintf(conn, "%srefused %s\r\n\r\n", start, r.Header.Get(header))
				_ = conn.Close()
			}
		}))
		t.Cleanup(server.Close)
		urls = append(urls, server.URL)
	}
	return urls
}
