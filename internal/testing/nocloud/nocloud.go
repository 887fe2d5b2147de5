// Package nocloud keeps the cloud SDKs of a test's own process away from the real cloud. Importing it is
// enough, and its own test checks that every package whose tests contain an SDK does so.
//
// An SDK that finds no credentials asks the machine's metadata server, and one that finds the
// developer's credentials uses them. The rig gives the processes that it starts their own variables.
package nocloud

import (
	"os"
	"strings"
)

func init() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			must(os.Unsetenv(name))
		}
	}
	must(os.Setenv("AWS_EC2_METADATA_DISABLED", "true"))
	// The SDK's chain ignores the general AWS_ENDPOINT_URL when it asks for a role's credentials.
	must(os.Setenv("AWS_ENDPOINT_URL_STS", "http://127.0.0.1:1"))
	must(os.Setenv("AWS_CONFIG_FILE", os.DevNull))
	must(os.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull))
	// Google's SDK cannot be told not to ask, so it gets a loopback port on which nothing listens.
	must(os.Setenv("GCE_METADATA_HOST", "127.0.0.1:1"))
	must(os.Setenv("GOOGLE_APPLICATION_CREDENTIALS", os.DevNull))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
