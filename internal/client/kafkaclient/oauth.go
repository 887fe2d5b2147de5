package kafkaclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/auth"
)

var (
	tokenURL = Property{Name: "SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL",
		Meaning: "The token endpoint, or a file: URL of a token that another program renews. It can also be given as the JAAS option oauth.token.endpoint.uri"}
	oauthClientID = Property{Name: "SASL_OAUTHBEARER_CLIENT_CREDENTIALS_CLIENT_ID",
		Meaning: "The OAuth2 client id. It can also be given as the JAAS option clientId or oauth.client.id"}
	oauthClientSecret = Property{Name: "SASL_OAUTHBEARER_CLIENT_CREDENTIALS_CLIENT_SECRET", Secret: true,
		Meaning: "The OAuth2 client secret. It can also be given as the JAAS option clientSecret or oauth.client.secret"}
	oauthScope = Property{Name: "SASL_OAUTHBEARER_SCOPE",
		Meaning: "The scope to ask for. It can also be given as the JAAS option scope or oauth.scope"}
	encodeCredentials = Property{Name: "SASL_OAUTHBEARER_HEADER_URLENCODE", Default: "false",
		Meaning: "Whether the client id and secret are URL-encoded in the Authorization header"}
	tokenTimeout = Property{Name: "SASL_LOGIN_READ_TIMEOUT_MS", Default: "10000",
		Meaning: "The timeout of a request for a token"}

	oauthGrantProperties = []Property{tokenURL, oauthClientID, oauthClientSecret, oauthScope, encodeCredentials}
	oauthProperties      = slices.Concat(oauthGrantProperties, []Property{tokenTimeout})
)

// otherGrants are Strimzi's options for ways to get a token that are not supported.
var otherGrants = []string{
	"oauth.refresh.token", "oauth.refresh.token.location", "oauth.password.grant.username",
	"oauth.client.assertion", "oauth.client.assertion.location",
}

// tokenProvider gives sarama a token for each login. It uses the current JAAS line, which can change
// if it is in a file.
type tokenProvider struct {
	properties *reader
	jaas       auth.Secret

	mu       sync.Mutex
	readFrom string
	login    oauthLogin
}

type oauthLogin struct {
	token      func(context.Context) (string, error)
	timeout    time.Duration
	extensions map[string]string
	// advice says what to check if there is no token.
	advice string
}

func newTokenProvider(r *reader, jaas auth.Secret) *tokenProvider {
	text := jaas.Reveal()
	return &tokenProvider{properties: r.withSameValues(), jaas: jaas, readFrom: text, login: readOAuth(r, text)}
}

func (p *tokenProvider) Token() (*sarama.AccessToken, error) {
	login := p.current()
	ctx, cancel := context.WithTimeout(context.Background(), login.timeout)
	defer cancel()
	token, err := login.token(ctx)
	if err != nil {
		return nil, tokenError{err, login.advice}
	}
	return &sarama.AccessToken{Token: token, Extensions: login.extensions}, nil
}

// current returns the login for the current JAAS line. If that line is invalid, it returns the last valid login.
func (p *tokenProvider) current() oauthLogin {
	p.mu.Lock()
	defer p.mu.Unlock()
	if text := p.jaas.Reveal(); text != p.readFrom {
		r := p.properties.withSameValues()
		if login := readOAuth(r, text); len(r.problems) == 0 {
			p.login, p.readFrom = login, text
		}
	}
	return p.login
}

// tokenError marks a failure of the token endpoint, so that Explain does not give advice about the broker.
type tokenError struct {
	error
	advice string
}

func (e tokenError) Error() string { return "getting a token for Kafka: " + e.error.Error() }
func (e tokenError) Unwrap() error { return e.error }

func readOAuth(r *reader, jaas string) oauthLogin {
	if usesIAM(r) {
		return readIAM(r, jaas)
	}
	options := map[string]string{}
	if jaas != "" {
		options = readOptions(r, jaas, oauthModule)
		if options == nil {
			return oauthLogin{}
		}
	}
	login := oauthLogin{timeout: r.millis(tokenTimeout, 1), extensions: takeExtensions(r, options),
		advice: "check the token endpoint's URL and the client's id and secret; its TLS settings are the ssl.* options of SASL_JAAS_CONFIG"}
	endpoint := cmp.Or(r.text(tokenURL), take(options, "oauth.token.endpoint.uri"))
	address, err := url.Parse(endpoint)
	token, tokenPath := take(options, "oauth.access.token"), take(options, "oauth.access.token.location")
	switch {
	case take(options, otherGrants...) != "":
		r.refuse(jaasConfig, "of the OAuth2 grants only client credentials are supported; remove %s", strings.Join(otherGrants, ", "))
	case tokenPath != "":
		login.token = tokenFile(r, jaasConfig, tokenPath)
	case token != "":
		login.token = givenToken(auth.NewSecret(token))
	case err == nil && address.Scheme == "file":
		login.token = tokenFile(r, tokenURL, cmp.Or(address.Path, address.Opaque))
	case err == nil && address.Host != "" && (address.Scheme == "https" || address.Scheme == "http"):
		login.token = clientCredentials(r, endpoint, login.timeout, options)
	default:
		// The URL is not shown, because it may contain credentials.
		r.problems = append(r.problems, fmt.Errorf(
			"%s%s: OAUTHBEARER needs an https, http or file URL, here or in the JAAS option oauth.token.endpoint.uri",
			r.prefix, tokenURL.Name))
	}
	warnOfUnusedOptions(r, options)
	return login
}

var (
	validExtensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	validExtensionValue = regexp.MustCompile(`^[!-~ \t\r\n]+$`)
)

func takeExtensions(r *reader, options map[string]string) map[string]string {
	extensions := takePrefixed(options, "extension_", "oauth.sasl.extension.")
	for _, name := range slices.Sorted(maps.Keys(extensions)) {
		if name == sarama.SASLExtKeyAuth || !validExtensionName.MatchString(name) || !validExtensionValue.MatchString(extensions[name]) {
			r.refuse(jaasConfig, "extension %q: the name must be letters and not auth, and the value printable ASCII", name)
		}
	}
	return extensions
}

// takePrefixed removes the options that have one of the prefixes, and returns them without it.
func takePrefixed(options map[string]string, prefixes ...string) map[string]string {
	taken := map[string]string{}
	for _, prefix := range prefixes {
		for name := range options {
			if rest, found := strings.CutPrefix(name, prefix); found {
				taken[rest] = take(options, name)
			}
		}
	}
	return taken
}

func tokenFile(r *reader, namedBy Property, path string) func(context.Context) (string, error) {
	token, err := auth.SecretFile(path)
	if err != nil {
		r.refuse(namedBy, "%w", err)
	}
	return givenToken(token)
}

func givenToken(token auth.Secret) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return strings.TrimSpace(token.Reveal()), nil }
}

func clientCredentials(r *reader, endpoint string, timeout time.Duration, options map[string]string) func(context.Context) (string, error) {
	client := auth.OAuth2{
		TokenURL:     endpoint,
		ClientID:     cmp.Or(r.text(oauthClientID), take(options, "clientId", "oauth.client.id")),
		ClientSecret: auth.NewSecret(take(options, "clientSecret", "oauth.client.secret")),
		Scope:        cmp.Or(r.text(oauthScope), take(options, "scope", "oauth.scope")),
		InHeader:     true,
		Timeout:      timeout,
		Transport:    tokenTransport(r, options),
	}
	if client.ClientID == "" {
		r.refuse(oauthClientID, "required, unless the JAAS line has clientId or oauth.client.id")
	}
	if r.isSet(oauthClientSecret) {
		client.ClientSecret = r.secret(oauthClientSecret)
	} else if !client.ClientSecret.IsSet() {
		r.refuse(oauthClientSecret, "required, unless the JAAS line has clientSecret or oauth.client.secret")
	}
	if audience := take(options, "oauth.audience"); audience != "" {
		client.Params = url.Values{"audience": {audience}}
	}
	if !r.flag(encodeCredentials) {
		client.Transport = plainBasicAuth{client.Transport}
	}
	return auth.NewTokens(client).Token
}

// tokenTransport takes its TLS settings from the JAAS options, as Java does. The TLS settings for the
// brokers do not apply.
func tokenTransport(r *reader, options map[string]string) http.RoundTripper {
	ssl := &reader{prefix: r.describe(jaasConfig) + ": option ", values: map[string]string{}}
	for name, value := range takePrefixed(options, "ssl.", "oauth.ssl.") {
		ssl.values["SSL_"+strings.ToUpper(strings.ReplaceAll(name, ".", "_"))] = value
	}
	checkNames(ssl, sharedNames)
	// Keep-alive is off, because tokens are fetched minutes apart and nothing would close an idle connection.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: newTLSConfig(ssl), DisableKeepAlives: true}
	if transport.TLSClientConfig.GetClientCertificate != nil {
		transport.TLSClientConfig.Renegotiation = tls.RenegotiateFreelyAsClient // IIS asks for the certificate in that way
	}
	r.problems, r.warnings = append(r.problems, ssl.problems...), append(r.warnings, ssl.warnings...)
	return transport
}

// plainBasicAuth sends credentials without URL encoding, as Java's handlers do. x/oauth2 encodes them,
// and some servers then see a different secret.
type plainBasicAuth struct{ next http.RoundTripper }

func (p plainBasicAuth) RoundTrip(request *http.Request) (*http.Response, error) {
	// The secret is not read again, because errors mask only the value that the request was made with.
	id, secret, _ := request.BasicAuth()
	id, _ = url.QueryUnescape(id) // x/oauth2 has escaped both
	secret, _ = url.QueryUnescape(secret)
	request = request.Clone(request.Context())
	request.SetBasicAuth(id, secret)
	return p.next.RoundTrip(request)
}
