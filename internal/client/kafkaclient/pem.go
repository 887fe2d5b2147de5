package kafkaclient

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const pemBegin = "-----BEGIN"

var (
	errNoKey       = errors.New("holds no private key")
	errKeyPassword = errors.New("the key's password, SSL_KEY_PASSWORD, is wrong or missing")

	pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)
	// When PEM is put in a properties file or a variable, its line ends can become spaces, \n or backslashes.
	pemFiller = regexp.MustCompile(`\\[rn]|[\\\s]`)
)

// pemBlocks also accepts PEM without line ends, as Kafka does. encoding/pem does not accept that.
func pemBlocks(text string) ([]pem.Block, error) {
	matches := pemBlock.FindAllStringSubmatch(text, -1)
	if len(matches) == 0 || len(matches) != strings.Count(text, pemBegin) {
		return nil, errors.New("must be PEM, each block whole from its BEGIN line to its END line")
	}
	blocks := make([]pem.Block, len(matches))
	for i, match := range matches {
		label, body := match[1], match[2]
		if strings.Contains(body, "DEK-Info") {
			return nil, errors.New("the key has OpenSSL's old encryption; convert it with `openssl pkcs8 -topk8`")
		}
		content, err := base64.StdEncoding.DecodeString(pemFiller.ReplaceAllString(body, ""))
		if err != nil {
			return nil, fmt.Errorf("PEM block %d: %w", i+1, err)
		}
		blocks[i] = pem.Block{Type: label, Bytes: content}
	}
	return blocks, nil
}

func pemCertificates(text string) ([]*x509.Certificate, error) {
	blocks, err := pemBlocks(text)
	if err != nil {
		return nil, err
	}
	var certificates []*x509.Certificate
	for i, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d: %w", i+1, err)
		}
		certificates = append(certificates, certificate)
	}
	return certificates, nil
}

func pemIdentities(text, password string) ([]tls.Certificate, error) {
	key, err := pemKey(text, password)
	if err != nil {
		return nil, err
	}
	certificates, err := pemCertificates(text)
	if err != nil {
		return nil, err
	}
	identity, err := newIdentity(key, certificates)
	return []tls.Certificate{identity}, err
}

func pemKey(text, password string) (crypto.PrivateKey, error) {
	blocks, err := pemBlocks(text)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		switch block.Type {
		case "PRIVATE KEY":
			return x509.ParsePKCS8PrivateKey(block.Bytes)
		case "RSA PRIVATE KEY":
			return x509.ParsePKCS1PrivateKey(block.Bytes)
		case "EC PRIVATE KEY":
			return x509.ParseECPrivateKey(block.Bytes)
		case "ENCRYPTED PRIVATE KEY":
			return decryptKey(block.Bytes, password)
		}
	}
	return nil, errNoKey
}
