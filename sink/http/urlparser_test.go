package httpsink

import (
	"net/url"
	"reflect"
	"testing"
)

func TestTheURLParserAgreesWithNetURL(t *testing.T) {
	origins := []string{"https://a.example", "HTTP://a.example:80", "http://user:word@a.example", "http://[::1%25en0]:8", "//a.example", "mailto:a"}
	rests := []string{"", "/", "//b", "/orders/A-1_b.c", ".evil.example/x", "0/x", "/../x"}
	for c := range 256 {
		rests = append(rests, "/a"+string([]byte{byte(c)})+"41")
	}
	for _, first := range origins {
		var p urlParser
		_, _ = p.parse(first + "/first")
		for _, origin := range origins {
			for _, rest := range rests {
				want, wantErr := url.Parse(origin + rest)
				if got, err := p.parse(origin + rest); !reflect.DeepEqual(got, want) || (err == nil) != (wantErr == nil) {
					t.Errorf("%q after %q: got %#v, want %#v", origin+rest, first, got, want)
				}
			}
		}
	}
}
