package httpclient

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func TestARequestHasTheBytesThatNetHTTPWrites(t *testing.T) {
	ordinary := 0
	for seed := range uint64(2000) {
		build := func() *http.Request {
			random := rand.New(rand.NewPCG(seed, 0))
			address := pick(random, "http://a", "https://a:8443", "http://[::1]:80", "http://user:word@a") + pick(random, "", "/", "/a%2Fb/é c", "//a") + pick(random, "", "?", "?a=1&b=%20")
			body := strings.Repeat("x", pick(random, 0, 1, 500, chunkBytes-1, 3*chunkBytes))
			request, err := http.NewRequest(pick(random, "GET", "PUT", "POST", "PATCH", "DELETE"), address, strings.NewReader(body))
			if err != nil {
				t.Fatal(err)
			}
			request.Host = pick(random, "", "", "other:1", "bücher.example")
			request.Header = http.Header{"User-Agent": {pick(random, "firehose", "")}, Resendable: nil}
			for range random.IntN(4) {
				request.Header.Add(pick(random, "A", "Z", "Content-Length", "Transfer-Encoding", "Host", "Connection"),
					pick(random, "", "1", " padded\t", "é", strings.Repeat("y", chunkBytes), "a\r\nB: c"))
			}
			return request
		}
		if !isOrdinary(build()) {
			continue
		}
		ordinary++
		var got, want bytes.Buffer
		if err := build().Write(&want); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if err := writeRequest(&got, build()); err != nil || got.String() != want.String() {
			t.Fatalf("seed %d: %v\n got %.300q\nwant %.300q", seed, err, got.String(), want.String())
		}
	}
	if ordinary < 1000 || ordinary > 1500 {
		t.Errorf("%d of 2000 requests were ordinary", ordinary)
	}
}
