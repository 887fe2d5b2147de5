package signature

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// minListedSecret is the length below which text between commas is not taken for a secret of its own.
// Otherwise one secret that contains a comma could be forged by guessing a few characters.
const minListedSecret = 8

// keyRing has the keys of one value of the secret.
type keyRing struct {
	text string
	keys [][]byte
	// hasUnsplitLine reports whether a line with a comma was taken as one secret only.
	hasUnsplitLine bool
}

// parseSecret reads secrets that are separated by line ends or commas. It returns a ring even with an error.
func (s scheme) parseSecret(text string) (*keyRing, error) {
	ring := &keyRing{text: text}
	var secrets []string
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		var parts []string
		for part := range strings.SplitSeq(line, ",") {
			if part = strings.TrimSpace(part); part != "" {
				parts = append(parts, part)
			}
		}
		if s.hasChosenSecret && len(parts) > 0 && strings.Contains(line, ",") {
			secrets = append(secrets, strings.TrimSpace(line))
			if slices.ContainsFunc(parts, func(part string) bool { return len(part) < minListedSecret }) {
				parts, ring.hasUnsplitLine = nil, true
			}
		}
		secrets = append(secrets, parts...)
	}
	if len(secrets) == 0 {
		return ring, errors.New("holds no secret")
	}
	for i, secret := range secrets {
		key := []byte(secret)
		if s.hasBase64Secret {
			if key = decodeBase64(strings.TrimPrefix(secret, "whsec_")); len(key) == 0 {
				return ring, fmt.Errorf(`secret %d must be base64, with or without "whsec_" before it`, i+1)
			}
		}
		ring.keys = append(ring.keys, key)
	}
	return ring, nil
}

// Warning describes a doubt about the secret. It is empty if there is none.
func (v *Verifier) Warning() string {
	if !v.keys.Load().hasUnsplitLine {
		return ""
	}
	return fmt.Sprintf("is taken as one secret that contains a comma, because a part of it has fewer than %d characters; to list such secrets, put each on its own line", minListedSecret)
}
