package config

// Client holds the credentials and TLS settings of an HTTP client.
type Client struct {
	Version  string `envconfig:"VERSION" default:"auto" words:"auto,1.1,2" desc:"The version of HTTP. With auto, it is 2 if the server offers that in the TLS handshake. With 2, a URL without TLS is assumed to speak it too."`
	AuthType string `envconfig:"AUTH_TYPE" default:"none" words:"none,basic,bearer" desc:"The kind of credentials to send."`
	Username string `envconfig:"AUTH_USERNAME" desc:"The user name for Basic authentication."`
	Password Secret `envconfig:"AUTH_PASSWORD" desc:"The password for Basic authentication."`
	Token    Secret `envconfig:"AUTH_TOKEN" desc:"The token for bearer authentication."`
	TLS      TLS    `prefix:"TLS_"`
	OAuth2   OAuth2 `prefix:"OAUTH2_"`
}

// OAuth2 holds the settings of the client credentials grant.
type OAuth2 struct {
	Enable bool   `envconfig:"ENABLE" java:"true" default:"false" desc:"Get access tokens with the OAuth2 client credentials grant."`
	URL    URL    `envconfig:"ACCESS_TOKEN_URL" java:"true" desc:"The URL of the token endpoint. Required with OAuth2."`
	ID     string `envconfig:"CLIENT_NAME" java:"true" default:"client_name" desc:"The client id."`
	Secret Secret `envconfig:"CLIENT_SECRET" java:"true" default:"client_secret" desc:"The client secret."`
	Scope  string `envconfig:"SCOPE" java:"true" desc:"The scope to request, sent exactly as given. If SINK_HTTP_OAUTH2_SCOPE is unset, the http sink sends the word scope, as Java Firehose does. Set it to an empty value to send no scope."`
	Style  string `envconfig:"AUTH_STYLE" default:"body" words:"body,header" desc:"Whether the client id and secret are sent in the form body or in a Basic Authorization header."`
	Params Form   `envconfig:"PARAMS" desc:"Extra form fields for the token request, such as audience=x&resource=y."`
	TLS    TLS    `prefix:"TLS_"`
}

// TLS holds a client's TLS settings.
type TLS struct {
	CA         string `envconfig:"CA" desc:"The certificate of a private CA to trust, as a path or inline PEM."`
	Cert       string `envconfig:"CERT" desc:"A client certificate, as a path or inline PEM."`
	Key        Secret `envconfig:"KEY" desc:"The private key of the client certificate, as a path or inline PEM."`
	SkipVerify bool   `envconfig:"SKIP_VERIFY" default:"false" desc:"Do not verify the server's certificate, so that any server is trusted."`
	// These two allow what Java allows and Go does not.
	RSAKeyExchange bool `envconfig:"RSA_KEY_EXCHANGE_ENABLE" default:"false" desc:"Also offer cipher suites with RSA key exchange, for a server that has no others. They have no forward secrecy."`
	CommonName     bool `envconfig:"COMMON_NAME_ENABLE" default:"false" desc:"If the server's certificate has no DNS name or IP address as a subject alternative name, compare the host with its common name (CN). The other checks still apply."`
}
