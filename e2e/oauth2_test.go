package e2e

import (
	"net/http"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

func TestOAuth2SharesOneRefreshAfterA403(t *testing.T) {
	r, issuer := newRig(t), newIssuer(t, 3600)
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if request.Header.Get("Authorization") == "Bearer token-1" {
			return rig.Reply{Status: http.StatusForbidden}
		}
		return rig.OK
	})
	// 403 is outside the retry ranges, so these records are delivered only if the token is refreshed.
	got := deliver(r, orders(100), rig.PerRecord, oauth2Env(issuer.URL), retryOnly5xx)
	equal(t, "accepted, and tokens", []int{len(got), issuer.Received()}, []int{100, 2})
}

func TestCheckQuotesTheTokenEndpointsDescription(t *testing.T) {
	r, issuer := newRig(t), rig.NewEndpoint(t)
	issuer.Answer(func(*rig.Request) rig.Reply {
		return rig.Reply{Status: http.StatusUnauthorized, Body: []byte(`{"error":"invalid_client","error_description":"s3cret expired on Monday"}`)}
	})
	exitsWith(t, command(r, rig.Merge(rig.PerRecord, oauth2Env(issuer.URL)), "check"), 1, "401 (invalid_client): [masked] expired on Monday")
}
