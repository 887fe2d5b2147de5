package auth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	defaultTokenTimeout  = 5 * time.Second
	defaultTokenLifetime = time.Hour
	maxTokenReplyBytes   = 1 << 20
)

// OAuth2 describes a client-credentials grant. Only TokenURL is always required.
type OAuth2 struct {
	TokenURL, ClientID string
	ClientSecret       Secret
	// Scope is sent unchanged. If it is empty it is not sent, because some servers
	// refuse an empty scope.
	Scope string
	// InHeader sends the client's id and secret as Basic credentials, not in the form.
	InHeader bool
	// Params are further form fields, such as an audience.
	Params url.Values
	// Transport sends the requests to the token endpoint. Nil means http.DefaultTransport.
	Transport http.RoundTripper
	// Timeout limits one request for a token. Zero means 5 seconds.
	Timeout time.Duration
	// OnFetch, if set, is called with the outcome of every request for a token. It must not block.
	OnFetch func(error)
}

// fetch requests one token, and returns it with its lifetime. Its errors contain no
// credentials.
func (o OAuth2) fetch() (value string, lifetime time.Duration, err error) {
	if o.TokenURL == "" {
		return "", 0, errors.New("the URL of the token endpoint is not set")
	}
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(o.Timeout, defaultTokenTimeout))
	defer cancel()
	grant := clientcredentials.Config{
		TokenURL:       o.TokenURL,
		ClientID:       o.ClientID,
		ClientSecret:   o.ClientSecret.Reveal(),
		EndpointParams: url.Values{},
		AuthStyle:      oauth2.AuthStyleInParams,
	}
	if o.Scope != "" {
		grant.EndpointParams.Set("scope", o.Scope)
	}
	maps.Copy(grant.EndpointParams, o.Params)
	if o.InHeader {
		grant.AuthStyle = oauth2.AuthStyleInHeader
	}
	reply, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport: replyNormalizer{orDefault(o.Transport)},
		// Following a redirect could send the client secret to another server.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	if err != nil {
		return "", 0, withoutCredentials(err, grant.ClientSecret)
	}
	if !httpguts.ValidHeaderFieldValue(reply.AccessToken) {
		return "", 0, errors.New("the token cannot be sent in a header")
	}
	if lifetime = time.Until(reply.Expiry); lifetime <= 0 {
		lifetime = defaultTokenLifetime
	}
	return reply.AccessToken, lifetime, nil
}

var oauth2ErrorCode = regexp.MustCompile(`^[A-Za-z_]{1,40}$`)

// withoutCredentials removes the URL and the response body from err, because some
// endpoints repeat the request's credentials in their response. It keeps only the
// status and the OAuth2 error code.
func withoutCredentials(err error, secret string) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status, code := refusal.Response.StatusCode, refusal.ErrorCode
		if oauth2ErrorCode.MatchString(code) && (secret == "" || !strings.Contains(code, secret)) {
			return fmt.Errorf("the token endpoint answered %d (%s)", status, code)
		}
		return fmt.Errorf("the token endpoint answered %d", status)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}

// replyNormalizer rewrites two kinds of token response that x/oauth2 would refuse:
// JSON with the content type of text or of a form, and an expires_in that is not an
// integer.
type replyNormalizer struct{ next http.RoundTripper }

func (l replyNormalizer) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxTokenReplyBytes))
	_ = resp.Body.Close()
	if err != nil {
		return nil, err
	}
	var reply struct {
		AccessToken string          `json:"access_token"`
		ExpiresIn   json.RawMessage `json:"expires_in"`
		Error       string          `json:"error"`
	}
	if json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &reply) == nil {
		reply.ExpiresIn = strconv.AppendInt(nil, wholeSeconds(reply.ExpiresIn), 10)
		if body, err = json.Marshal(reply); err != nil {
			return nil, err
		}
		resp.Header.Set("Content-Type", "application/json")
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return resp, nil
}

// wholeSeconds rounds up a positive JSON number, which may be in quotes. It returns
// 0 for any other value.
func wholeSeconds(value json.RawMessage) int64 {
	if seconds, err := strconv.ParseFloat(strings.Trim(string(value), `" `), 64); err == nil && seconds > 0 {
		return int64(min(math.Ceil(seconds), math.MaxInt32))
	}
	return 0
}
