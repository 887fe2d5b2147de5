package kafkaclient

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestALoginDoesNotKeepAJWTPastItsExpiry(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		claims := fmt.Appendf(nil, `{"exp":%d}`, time.Now().Unix()+2)
		_, _ = fmt.Fprintf(w, `{"access_token":"e30.%s.x"}`, base64.RawURLEncoding.EncodeToString(claims))
	}))
	defer server.Close()
	tokens := tokensOf(t, props{"SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL": server.URL}, oauthLoginWith(`clientId="a" clientSecret="b"`))
	first := must(tokens.Token()).Token
	eventually(t, "the token is renewed", func() bool { return must(tokens.Token()).Token != first })
}
