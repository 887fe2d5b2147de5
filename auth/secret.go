// Package auth provides credentials for HTTP requests.
//
// A [Secret] is a value that is masked when it is printed. [Basic], [Bearer], [Header],
// [Signed] and [Tokens.RoundTripper] wrap an [net/http.RoundTripper] so that it
// authenticates each request. They use [net/http.DefaultTransport] if they are given
// nil.
//
// A credential that comes from a file is read again when the file changes, so it can
// be rotated without a restart.
package auth

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/firehose/firehose/internal/client/reload"
)

const (
	mask = "***"
	// recentValues is how many values of a file a Secret keeps. The file may change several times during one request.
	recentValues = 8
)

// Secret is a value that must stay out of logs. It prints as "***" with fmt,
// slog and JSON, or as nothing when unset. The zero Secret is unset. A Secret
// may be copied, and used from several goroutines.
type Secret struct {
	// source is a pointer because fmt cannot call Format on a Secret in another struct's
	// unexported field. In that case fmt prints only the address.
	source *secretSource
}

// secretSource hides the values in a func, which reflection cannot look into. The current one comes first.
type secretSource struct{ reveal func() []string }

// NewSecret returns a Secret that never changes. An empty value is unset.
func NewSecret(value string) Secret {
	if value == "" {
		return Secret{}
	}
	values := []string{value}
	return Secret{&secretSource{func() []string { return values }}}
}

// SecretFile returns a Secret that holds the content of a file, without a byte-order mark
// or a final line end. When the Secret is used, it reads the file again, at most once a second.
// While the file is unreadable or empty, the Secret keeps its last value.
func SecretFile(path string) (Secret, error) {
	values, err := reload.New(func(earlier []string) ([]string, error) {
		content, err := reload.ReadFile(path)
		if err != nil {
			return nil, err
		}
		// Editors and shells on Windows save text with a byte-order mark, and some in UTF-16.
		content, _, err = transform.String(unicode.BOMOverride(transform.Nop), content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		content = strings.TrimSuffix(strings.TrimSuffix(content, "\n"), "\r")
		if content == "" {
			return nil, fmt.Errorf("%s is empty", path)
		}
		recent := slices.Compact(append([]string{content}, earlier...))
		return recent[:min(len(recent), recentValues)], nil
	})
	if err != nil {
		return Secret{}, err
	}
	return Secret{&secretSource{values.Get}}, nil
}

// Reveal returns the current value, or "" when unset.
func (s Secret) Reveal() string {
	if s.source == nil {
		return ""
	}
	return s.source.reveal()[0]
}

// RevealRecent returns the current value and a few before it. A text about a request must
// have all of them masked, because the secret may have been rotated since the request was sent.
func (s Secret) RevealRecent() []string {
	if s.source == nil {
		return nil
	}
	return slices.Clone(s.source.reveal())
}

// IsSet reports whether s has a value.
func (s Secret) IsSet() bool { return s.source != nil }

// String returns the mask, or "" when unset.
func (s Secret) String() string {
	if s.IsSet() {
		return mask
	}
	return ""
}

// Format prints the mask for every formatting verb.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// LogValue returns the mask.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// MarshalText returns the mask.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
