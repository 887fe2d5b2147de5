package worker

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"golang.org/x/oauth2"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/cloud"
)

// googleTokenTransport keeps no connections, because tokens are fetched about an hour apart.
var googleTokenTransport = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}

func awsRegion(setting, given string) (string, error) {
	region := cloud.AWSRegion(given)
	if region == "" {
		return "", errors.New(setting + ": is required, unless AWS_REGION is set")
	}
	return region, nil
}

// addSigV4 makes the client sign its requests with the credentials that the AWS SDK finds.
func (c *client) addSigV4(prefix string, s config.Client) error {
	region, err := awsRegion(prefix+"AUTH_AWS_REGION", s.AWSRegion)
	identity := cloud.NewAWS(cloud.AWSOptions{Region: region})
	c.transport = identity.SigV4(c.withoutAuth, strings.ToLower(s.AWSService))
	c.checks = []Check{{Name: "AWS", Try: func(ctx context.Context) (string, error) {
		credentials, err := identity.Retrieve(ctx)
		return "has credentials from " + credentials.Source, err
	}}}
	return err
}

// newIDTokens returns the ID tokens of Google Cloud's Application Default Credentials.
func (w *Worker) newIDTokens(audience string) *auth.Tokens {
	identity := cloud.Google{Transport: googleTokenTransport}
	return auth.TokensFrom(func() (*oauth2.Token, error) { return identity.IDToken(audience) }, w.telemetry.TokenFetched)
}
