package cloud

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/client/redact"
)

// StorageScope allows an access token to read and write objects in Cloud Storage.
const StorageScope = "https://www.googleapis.com/auth/devstorage.read_write"

const (
	platformScope      = "https://www.googleapis.com/auth/cloud-platform"
	maxTokenReplyBytes = 1 << 20
)

// Google is an identity in Google Cloud. Each of its methods gets a new token, so pass them to
// auth.TokensFrom. They read the credential file each time, so that it can be rotated.
type Google struct {
	// Path names a credential file. If it is empty, Application Default Credentials are used.
	Path string
	// Transport sends the requests for tokens, except those to the metadata server.
	Transport http.RoundTripper
}

// credentialFile has the members of a credential file that decide how to get an ID token.
type credentialFile struct {
	Type             google.CredentialsType `json:"type"`
	ImpersonationURL string                 `json:"service_account_impersonation_url"`
	Delegates        []string               `json:"delegates"`
	Source           json.RawMessage        `json:"source_credentials"`
}

// CheckFile reports whether the credential file, if there is one, can be used. It does not use the network.
func (g Google) CheckFile() error {
	if g.Path == "" {
		return nil
	}
	_, err := g.find(context.Background(), platformScope)
	return err
}

// AccessToken gets an OAuth2 access token.
func (g Google) AccessToken(scope string) (*oauth2.Token, error) {
	return g.fetch(scope, func(_ context.Context, credentials *google.Credentials) (*oauth2.Token, error) {
		return credentials.TokenSource.Token()
	})
}

// IDToken gets an OpenID Connect token, as Cloud Run and Identity-Aware Proxy expect.
func (g Google) IDToken(audience string) (*oauth2.Token, error) {
	return g.fetch(platformScope, func(ctx context.Context, credentials *google.Credentials) (*oauth2.Token, error) {
		if credentials.JSON == nil {
			token, err := metadata.GetWithContext(ctx, "instance/service-accounts/default/identity?format=full&audience="+url.QueryEscape(audience))
			return &oauth2.Token{AccessToken: strings.TrimSpace(token)}, err
		}
		file, err := parseCredentialFile(credentials.JSON)
		switch {
		case err != nil:
			return nil, err
		case file.Type == google.ServiceAccount:
			return idTokenFromKey(ctx, credentials.JSON, audience)
		case file.ImpersonationURL != "":
			return idTokenByImpersonation(ctx, credentials.JSON, file, audience)
		}
		return nil, fmt.Errorf("only a service account has ID tokens, and these credentials of the type %s do not impersonate one", file.Type)
	})
}

func (g Google) fetch(scope string, get func(context.Context, *google.Credentials) (*oauth2.Token, error)) (token *oauth2.Token, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), credentialsTimeout)
	defer cancel()
	// The client has its own timeout, because the library sends some requests without the context.
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport: g.Transport, Timeout: credentialsTimeout,
		// Following a redirect could send the credentials to another server.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	credentials, err := g.find(ctx, scope)
	if err == nil {
		token, err = get(ctx, credentials)
	}
	if err == nil && token.AccessToken == "" {
		err = errors.New("the answer has no token")
	}
	if err != nil {
		// The library's errors quote whole responses, on several lines.
		return nil, errors.New("from Google Cloud: " + new(redact.Secrets).Excerpt([]byte(err.Error()), false))
	}
	return token, nil
}

func (g Google) find(ctx context.Context, scope string) (*google.Credentials, error) {
	if g.Path == "" {
		return google.FindDefaultCredentials(ctx, scope)
	}
	text, err := os.ReadFile(g.Path)
	if err != nil {
		return nil, err
	}
	return credentialsOf(ctx, bytes.TrimPrefix(text, []byte("\uFEFF")), scope)
}

func credentialsOf(ctx context.Context, text []byte, scope string) (*google.Credentials, error) {
	file, err := parseCredentialFile(text)
	if err != nil {
		return nil, err
	}
	return google.CredentialsFromJSONWithType(ctx, text, file.Type, scope)
}

func parseCredentialFile(text []byte) (file credentialFile, err error) {
	if json.Unmarshal(text, &file) != nil || file.Type == "" {
		return file, errors.New(`a credential file must be a JSON object with a "type", such as a service account's key`)
	}
	return file, nil
}

func idTokenFromKey(ctx context.Context, key []byte, audience string) (*oauth2.Token, error) {
	grant, err := google.JWTConfigFromJSON(key)
	if err != nil {
		return nil, err
	}
	grant.UseIDToken, grant.PrivateClaims = true, map[string]any{"target_audience": audience}
	return grant.TokenSource(ctx).Token()
}

// idTokenByImpersonation asks the IAM Credentials API for the ID token of the service account that a
// credential file impersonates.
func idTokenByImpersonation(ctx context.Context, text []byte, file credentialFile, audience string) (*oauth2.Token, error) {
	caller, err := impersonator(ctx, text, file)
	if err != nil {
		return nil, err
	}
	question, err := json.Marshal(struct {
		Audience     string   `json:"audience"`
		IncludeEmail bool     `json:"includeEmail"`
		Delegates    []string `json:"delegates,omitempty"`
	}{audience, true, file.Delegates})
	if err != nil {
		return nil, err
	}
	address := strings.TrimSuffix(file.ImpersonationURL, ":generateAccessToken") + ":generateIdToken"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(question))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := oauth2.NewClient(ctx, caller.TokenSource).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, _, err := httpclient.ReadBody(response, maxTokenReplyBytes)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("generateIdToken answered %d: %s", response.StatusCode, body)
	}
	var answer struct {
		Token string `json:"token"`
	}
	err = json.Unmarshal(body, &answer)
	return &oauth2.Token{AccessToken: answer.Token}, err
}

// impersonator returns the credentials that a file has before it impersonates the service account.
func impersonator(ctx context.Context, text []byte, file credentialFile) (*google.Credentials, error) {
	if file.Source != nil {
		return credentialsOf(ctx, file.Source, platformScope)
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return nil, err
	}
	delete(members, "service_account_impersonation_url")
	text, err := json.Marshal(members)
	if err != nil {
		return nil, err
	}
	return credentialsOf(ctx, text, platformScope)
}
