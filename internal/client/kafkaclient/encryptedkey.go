package kafkaclient

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

var (
	oidPBES2         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	oidSHA1TripleDES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}
)

// decryptKey decrypts a PKCS #8 EncryptedPrivateKeyInfo.
func decryptKey(der []byte, password string) (crypto.PrivateKey, error) {
	var encrypted struct {
		Scheme pkix.AlgorithmIdentifier
		Key    []byte
	}
	if _, err := asn1.Unmarshal(der, &encrypted); err != nil {
		return nil, errors.New("the encrypted key is damaged")
	}
	switch scheme := encrypted.Scheme; {
	case password == "":
		return nil, errKeyPassword
	case scheme.Algorithm.Equal(oidSHA1TripleDES):
		return decryptTripleDES(encrypted.Key, scheme.Parameters.FullBytes, password)
	case scheme.Algorithm.Equal(oidPBES2):
		key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
		if err != nil {
			return nil, fmt.Errorf("%w (%w)", errKeyPassword, err)
		}
		return key, nil
	default:
		return nil, fmt.Errorf("the key's encryption, %s, is not supported; convert it with `openssl pkcs8 -topk8 -v2 aes256`", scheme.Algorithm)
	}
}

// decryptTripleDES decrypts a key from `openssl pkcs8 -v1 PBE-SHA1-3DES`. Kafka users choose that
// scheme because many JDKs cannot read PBES2. None of the libraries in use exports a function for it.
func decryptTripleDES(encrypted, parameters []byte, password string) (crypto.PrivateKey, error) {
	var derivation struct {
		Salt       []byte
		Iterations int
	}
	if _, err := asn1.Unmarshal(parameters, &derivation); err != nil || len(derivation.Salt) == 0 || len(encrypted)%des.BlockSize != 0 {
		return nil, errors.New("the encrypted key is damaged")
	}
	const forKey, forIV = 1, 2
	block, err := des.NewTripleDESCipher(derivePKCS12(forKey, password, derivation.Salt, derivation.Iterations, 24))
	if err != nil {
		return nil, err
	}
	iv := derivePKCS12(forIV, password, derivation.Salt, derivation.Iterations, des.BlockSize)
	plain := make([]byte, len(encrypted))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, encrypted)
	// The parser stops at the key's end, before the padding.
	key, err := x509.ParsePKCS8PrivateKey(plain)
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

// derivePKCS12 is the key derivation of RFC 7292, appendix B.2, with SHA-1.
func derivePKCS12(purpose byte, password string, salt []byte, iterations, size int) []byte {
	fillBlocks := func(pattern []byte) []byte {
		length := (len(pattern) + sha1.BlockSize - 1) / sha1.BlockSize * sha1.BlockSize
		return bytes.Repeat(pattern, length/len(pattern)+1)[:length]
	}
	var wide []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(fillBlocks(salt), fillBlocks(wide))
	var derived []byte
	for len(derived) < size {
		digest := sha1.Sum(slices.Concat(fillBlocks([]byte{purpose}), input))
		for range iterations - 1 {
			digest = sha1.Sum(digest[:])
		}
		derived = append(derived, digest[:]...)
		// Add the digest plus one to each block of the input, as big-endian numbers.
		addend := fillBlocks(digest[:])
		for block := range slices.Chunk(input, sha1.BlockSize) {
			carry := 1
			for i := range slices.Backward(block) {
				carry += int(block[i]) + int(addend[i])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return derived[:size]
}
