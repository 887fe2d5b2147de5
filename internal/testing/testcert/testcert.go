// Package testcert issues temporary certificates for tests.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// CA is a certificate authority that lasts for one test.
type CA struct {
	// Path names a PEM file with the authority's certificate.
	Path string
	// Pool trusts only this authority.
	Pool *x509.CertPool

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// New creates an authority.
func New(t testing.TB) *CA {
	t.Helper()
	template := newTemplate("Firehose test CA")
	template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
	ca := &CA{Pool: x509.NewCertPool(), cert: template, key: newKey(t)}
	ca.cert = ca.sign(t, template, ca.key)
	ca.Pool.AddCert(ca.cert)
	ca.Path = writePEM(t, "ca.pem", "CERTIFICATE", ca.cert.Raw)
	return ca
}

// Issue creates a certificate with the given common name, valid for localhost,
// 127.0.0.1 and ::1, as client and as server. The key file is PKCS #8.
func (ca *CA) Issue(t testing.TB, name string) (certPath, keyPath string, pair tls.Certificate) {
	t.Helper()
	template := newTemplate(name)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	template.DNSNames = []string{"localhost"}
	template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	key := newKey(t)
	cert := ca.sign(t, template, key)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	return writePEM(t, "cert.pem", "CERTIFICATE", cert.Raw),
		writePEM(t, "key.pem", "PRIVATE KEY", keyDER),
		tls.Certificate{Certificate: [][]byte{cert.Raw}, PrivateKey: key, Leaf: cert}
}

func (ca *CA) sign(t testing.TB, template *x509.Certificate, key *ecdsa.PrivateKey) *x509.Certificate {
	t.Helper()
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	check(t, err)
	cert, err := x509.ParseCertificate(der)
	check(t, err)
	return cert
}

func newTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		BasicConstraintsValid: true,
	}
}

func newKey(t testing.TB) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	return key
}

func writePEM(t testing.TB, name, label string, der []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}), 0o600))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
