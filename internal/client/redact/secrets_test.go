package redact

import (
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func randomText(random *rand.Rand, alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

func TestEveryPartOfALongSecretIsFoundAndNothingElse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		secret, text := randomText(random, "ab", shortestPart+random.IntN(600)), randomText(random, "ab", random.IntN(200))
		want := make([]bool, len(text))
		for from := 0; from+shortestPart <= len(text); from++ {
			if strings.Contains(secret, text[from:from+shortestPart]) {
				copy(want[from:], slices.Repeat([]bool{true}, shortestPart))
			}
		}
		if got := (&Secrets{forms: formsOf(secret)}).find(text, false); !slices.Equal(got, want) {
			t.Fatalf("the secret %s gives %s, want %s", secret, withMasks(text, got), withMasks(text, want))
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	token := randomText(rand.New(rand.NewPCG(1, 2)), "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_", 1000)
	body := []byte(`{"error":"invalid_order","detail":"` + strings.Repeat("the order is not valid; ", 10) + `"}`)
	for name, credentials := range map[string][]string{"anonymous": nil, "token": {"Bearer " + token}} {
		request := &http.Request{
			URL:    &url.URL{Scheme: "https", Host: "api.test", Path: "/orders/ORD-00000001"},
			Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"firehose"}, "Authorization": credentials},
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Of(request, Configured{Templates: "https://api.test/orders/{$.id}"}).Excerpt(body, false)
			}
		})
	}
}
