package testcert

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"testing"
)

// NewConstrained creates an authority that may issue certificates only for one domain.
func NewConstrained(t testing.TB, domain string) *CA {
	t.Helper()
	ca := New(t)
	template := newTemplate("Firehose test CA for " + domain)
	template.IsCA, template.KeyUsage, template.PermittedDNSDomains = true, x509.KeyUsageCertSign, []string{domain}
	ca.cert = template
	ca.cert = ca.sign(t, template, ca.key)
	ca.Pool = x509.NewCertPool()
	ca.Pool.AddCert(ca.cert)
	ca.Path = writePEM(t, "ca.pem", "CERTIFICATE", ca.cert.Raw)
	return ca
}

// IssueLegacy creates a certificate as old servers have them: with an RSA key, a common name, and no
// subject alternative name. The changes are applied before it is signed.
func (ca *CA) IssueLegacy(t testing.TB, commonName string, changes ...func(*x509.Certificate)) tls.Certificate {
	t.Helper()
	template := newTemplate(commonName)
	for _, change := range changes {
		change(template)
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	check(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}
