package rig

import (
	"net/http"
	"strings"

	_ "github.com/firehose/firehose/internal/testing/nocloud" // which does the same for the test's own process
)

// metadataEnv returns the variables that keep cloud SDKs on loopback. Without them,
// an SDK that finds no credentials asks the real metadata server of the machine.
// AWS's SDK can be told not to ask. Google's cannot, so it is given an endpoint of the rig.
func metadataEnv(t T, server *Endpoint) Env {
	if server == nil {
		server = NewEndpoint(t)
		server.Answer(func(*Request) Reply { return Reply{Status: http.StatusNotFound} })
	}
	return Env{"AWS_EC2_METADATA_DISABLED": "true", "GCE_METADATA_HOST": strings.TrimPrefix(server.URL, "http://")}
}
