// Package redact keeps the secrets of a request out of the text that describes it: errors, logs and
// dead letters. Servers often repeat what they refuse, so their responses are searched too.
//
// Collecting and searching take time. Do both only when there is something to report.
package redact

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// Masked is shown in place of a secret.
const Masked = "[masked]"

const (
	// shortestPart is the length from which a part of a secret is masked, as when a server shortens a
	// token. Shorter parts occur in ordinary text by chance.
	shortestPart = 12
	// shortestSecret is the length below which a value of a request is not searched for.
	shortestSecret = 4
	// wholeWordsBelow is the length below which a secret is not masked inside a longer word.
	wholeWordsBelow = 8

	// The samples of a secret are so close together that each of its parts holds a whole one.
	sampleBytes = 8
	sampleEvery = shortestPart - sampleBytes + 1
	// hashBits gives a token of 1,000 bytes one false match in 80 positions.
	hashBits = 14

	excerptBytes = 512
	// lookAhead is how far the search goes past the end of an excerpt. It has room for the shortest
	// part of a secret, with every character escaped several times.
	lookAhead = 512
)

// Secrets is a set of values to mask. The zero Secrets is empty.
type Secrets struct {
	forms []form
}

// A form is a secret as it was given, or without its escapes.
type form struct {
	folded string
	// samples has a bit for the hash of each sample.
	samples *[1 << hashBits / 64]uint64
}

func newForm(value string) form {
	f := form{fold(value), new([1 << hashBits / 64]uint64)}
	for at := 0; at+sampleBytes <= len(f.folded); at += sampleEvery {
		hash := hashAt(f.folded, at)
		f.samples[hash/64] |= 1 << (hash % 64)
	}
	return f
}

type knownSecret struct {
	value string
	forms []form
}

// recent is a cache, because most requests have the same token, and making its forms takes longer than searching for them.
var recent [64]atomic.Pointer[knownSecret]

func formsOf(value string) []form {
	slot := &recent[xxhash.Sum64String(value)%uint64(len(recent))]
	if known := slot.Load(); known != nil && known.value == value {
		return known.forms
	}
	forms := []form{newForm(value)}
	if plain := unescape(value).text; plain != value {
		forms = append(forms, newForm(plain))
	}
	slot.Store(&knownSecret{value, forms})
	return forms
}

// Add adds values that are known to be secret, however short or ordinary they are.
func (s *Secrets) Add(values ...string) {
	for _, value := range values {
		if trimmed := strings.TrimSpace(value); trimmed != "" {
			s.forms = append(s.forms, formsOf(trimmed)...)
		}
	}
}

// Mask replaces the secrets in text. It finds them in any letter case, and also if they are escaped
// for a URL, JSON or HTML.
func (s *Secrets) Mask(text string) string { return withMasks(text, s.find(text, false)) }

// Excerpt returns the start of a response's body as one line, with the secrets masked. isCut says that
// the body is incomplete, so that it may end with the beginning of a secret.
func (s *Secrets) Excerpt(body []byte, isCut bool) string {
	searched := string(body[:min(len(body), excerptBytes+lookAhead)])
	text := withMasks(searched[:min(len(searched), excerptBytes)], s.find(searched, isCut))
	text = strings.Join(strings.Fields(strings.ToValidUTF8(text, "?")), " ")
	if len(body) > excerptBytes {
		text += "..."
	}
	return text
}

// Error returns err with the secrets masked in its text. errors.Is and errors.As still see err.
func (s *Secrets) Error(err error) error { return &maskedError{s.Mask(err.Error()), err} }

type maskedError struct {
	text  string
	cause error
}

func (e *maskedError) Error() string { return e.text }
func (e *maskedError) Unwrap() error { return e.cause }

// find reports, for each byte of text, whether it belongs to a secret.
func (s *Secrets) find(text string, isCut bool) []bool {
	isSecret := make([]bool, len(text))
	if len(s.forms) == 0 {
		return isSecret
	}
	// The text is also searched as it is, because a % or a \ before a secret can look like an escape.
	views := []view{{text: text}}
	if plain := unescape(text); plain.text != text {
		views = append(views, plain)
	}
	for _, v := range views {
		folded := fold(v.text)
		mark := func(from, to int) {
			for i := v.origin(from); i < v.origin(to); i++ {
				isSecret[i] = true
			}
		}
		for _, secret := range s.forms {
			if len(secret.folded) >= shortestPart {
				secret.findParts(folded, mark)
			} else {
				findWhole(folded, secret.folded, mark)
			}
			if isCut {
				findStartAtEnd(folded, secret.folded, mark)
			}
		}
	}
	return isSecret
}

// findParts marks each run of shortestPart bytes that the secret has too. A token can have thousands of
// bytes, so it is searched only near the places where the text may have one of its samples.
func (f form) findParts(text string, mark func(from, to int)) {
	secret, from := f.folded, 0
	for sample := 0; sample+sampleBytes <= len(text); sample++ {
		if hash := hashAt(text, sample); f.samples[hash/64]&(1<<(hash%64)) == 0 || !strings.Contains(secret, text[sample:sample+sampleBytes]) {
			continue
		}
		for from = max(from, sample-sampleEvery+1); from <= sample && from+shortestPart <= len(text); from++ {
			if length := sharedLength(text[from:], secret); length > 0 {
				mark(from, from+length)
				from += length - shortestPart
			}
		}
	}
}

// sharedLength returns the length of a start of text that the secret has too, or 0 if that is below shortestPart.
func sharedLength(text, secret string) (length int) {
	if at := strings.Index(secret, text[:shortestPart]); at >= 0 {
		for length < len(text) && at+length < len(secret) && text[length] == secret[at+length] {
			length++
		}
	}
	return length
}

// hashAt returns the Fibonacci hash of the sample at a position.
func hashAt(text string, at int) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return binary.LittleEndian.Uint64([]byte(text[at:at+sampleBytes])) * goldenRatio >> (64 - hashBits)
}

func findWhole(text, secret string, mark func(from, to int)) {
	for from := 0; ; from++ {
		skipped := strings.Index(text[from:], secret)
		if skipped < 0 {
			return
		}
		from += skipped
		if to := from + len(secret); len(secret) >= wholeWordsBelow || !isInsideWord(text, from) && !isInsideWord(text, to) {
			mark(from, to)
		}
	}
}

// findStartAtEnd marks the start of the secret, if the text ends with it.
func findStartAtEnd(text, secret string, mark func(from, to int)) {
	for from := max(0, len(text)-len(secret)); from+shortestSecret <= len(text); from++ {
		if strings.HasPrefix(secret, text[from:]) {
			mark(from, len(text))
			return
		}
	}
}

// isInsideWord reports whether folded text has a letter or a digit on both sides of a position.
func isInsideWord(text string, at int) bool {
	isAlphanumeric := func(c byte) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }
	return at > 0 && at < len(text) && isAlphanumeric(text[at-1]) && isAlphanumeric(text[at])
}

// fold removes two differences without moving any byte: the case of ASCII letters, and + for a space.
func fold(text string) string {
	folded := []byte(text)
	for i, c := range folded {
		folded[i] = foldedBytes[c]
	}
	return string(folded)
}

// foldedBytes is a table, because the letter case of a token is random, and so a branch would often be mispredicted.
var foldedBytes = func() (table [256]byte) {
	for c := range table {
		table[c] = byte(c)
	}
	copy(table['A':], "abcdefghijklmnopqrstuvwxyz")
	table['+'] = ' '
	return table
}()

// withMasks replaces each run of secret bytes with one mask.
func withMasks(text string, isSecret []bool) string {
	if !slices.Contains(isSecret, true) {
		return text
	}
	var out strings.Builder
	for i := range len(text) {
		if !isSecret[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !isSecret[i-1] {
			out.WriteString(Masked)
		}
	}
	return out.String()
}
