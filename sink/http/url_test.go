package httpsink

import (
	"math/rand/v2"
	"net/url"
	"reflect"
	"testing"
)

func TestAURLParsesTheSameWhateverCameBeforeIt(t *testing.T) {
	origins := []string{"http://a.test", "http://a.test:80", "http://a.test.example", "HTTP://a.test", "https://a.test", "http://me:pw@a.test", "http://[::1%25lo]", "http:", "http://", ""}
	parts := []string{"/", "/", "/orders", "ORD-1_a.b~", "?", "?a=b", "&", "%2F", "%", "+", "#", "@b.test", ":1", " ", "\n", "é", "*", "//"}
	random := rand.New(rand.NewPCG(1, 2))
	var parser urlParser
	origin := origins[0]
	for range 50_000 {
		if random.IntN(5) == 0 {
			origin = origins[random.IntN(len(origins))]
		}
		text := origin
		for range random.IntN(5) {
			text += parts[random.IntN(len(parts))]
		}
		want, wantErr := url.Parse(text)
		if got, err := parser.parse(text); !reflect.DeepEqual(got, want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("%q gives %#v and %v, want %#v and %v", text, got, err, want, wantErr)
		}
	}
}
