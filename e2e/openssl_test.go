//go:build openssl

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testcert"
)

// OpenSSL's server prints what it receives, and sends what it reads from standard input. The line R
// makes it renegotiate and ask for a certificate, as IIS does once it has seen a request's path.
func TestAServerThatAsksForTheCertificateByRenegotiationGetsIt(t *testing.T) {
	t.Parallel()
	for name, hasCertificate := range map[string]bool{"with a certificate": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			r, ca := newRig(t), testcert.New(t)
			serverCert, serverKey, _ := ca.Issue(t, "server")
			commands, input, err := os.Pipe()
			rig.Must(t, err)
			t.Cleanup(func() { _, _ = commands.Close(), input.Close() })
			server := rig.Start(t, rig.Command{Binary: "openssl", Stdin: commands, Args: []string{
				"s_server", "-accept", "127.0.0.1:0", "-tls1_2", "-state", "-cert", serverCert, "-key", serverKey, "-CAfile", ca.Path,
			}})
			server.AwaitOutput("ACCEPT")
			env := rig.Env{"SINK_HTTP_SERVICE_URL": "https://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(server.Stdout()), "SINK_HTTP_TLS_CA": ca.Path}
			if hasCertificate {
				env["SINK_HTTP_TLS_CERT"], env["SINK_HTTP_TLS_KEY"], _ = ca.Issue(t, "worker")
			}
			// Both records have one key, so they use one connection, which is renegotiated twice.
			r.Kafka.Produce(rig.Orders{Count: 2, Keys: 1}.Records()...)
			worker := r.Start(rig.PerRecord, exitAtEnd, env)
			for i := range 2 {
				server.AwaitOutput(fmt.Sprintf(`{"id":"order-%d"}`, i))
				_, err = input.WriteString("R\n")
				rig.Must(t, err)
				if !hasCertificate {
					worker.AwaitOutput("set SINK_HTTP_TLS_CERT and SINK_HTTP_TLS_KEY")
					return
				}
				r.Await("the new handshake", func() bool { return strings.Count(server.Stderr(), "write finished") == 2+i })
				_, err = input.WriteString("HTTP/1.1 204 No Content\r\n\r\n")
				rig.Must(t, err)
			}
			equal(t, "delivered", worker.WaitClean().Delivered, 2)
			contains(t, server.Stderr(), "read client certificate")
			lacks(t, worker.Output(), "requests fail")
		})
	}
}
