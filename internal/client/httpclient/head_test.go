package httpclient

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"testing"
)

// Where both parsers would reuse the connection, they must agree on where the head and the body end.
func FuzzReadHead(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nab"))
	f.Add([]byte("HTTP/1.1 503 Busy\r\nRetry-After: 1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"))
	f.Add([]byte("HTTP/1.0 204 No Content\nConnection: keep-alive\n\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		request := &http.Request{Method: http.MethodPut}
		ours, theirs := bufio.NewReader(bytes.NewReader(data)), bufio.NewReader(bytes.NewReader(data))
		got, frame, err := readHead(ours, request)
		want, wantErr := http.ReadResponse(theirs, request)
		if wantErr != nil || want.StatusCode < http.StatusOK {
			return
		}
		if err != nil || got.StatusCode != want.StatusCode {
			t.Fatalf("got %v and %v, want status %d", got, err, want.StatusCode)
		}
		if got.Close || want.Close || frame.err != nil {
			return
		}
		rest, _ := io.ReadAll(ours)
		wantRest, _ := io.ReadAll(theirs)
		if !bytes.Equal(rest, wantRest) || want.Body != http.NoBody && frame.length != want.ContentLength {
			t.Fatalf("%+v before %q, want the length %d before %q", frame, rest, want.ContentLength, wantRest)
		}
	})
}
