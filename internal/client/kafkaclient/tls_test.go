package kafkaclient

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/firehose/firehose/internal/testing/testcert"
)

const (
	storeSecret = "store-" + secretMark
	keySecret   = "key-" + secretMark
)

// pki is a certificate authority, a broker that trusts it, and a client certificate that it has signed.
type pki struct {
	ca                     *x509.Certificate
	client                 tls.Certificate
	caPEM, certPEM, keyPEM string
	broker                 *tls.Config
}

func newPKI(t *testing.T) pki {
	ca := testcert.New(t)
	certPath, keyPath, client := ca.Issue(t, "client")
	_, _, broker := ca.Issue(t, "broker")
	text := func(path string) string { return string(must(os.ReadFile(path))) }
	return pki{
		ca: must(pemCertificates(text(ca.Path)))[0], client: client,
		caPEM: text(ca.Path), certPEM: text(certPath), keyPEM: text(keyPath),
		broker: &tls.Config{Certificates: []tls.Certificate{broker}, ClientCAs: ca.Pool, ClientAuth: tls.RequireAndVerifyClientCert},
	}
}

func (p pki) inline() props {
	return props{
		"SECURITY_PROTOCOL": "SSL", "SSL_TRUSTSTORE_CERTIFICATES": p.caPEM,
		"SSL_KEYSTORE_KEY": p.keyPEM, "SSL_KEYSTORE_CERTIFICATE_CHAIN": p.certPEM,
	}
}

func (p pki) encryptedKey() string {
	der := must(pkcs8.MarshalPrivateKey(p.client.PrivateKey, []byte(keySecret), nil))
	return string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der}))
}

// jks returns a store with both the authority and the client's key, which has its own password.
func (p pki) jks(t *testing.T) []byte {
	store, content := keystore.New(), &bytes.Buffer{}
	for _, err := range []error{
		store.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: p.ca.Raw}}),
		store.SetPrivateKeyEntry("client", keystore.PrivateKeyEntry{
			PrivateKey:       must(x509.MarshalPKCS8PrivateKey(p.client.PrivateKey)),
			CertificateChain: []keystore.Certificate{{Type: "X.509", Content: p.client.Leaf.Raw}},
		}, []byte(keySecret)),
		store.Store(content, []byte(storeSecret)),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return content.Bytes()
}

func (p pki) pkcs12(encoder *pkcs12.Encoder) (trust, key []byte) {
	authorities := []*x509.Certificate{p.ca}
	return must(encoder.EncodeTrustStore(authorities, storeSecret)), must(encoder.Encode(p.client.PrivateKey, p.client.Leaf, authorities, storeSecret))
}

func stores[C string | []byte](t *testing.T, trust, key C) props {
	return props{
		"SECURITY_PROTOCOL":       "SSL",
		"SSL_TRUSTSTORE_LOCATION": tempFile(t, trust), "SSL_TRUSTSTORE_PASSWORD": storeSecret,
		"SSL_KEYSTORE_LOCATION": tempFile(t, key), "SSL_KEYSTORE_PASSWORD": storeSecret, "SSL_KEY_PASSWORD": keySecret,
	}
}

func TestEveryStoreFormatConnects(t *testing.T) {
	p := newPKI(t)
	brokers := startBroker(t, kfake.TLS(p.broker))
	trust, key := p.pkcs12(pkcs12.Modern2023)
	oldTrust, oldKey := p.pkcs12(pkcs12.LegacyRC2)
	withLineEnds := func(end string) props {
		properties := p.inline()
		for name, text := range properties {
			properties[name] = strings.ReplaceAll(text, "\n", end)
		}
		return properties
	}
	ecKey := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(p.client.PrivateKey.(*ecdsa.PrivateKey)))})
	for name, properties := range map[string]props{
		"inline PEM":                   p.inline(),
		"PEM on one line":              withLineEnds(" "),
		"PEM with escaped line ends":   withLineEnds(`\n`),
		"PEM with continued lines":     withLineEnds(" \\\r\n  "),
		"PEM key in a file":            with(p.inline(), props{"SSL_KEYSTORE_KEY": "", "SSL_KEYSTORE_KEY_FILE": tempFile(t, ecKey)}),
		"PEM files, out of order":      stores(t, "\ufeffBag Attributes\n"+p.caPEM, p.caPEM+p.keyPEM+p.certPEM),
		"encrypted PEM":                stores(t, p.caPEM, p.encryptedKey()+p.certPEM),
		"PKCS12":                       with(stores(t, trust, key), props{"SSL_KEYSTORE_TYPE": "pkcs12", "SSL_TRUSTSTORE_TYPE": "PKCS12"}),
		"PKCS12 said to be JKS":        with(stores(t, trust, key), props{"SSL_KEYSTORE_TYPE": "JKS"}),
		"PKCS12 from Java 8":           stores(t, oldTrust, oldKey),
		"one PKCS12 for both":          stores(t, key, key),
		"JKS":                          stores(t, p.jks(t), p.jks(t)),
		"JKS trusted with no password": with(stores(t, p.jks(t), key), props{"SSL_TRUSTSTORE_PASSWORD": ""}),
		"password in a file": with(stores(t, trust, key),
			props{"SSL_KEYSTORE_PASSWORD": "", "SSL_KEYSTORE_PASSWORD_FILE": tempFile(t, storeSecret+"\r\n")}),
	} {
		t.Run(name, func(t *testing.T) {
			if err := connect(brokers, consumer(t, properties)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestBadStoresAreRefusedWithoutTheSecret(t *testing.T) {
	p := newPKI(t)
	trust, key := p.pkcs12(pkcs12.Modern2023)
	jks := p.jks(t)
	const wrong = "wrong-" + secretMark
	for _, c := range []struct {
		cause      string
		properties props
	}{
		{"the store's password is wrong", with(stores(t, trust, key), props{"SSL_TRUSTSTORE_PASSWORD": wrong})},
		{"the store's password is wrong", with(stores(t, trust, key), props{"SSL_KEYSTORE_PASSWORD": wrong})},
		{"the store's password is wrong", with(stores(t, jks, jks), props{"SSL_TRUSTSTORE_PASSWORD": wrong})},
		{"SSL_KEY_PASSWORD, is wrong", with(stores(t, jks, jks), props{"SSL_KEY_PASSWORD": ""})},
		{"SSL_KEY_PASSWORD, is wrong", with(p.inline(), props{"SSL_KEYSTORE_KEY": p.encryptedKey(), "SSL_KEY_PASSWORD": wrong})},
		{"damaged JKS", stores(t, jks[:len(jks)/2], key)},
		{"cannot be read as PKCS12", stores(t, trust, key[:100])},
		{"is empty", stores(t, trust, nil)},
		{"larger than 4 MiB", stores(t, make([]byte, maxStoreBytes+1), key)},
		{"holds no certificate", stores(t, p.keyPEM, p.keyPEM+p.certPEM)},
		{"holds no private key", stores(t, p.caPEM, p.certPEM)},
		{"no certificate matches", with(p.inline(), props{"SSL_KEYSTORE_CERTIFICATE_CHAIN": p.caPEM})},
		{"each block whole", with(p.inline(), props{"SSL_KEYSTORE_KEY": p.keyPEM[:60]})},
		{"CERTIFICATE_CHAIN: required with", with(p.inline(), props{"SSL_KEYSTORE_CERTIFICATE_CHAIN": ""})},
		{"not PEM text", with(stores(t, trust, key), props{"SSL_KEYSTORE_LOCATION": p.keyPEM})},
		{"set either this or", with(stores(t, trust, key), p.inline())},
		{"no such file", with(stores(t, trust, key), props{"SSL_TRUSTSTORE_LOCATION": t.TempDir() + "/absent"})},
		{"must list TLSv1.2", with(p.inline(), props{"SSL_ENABLED_PROTOCOLS": "TLSv1.1"})},
		{"must list a secure suite", with(p.inline(), props{"SSL_CIPHER_SUITES": "TLS_RSA_WITH_RC4_128_SHA"})},
		{"must be https, or empty", with(p.inline(), props{"SSL_ENDPOINT_IDENTIFICATION_ALGORITHM": "none"})},
	} {
		_, err := Consumer(testPrefix, c.properties)
		wantError(t, err, c.cause)
	}
}

func TestDamageAnywhereInAJKSStoreIsNoticed(t *testing.T) {
	p := newPKI(t)
	jks := p.jks(t)
	for at := range jks {
		damaged := bytes.Clone(jks)
		damaged[at] ^= 0xFF
		if _, err := decodeIdentities(damaged, passwords{storeSecret, keySecret}); err == nil {
			t.Errorf("damage at byte %d went unnoticed", at)
		}
	}
}

func TestFailedHandshakesSayWhatToCheck(t *testing.T) {
	p, foreign := newPKI(t), newPKI(t)
	brokers := startBroker(t, kfake.TLS(p.broker))
	wantError(t, connect(brokers, consumer(t, foreign.inline())), "give the broker's authority")
	wantError(t, connect(brokers, consumer(t, with(foreign.inline(), props{"SSL_TRUSTSTORE_CERTIFICATES": p.caPEM}))), "certificate")
	wantError(t, connect(brokers, consumer(t, nil)), "SECURITY_PROTOCOL")
}

func TestSkippingTheHostCheckStillChecksTheAuthority(t *testing.T) {
	p, foreign := newPKI(t), newPKI(t)
	brokers := startBroker(t, kfake.TLS(p.broker))
	asAnotherHost := func(sets ...props) error {
		settings := consumer(t, with(sets...))
		settings.Config.Net.TLS.Config.ServerName = "another-host"
		return connect(brokers, settings)
	}
	wantError(t, asAnotherHost(p.inline()), "SSL_ENDPOINT_IDENTIFICATION_ALGORITHM")
	for _, empty := range []string{"", `""`, " \r"} {
		skip := props{"SSL_ENDPOINT_IDENTIFICATION_ALGORITHM": empty}
		if err := asAnotherHost(p.inline(), skip); err != nil {
			t.Errorf("with %q: %v", empty, err)
		}
		wantError(t, asAnotherHost(foreign.inline(), skip), "give the broker's authority")
	}
}

func TestKeyStoreIsReadForEachConnection(t *testing.T) {
	p, foreign := newPKI(t), newPKI(t)
	brokers := startBroker(t, kfake.TLS(p.broker))
	properties := stores(t, p.caPEM, foreign.keyPEM+foreign.certPEM)
	settings := consumer(t, properties)
	wantError(t, connect(brokers, settings), "certificate")
	for _, content := range []string{p.keyPEM + p.certPEM, "half written"} {
		overwrite(t, properties["SSL_KEYSTORE_LOCATION"], content)
		if err := connect(brokers, settings); err != nil {
			t.Error(err)
		}
	}
}

func TestVersionsAndSuitesAreNegotiatedAsSet(t *testing.T) {
	p := newPKI(t)
	address := startBroker(t, kfake.TLS(p.broker))[0]
	const suite = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"
	for _, c := range []struct {
		name, value string
		version     uint16
	}{
		{"SSL_ENABLED_PROTOCOLS", "TLSv1.2, TLSv1.3", tls.VersionTLS13},
		{"SSL_ENABLED_PROTOCOLS", "TLSv1.2,TLSv1.1,TLSv1", tls.VersionTLS12},
		{"SSL_PROTOCOL", "tlsv1.2", tls.VersionTLS12},
		{"SSL_CIPHER_SUITES", suite, tls.VersionTLS12},
	} {
		config := consumer(t, with(p.inline(), props{c.name: c.value})).Config.Net.TLS.Config
		conn := must(tls.DialWithDialer(&net.Dialer{}, "tcp", address, config))
		state := conn.ConnectionState()
		_ = conn.Close()
		if state.Version != c.version || c.value == suite && tls.CipherSuiteName(state.CipherSuite) != suite {
			t.Errorf("%s=%s gave %s with %s", c.name, c.value, tls.VersionName(state.Version), tls.CipherSuiteName(state.CipherSuite))
		}
	}
}
