package kafkaclient

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/firehose/firehose/internal/testing/testcert"
)

func TestAnOlderBrokerIsReachedOnlyWithBothOptIns(t *testing.T) {
	ca := testcert.New(t)
	broker := startBroker(t, kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{ca.IssueLegacy(t, "localhost")},
		MaxVersion:   tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_256_GCM_SHA384},
	}))[0]
	handshake := func(host string, sets ...props) error {
		config := consumer(t, with(props{"SECURITY_PROTOCOL": "SSL", "SSL_TRUSTSTORE_LOCATION": ca.Path}, with(sets...))).Config.Net.TLS.Config
		conn, err := tls.Dial("tcp", strings.Replace(broker, "127.0.0.1", host, 1), config)
		if err == nil {
			_ = conn.Close()
		}
		return Explain(err)
	}
	rsa, commonName := props{"SSL_CIPHER_SUITES": "TLS_RSA_WITH_AES_256_GCM_SHA384"}, props{"SSL_COMMON_NAME_ENABLE": "true"}
	wantError(t, handshake("localhost", commonName), "handshake failure", "SSL_CIPHER_SUITES")
	wantError(t, handshake("localhost", rsa), "SSL_COMMON_NAME_ENABLE=true")
	wantError(t, handshake("127.0.0.1", rsa, commonName), "by its host name")
	if err := handshake("localhost", rsa, commonName); err != nil {
		t.Error(err)
	}
}
