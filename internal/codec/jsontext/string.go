// Package jsontext writes and scans JSON text in the caller's buffers.
package jsontext

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"unicode/utf8"
)

// Plain reports whether text is ASCII and needs no escapes in a JSON string.
func Plain(text []byte) bool {
	// The bytes are checked eight at a time. The groups may overlap, so that the last
	// few bytes need no separate loop.
	switch n := len(text); {
	case n >= 8:
		special := specialBytes(binary.LittleEndian.Uint64(text[n-8:]))
		for ; len(text) > 8 && special == 0; text = text[8:] {
			special = specialBytes(binary.LittleEndian.Uint64(text))
		}
		return special == 0
	case n >= 4:
		return specialBytes(uint64(binary.LittleEndian.Uint32(text))<<32|uint64(binary.LittleEndian.Uint32(text[n-4:]))) == 0
	case n > 0:
		const filler = 0x6161616161000000
		return specialBytes(filler|uint64(text[0])<<16|uint64(text[n/2])<<8|uint64(text[n-1])) == 0
	}
	return true
}

// specialBytes returns zero if each of the eight bytes in word is ASCII and needs no escape.
func specialBytes(word uint64) uint64 {
	const each = 0x0101010101010101
	quotes, backslashes := word^(each*'"'), word^(each*'\\')
	return (word | (word - each*' ') | (quotes - each) | (backslashes - each)) & (each * 0x80)
}

func needsEscape(c byte) bool { return c < ' ' || c == '"' || c == '\\' }

// AppendString appends text as a JSON string. Bytes that are not UTF-8 become
// the replacement character.
func AppendString(dst, text []byte) []byte {
	return append(AppendInside(append(dst, '"'), text), '"')
}

// AppendInside is AppendString without the quotes.
func AppendInside(dst, text []byte) []byte {
	if Plain(text) {
		return append(dst, text...)
	}
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	return AppendEscaped(dst, text, `\`)
}

// AppendEscaped appends valid UTF-8 as the content of a JSON string. Pass `\` as
// backslash for an ordinary string. Pass `\\` if the string is part of JSON text
// that is itself inside a JSON string.
func AppendEscaped(dst, text []byte, backslash string) []byte {
	const hex = "0123456789abcdef"
	done := 0
	for i, c := range text {
		if !needsEscape(c) {
			continue
		}
		dst = append(append(dst, text[done:i]...), backslash...)
		done = i + 1
		switch c {
		case '"', '\\':
			dst = append(append(dst, backslash[1:]...), c)
		case '\n':
			dst = append(dst, 'n')
		case '\r':
			dst = append(dst, 'r')
		case '\t':
			dst = append(dst, 't')
		default:
			dst = append(dst, 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(dst, text[done:]...)
}

// Text returns the content of a valid JSON string, and returns any other value
// unchanged. The result shares memory with value, unless the string has escapes.
func Text(value []byte) []byte {
	if len(value) == 0 || value[0] != '"' {
		return value
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	var text string
	_ = json.Unmarshal(value, &text) // A valid string always decodes.
	return []byte(text)
}
