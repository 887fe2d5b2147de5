// Package legacytls has what a client needs to reach the older TLS servers that Java accepts and Go
// refuses. Each part weakens a default, so it is used only if the user asks for it.
package legacytls

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"net"
	"slices"
)

// RSAKeyExchange lists the AES suites with RSA key exchange, which has no forward secrecy.
var RSAKeyExchange = []uint16{
	tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA, tls.TLS_RSA_WITH_AES_128_CBC_SHA256,
}

// SuitesWithRSAKeyExchange returns Go's secure suites and RSAKeyExchange. Go prefers the secure ones.
func SuitesWithRSAKeyExchange() (suites []uint16) {
	for _, suite := range tls.CipherSuites() {
		suites = append(suites, suite.ID)
	}
	return append(suites, RSAKeyExchange...)
}

var subjectAltName = asn1.ObjectIdentifier{2, 5, 29, 17}

// HasOnlyCommonName reports whether a certificate names its host in its common name (CN) alone.
func HasOnlyCommonName(c *x509.Certificate) bool {
	return c.Subject.CommonName != "" && len(c.DNSNames)+len(c.IPAddresses) == 0
}

// AcceptCommonName makes a client compare the host with the CN of a certificate that has no other
// name for it. The authority, the dates, the uses and the name constraints are checked as before.
//
// Go does not tell a verifier which IP address was dialled. So for an IP address, config.ServerName
// must already be set, or the connection is refused.
func AcceptCommonName(config *tls.Config) {
	roots, fixedName := config.RootCAs, config.ServerName
	// Go cannot replace only its host name check. So all its checks are turned off, and made here.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{DNSName: cmp.Or(fixedName, state.ServerName), Roots: roots, Intermediates: x509.NewCertPool()}
		if options.DNSName == "" {
			return errors.New("tls: to accept a certificate's common name, the server must be given by its host name, and not by its IP address")
		}
		chain := state.PeerCertificates
		for _, intermediate := range chain[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		if _, err := withCommonNameAsSAN(chain[0]).Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
		}
		return nil
	}
}

// withCommonNameAsSAN changes only the parsed fields of a copy, so the signature stays valid.
func withCommonNameAsSAN(leaf *x509.Certificate) *x509.Certificate {
	if !HasOnlyCommonName(leaf) {
		return leaf
	}
	named := *leaf
	if address := net.ParseIP(leaf.Subject.CommonName); address == nil {
		named.DNSNames = []string{leaf.Subject.CommonName}
	} else if v4 := address.To4(); v4 != nil {
		named.IPAddresses = []net.IP{v4}
	} else {
		named.IPAddresses = []net.IP{address}
	}
	// Go applies an authority's name constraints only to a certificate that has this extension.
	named.Extensions = append(slices.Clone(leaf.Extensions), pkix.Extension{Id: subjectAltName})
	return &named
}
