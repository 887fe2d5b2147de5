package redact_test

import (
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/firehose/firehose/internal/client/redact"
)

func secretsOf(target, templates string, headers ...string) *redact.Request {
	request := httptest.NewRequest(http.MethodPut, "http://api.test"+target, nil)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	return redact.Of(request, redact.Configured{Templates: templates})
}

func escapeEach(format string) func(string) string {
	return func(text string) (escaped string) {
		for _, r := range text {
			escaped += fmt.Sprintf(format, r)
		}
		return escaped
	}
}

var escapings = map[string]func(string) string{
	"none": strings.Clone, "query": url.QueryEscape, "path": url.PathEscape, "HTML": html.EscapeString, "HTML by number": escapeEach("&#x%x;"),
	"JSON": func(text string) string {
		quoted, _ := json.Marshal(text)
		return strings.ReplaceAll(string(quoted[1:len(quoted)-1]), "/", `\/`)
	},
	"JSON by number": func(text string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(text)) {
			escaped += fmt.Sprintf(`\u%04X`, unit)
		}
		return escaped
	},
}

func TestASecretIsMaskedUnderAnyTwoEscapings(t *testing.T) {
	for _, secret := range []string{"a/b+c=", `p&s "w\d<é😀`, "xoxb-1/2+3=4&5 6%7'89012345678"} {
		var secrets redact.Secrets
		secrets.Add(secret)
		for innerName, inner := range escapings {
			for outerName, outer := range escapings {
				if got := secrets.Mask("no (" + outer(inner(secret)) + ") here"); got != "no ([masked]) here" {
					t.Errorf("%s in %s in %s: %s", secret, innerName, outerName, got)
				}
			}
		}
	}
}

func TestAnExcerptShowsNoPartOfASecretWhereverItEnds(t *testing.T) {
	const secret = "Zq9/Zq8+Zq7/Zq6+Zq5/Zq4"
	var secrets redact.Secrets
	secrets.Add(secret)
	for name, escape := range escapings {
		for padding := 380; padding < 512; padding++ {
			before := strings.Repeat(".", padding)
			if got := secrets.Excerpt([]byte(before+escape(secret)+strings.Repeat(".", 2000)), false); strings.Trim(got, ".") != redact.Masked {
				t.Fatalf("%s after %d bytes: %s", name, padding, got[padding:])
			}
		}
	}
	if got := secrets.Excerpt([]byte("bad key "+secret[:7]), true); got != "bad key [masked]" {
		t.Errorf("a body that was cut: %s", got)
	}
	if got := secrets.Mask("bad key " + strings.ToLower(secret[:14]) + "..."); got != "bad key [masked]..." {
		t.Errorf("a secret that the server shortened: %s", got)
	}
}

func TestEachPlaceInARequestCanHoldASecret(t *testing.T) {
	for secret, secrets := range map[string]*redact.Request{
		"XXXXXXXXXXXXXXXXXXXXXXXX": secretsOf("/services/T0123/B0456/XXXXXXXXXXXXXXXXXXXXXXXX", ""),
		"o1x2y3z":                  secretsOf("/hooks/catch/123456/o1x2y3z/", ""),
		"AAHdqTcvCH1vGWJxfSeof":    secretsOf("/bot1234:AAHdqTcvCH1vGWJxfSeof/sendMessage", ""),
		"a b/c;1":                  secretsOf("/?team=a+b%2Fc;1", ""),
		"sesame":                   secretsOf("/?code=sesame", ""),
		"dG9rZW4":                  secretsOf("/?dG9rZW4=", ""),
		"open sesame":              secretsOf("/", "", "X-Team", "open sesame"),
		"c00kie":                   secretsOf("/", "", "Cookie", "a=b; id=c00kie"),
		"pass":                     secretsOf("/", "", "Authorization", "Basic YW5uOnBhc3M="),
		"sk_test_1":                secretsOf("/", "", "Authorization", "Basic c2tfdGVzdF8xOg=="),
		"t0ken9":                   secretsOf("/a-t0ken9-b", "http://api.test/{$.x}-t0ken9-{$.y}"),
		"k3y/1":                    secretsOf("/7", `{"X-Team":"k3y\/1"}`, "X-Team", "k3y/1"),
	} {
		if got := secrets.Mask("not (" + secret + ")"); got != "not ([masked])" {
			t.Errorf("%s: %s", secret, got)
		}
	}
}

func TestOrdinaryValuesAndFieldsStayReadable(t *testing.T) {
	secrets := secretsOf("/api/v1/line_items/order-A17x/8812345678901/_bulk?pretty=true&limit=100&ref=Z9-77&on=api.test",
		"http://api.test/api/v1/line_items/order-{$.id}/{$.number}/_bulk?pretty=true&limit=100&ref={$.ref}&on=api.test\napplication/json\nblue\nab12",
		"X-Format", "application/json", "X-Team", "blue", "X-Short", "ab12", "X-Customer", "c-4471", "Authorization", "Bearer t0ken")
	const text = `api.test has no /api/v1/line_items/order-A17x/8812345678901/_bulk for c-4471, Z9-77: pretty is true, 100% of blue is application/json &amp; Bearer cab123`
	if got := secrets.Mask(text); got != text {
		t.Errorf("got %s", got)
	}
}

func TestALogShowsNoConfiguredHeaderButTheDescriptiveOnes(t *testing.T) {
	got := secretsOf("/", "blue\ntext/csv", "X-Team", "blue", "Accept", "text/csv", "X-Customer", "ann", "Authorization", "x", "Idempotency-Key", "7").Headers()
	want := map[string]string{"X-Team": "[masked]", "Accept": "text/csv", "X-Customer": "ann", "Authorization": "[masked]", "Idempotency-Key": "7"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
