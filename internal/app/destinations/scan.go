package destinations

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// A scanner divides text into tokens. A JSON decoder stops at the first mistake, but the entries after a bad one must
// still be found. So the scanner also knows what people type instead of JSON: comments, single quotes and bare words.
type scanner struct {
	// text is what has been read and not yet discarded. buffer is its memory, which each read reuses.
	text, buffer []byte
	// The last token is text[start:end].
	start, end int
	// source has the text that follows. It is nil at the end, and after err.
	source io.Reader
	err    error
}

// readBytes is how much is read at once. A large file is never in memory as a whole.
const readBytes = 64 << 10

// next returns a token that is valid until the next call. It is empty at the end of the text.
func (s *scanner) next() []byte {
	for s.start = s.end; ; s.readMore() {
		for s.start < len(s.text) && isSpace(s.text[s.start]) {
			s.start++
		}
		rest := s.text[s.start:]
		size := tokenSize(rest)
		s.end = s.start + size
		mayBeClosedLater := s.source != nil && size == 1 && isQuote(rest[0]) && !bytes.Contains(rest, []byte("\n"))
		// A word's end depends on the bytes after it.
		if s.source == nil || len(rest)-size >= len("://") && !mayBeClosedLater {
			return rest[:size]
		}
	}
}

// readMore leaves offsets valid, but overwrites earlier tokens.
func (s *scanner) readMore() {
	kept := len(s.text)
	s.buffer = slices.Grow(append(s.buffer[:0], s.text...), kept+readBytes)
	n, err := io.ReadFull(s.source, s.buffer[kept:2*kept+readBytes])
	s.text = s.buffer[:kept+n]
	if err != nil {
		s.source = nil
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		s.err = err
	}
}

// discard forgets the text up to the end of the last token.
func (s *scanner) discard() { s.text, s.start, s.end = s.text[s.end:], 0, 0 }

func isQuote(c byte) bool { return c == '"' || c == '\'' }

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func isPunctuation(c byte) bool {
	return c == '{' || c == '}' || c == '[' || c == ']' || c == ',' || c == ':'
}

func tokenSize(text []byte) int {
	through := func(end string) int {
		_, after, _ := bytes.Cut(text, []byte(end))
		return len(text) - len(after)
	}
	switch {
	case len(text) == 0:
		return 0
	case isPunctuation(text[0]):
		return 1
	case isQuote(text[0]):
		return quotedSize(text)
	case text[0] == '#' || bytes.HasPrefix(text, []byte("//")):
		return through("\n")
	case bytes.HasPrefix(text, []byte("/*")):
		return through("*/")
	}
	return wordSize(text)
}

// quotedSize takes a quote that its line does not close for a token of its own, so that a brace after it still counts.
func quotedSize(text []byte) int {
	for i := 1; i < len(text) && text[i] != '\n'; i++ {
		switch text[i] {
		case text[0]:
			return i + 1
		case '\\':
			i++
		}
	}
	return 1
}

// wordSize keeps a bare URL whole, because its // starts no comment.
func wordSize(text []byte) int {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case isSpace(c), c == '"', isPunctuation(c) && !bytes.HasPrefix(text[i:], []byte("://")):
			return i
		}
	}
	return len(text)
}
