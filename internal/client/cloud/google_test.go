package cloud

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// startIAM serves a token endpoint, and an IAM Credentials API whose ID token repeats the request.
func startIAM(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/token":
			_, _ = io.WriteString(w, `{"access_token":"caller","token_type":"Bearer","expires_in":3600}`)
		case r.URL.Path == "/worker:generateIdToken" && r.Header.Get("Authorization") == "Bearer caller":
			_ = json.NewEncoder(w).Encode(map[string]string{"token": string(must(io.ReadAll(r.Body)))})
		default:
			http.Error(w, "{\n  \"error\": \"not allowed\"\n}", http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func userCredentials(iam string) string {
	return fmt.Sprintf(`{"type":"authorized_user","client_id":"a","client_secret":"b","refresh_token":"c","token_uri":"%s/token"}`, iam)
}

func impersonating(iam, account string) string {
	return fmt.Sprintf(`{"type":"impersonated_service_account","delegates":["middle"],"source_credentials":%s,
		"service_account_impersonation_url":"%s/%s:generateAccessToken"}`, userCredentials(iam), iam, account)
}

func TestImpersonatedAccountsGetIDTokens(t *testing.T) {
	iam := startIAM(t)
	federated := fmt.Sprintf(`{"type":"external_account","audience":"pool","subject_token_type":"urn:ietf:params:oauth:token-type:jwt","token_url":"%s/token",
		"credential_source":{"file":%q},"service_account_impersonation_url":"%[1]s/worker:generateAccessToken"}`, iam, tempFile(t, "subject"))
	for file, want := range map[string]string{
		"\uFEFF" + federated:         `{"audience":"orders","includeEmail":true}`,
		impersonating(iam, "worker"): `{"audience":"orders","includeEmail":true,"delegates":["middle"]}`,
	} {
		if token, err := (Google{Path: tempFile(t, file)}).IDToken("orders"); err != nil || token.AccessToken != want {
			t.Errorf("got %v and %v, want the answer to %s", token, err, want)
		}
	}
}

func TestCredentialsWithoutAnIDTokenNameTheCause(t *testing.T) {
	iam := startIAM(t)
	for file, want := range map[string]string{
		userCredentials(iam):        "only a service account has ID tokens",
		impersonating(iam, "other"): `answered 403: { "error": "not allowed" }`,
		"-----BEGIN PRIVATE KEY":    "must be a JSON object",
	} {
		if _, err := (Google{Path: tempFile(t, file)}).IDToken("orders"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
