package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testcert"
)

// serveLegacyTLS starts a TLS 1.2 server, and returns its URL with the given host.
func serveLegacyTLS(t *testing.T, host string, certificate tls.Certificate, suites ...uint16) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MaxVersion: tls.VersionTLS12, CipherSuites: suites}
	server.StartTLS()
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "127.0.0.1", host, 1)
}

func TestAnOlderTLSServerIsReachedWithTheSettingThatTheErrorNames(t *testing.T) {
	t.Parallel()
	ca := testcert.New(t)
	withSAN := ca.IssueLegacy(t, "server", func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)} })
	for name, c := range map[string]struct{ url, setting string }{
		"RSA key exchange":     {serveLegacyTLS(t, "127.0.0.1", withSAN, tls.TLS_RSA_WITH_AES_256_GCM_SHA384), "SINK_HTTP_TLS_RSA_KEY_EXCHANGE_ENABLE"},
		"a host name in a CN":  {serveLegacyTLS(t, "localhost", ca.IssueLegacy(t, "localhost")), "SINK_HTTP_TLS_COMMON_NAME_ENABLE"},
		"an address in the CN": {serveLegacyTLS(t, "127.0.0.1", ca.IssueLegacy(t, "127.0.0.1")), "SINK_HTTP_TLS_COMMON_NAME_ENABLE"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Kafka.Produce(orders(1)...)
			env, optIn := rig.Merge(rig.PerRecord, rig.Env{"SINK_HTTP_SERVICE_URL": c.url, "SINK_HTTP_TLS_CA": ca.Path}), rig.Env{c.setting: "true"}
			worker := r.Start(env)
			worker.AwaitOutput(c.setting + "=true")
			worker.Stop()
			exitsWith(t, command(r, rig.Merge(env, optIn, rig.Env{"SINK_HTTP_TLS_CA": testcert.New(t).Path}), "check"), 1, "unknown authority")
			equal(t, "delivered", r.Start(env, optIn, exitAtEnd).WaitClean().Delivered, 1)
		})
	}
}

func TestACommonNameMustMatchTheAddress(t *testing.T) {
	r, ca := newRig(t), testcert.New(t)
	env := rig.Env{
		"SINK_HTTP_SERVICE_URL": serveLegacyTLS(t, "127.0.0.1", ca.IssueLegacy(t, "127.0.0.2")),
		"SINK_HTTP_TLS_CA":      ca.Path, "SINK_HTTP_TLS_COMMON_NAME_ENABLE": "true",
	}
	exitsWith(t, command(r, rig.Merge(rig.PerRecord, env), "check"), 1, "valid for 127.0.0.2, not 127.0.0.1")
}
