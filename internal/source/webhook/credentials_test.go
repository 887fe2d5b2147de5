package webhook

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/testing/testengine"
)

func withBearer(s *Settings)   { s.AuthToken = auth.NewSecret("token") }
func withHeader(s *Settings)   { s.AuthToken, s.AuthHeader = auth.NewSecret("token"), "x-api-key" }
func withPassword(s *Settings) { s.Username, s.Password = "ann", auth.NewSecret("password") }
func withBoth(s *Settings)     { withBearer(s); withPassword(s) }

func authorization(value string) http.Header { return http.Header{"Authorization": {value}} }

func basic(pair string) http.Header {
	return authorization("Basic " + base64.StdEncoding.EncodeToString([]byte(pair)))
}

func TestWrongCredentialsDeliverNoRecord(t *testing.T) {
	for name, c := range map[string]struct {
		configure         func(*Settings)
		accepted, refused []http.Header
		schemes           []string
	}{
		"a bearer token": {
			configure: withBearer, schemes: []string{"Bearer"},
			accepted: []http.Header{authorization("Bearer token"), authorization("bearer  token")},
			refused:  []http.Header{nil, authorization("Bearer"), authorization("Bearer toke"), authorization("Bearer TOKEN"), authorization("token")},
		},
		"a token in a header": {
			configure: withHeader,
			accepted:  []http.Header{{"X-Api-Key": {"token"}}},
			refused:   []http.Header{nil, {"X-Api-Key": {"tokens"}}, authorization("Bearer token")},
		},
		"a password": {
			configure: withPassword, schemes: []string{"Basic"},
			accepted: []http.Header{basic("ann:password")},
			refused:  []http.Header{nil, basic("bob:password"), basic("ann:"), authorization("Bearer password")},
		},
		"a token or a password": {
			configure: withBoth, schemes: []string{"Basic", "Bearer"},
			accepted: []http.Header{basic("ann:password"), authorization("Bearer token")},
			refused:  []http.Header{nil, basic("ann:token"), authorization("Bearer password")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			engine, settings := testengine.Start(t, testengine.Options{}), defaultSettings()
			c.configure(&settings)
			server := startServer(t, routeTo(t, engine, "", settings))
			for _, header := range c.refused {
				got := server.send("POST", "/", header, strings.NewReader("{}"))
				var schemes []string
				for _, challenge := range got.header.Values("WWW-Authenticate") {
					schemes = append(schemes, strings.Fields(challenge)[0])
				}
				if got.status != http.StatusUnauthorized || !slices.Equal(schemes, c.schemes) {
					t.Errorf("%v: status %d with challenges %q, want 401 with %q", header, got.status, schemes, c.schemes)
				}
			}
			for _, header := range c.accepted {
				server.send("POST", "/", header, strings.NewReader("{}")).expect(t, http.StatusOK, "")
			}
			if consumed := engine.Snapshot().Counts.Consumed; consumed != int64(len(c.accepted)) {
				t.Errorf("%d records were consumed, want %d", consumed, len(c.accepted))
			}
		})
	}
}

func TestCredentialsDoNotLeakIntoRecords(t *testing.T) {
	for name, c := range map[string]struct {
		configure       func(*Settings)
		forwarded, want []string
	}{
		"by default":                    {configure: func(*Settings) {}, want: []string{"X-Api-Key"}},
		"the sink forwards them":        {configure: func(*Settings) {}, forwarded: []string{"authorization", "cookie"}, want: []string{"Authorization", "Cookie", "X-Api-Key"}},
		"the route's own bearer token":  {configure: withBearer, forwarded: []string{"Authorization"}, want: []string{"X-Api-Key"}},
		"the route's own header's name": {configure: withHeader, forwarded: []string{"Authorization", "X-Api-Key"}, want: []string{"Authorization"}},
	} {
		t.Run(name, func(t *testing.T) {
			engine, settings := testengine.Start(t, testengine.Options{}), defaultSettings()
			c.configure(&settings)
			route := routeTo(t, engine, "", settings)
			route.Forwarded = c.forwarded
			header := http.Header{"Authorization": {"Bearer token"}, "X-Api-Key": {"token"}, "Cookie": {"session=token"}, "Http_path": {"/token"}}
			startServer(t, route).send("POST", "/", header, strings.NewReader("{}")).expect(t, http.StatusOK, "")
			var got []string
			for _, delivered := range engine.Delivered() {
				for _, h := range delivered.Headers {
					if strings.Contains(string(h.Value), "token") {
						got = append(got, string(h.Name))
					}
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("the record has the token in %q, want %q", got, c.want)
			}
		})
	}
}
