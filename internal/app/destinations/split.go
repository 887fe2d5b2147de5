package destinations

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/go-json-experiment/json/jsontext"

	codec "github.com/firehose/firehose/internal/codec/jsontext"
)

// A member is one entry as the file has it. Its text need not be valid JSON, and is overwritten when the scanner goes on.
type member struct {
	// name is trimmed, and line is where text starts.
	name string
	text []byte
	line int
}

// innerEntry matches an inner object that has a url. It ignores quotes, because after a missing one, a line's braces seem to be inside strings.
var innerEntry = regexp.MustCompile(`(?i):\s*\{([^{}]|\{[^{}]*\})*["']url["']`)

// holdsEntry reports whether a bad member seems to have run on into the next ones.
func (m member) holdsEntry() bool { return innerEntry.Match(m.text) }

func (m member) lineAt(offset int64) int {
	return m.line + bytes.Count(m.text[:min(offset, int64(len(m.text)))], []byte("\n"))
}

// split calls visit for each member of the file's object. It fails at a mistake that belongs to no single
// member, because it is then not certain which entries the file has.
func split(text io.Reader, visit func(member) error) error {
	s := scanner{source: text}
	err := s.eachMember(visit)
	return cmp.Or(s.err, err)
}

func (s *scanner) eachMember(visit func(member) error) error {
	firstLine := 1
	lineAt := func(offset int) int { return firstLine + bytes.Count(s.text[:offset], []byte("\n")) }
	// A hint is about the first mistake in a text, so it gets a valid start in place of the members so far.
	validStart := ""
	unexpected := func() error {
		if s.start == len(s.text) {
			return fmt.Errorf("line %d: a } is missing, or the file is cut short", lineAt(s.start))
		}
		if !utf8.Valid(s.text[s.start:s.end]) {
			return fmt.Errorf("line %d is %s", lineAt(s.start), notUTF8)
		}
		return fmt.Errorf("line %d is not valid JSON%s", lineAt(s.start), codec.Hint(slices.Concat([]byte(validStart), s.text[:s.end])))
	}
	if string(s.next()) != "{" {
		return errors.New("must be a JSON object from each destination's name to its entry" + codec.Hint(s.text[:s.end]))
	}
	for token := s.next(); string(token) != "}" || validStart != ""; token = s.next() {
		name, err := jsontext.AppendUnquote(nil, token)
		if err != nil || string(s.next()) != ":" {
			return unexpected()
		}
		start := s.end
		m := member{name: strings.TrimSpace(string(name)), line: lineAt(start)}
		s.skipValue()
		m.text, validStart, firstLine = s.text[start:s.end], `{"":0`, lineAt(s.end)
		s.discard()
		if err := visit(m); err != nil {
			return err
		}
		separator := string(s.next())
		if separator == "}" {
			break
		}
		if separator != "," {
			return unexpected()
		}
	}
	if len(s.next()) > 0 {
		return unexpected()
	}
	return nil
}

// skipValue moves to the end of a member's value. Inside an object only braces count, so a missing ] does no harm.
func (s *scanner) skipValue() {
	for braces, brackets := 0, 0; ; {
		token := s.next()
		if len(token) == 0 {
			return
		}
		switch c := token[0]; {
		case braces == 0 && (c == '}' || c == ',' && brackets <= 0):
			s.end = s.start
			return
		case c == '{':
			braces++
		case c == '}':
			braces--
			if braces == 0 && brackets <= 0 {
				return
			}
		case braces == 0 && c == '[':
			brackets++
		case braces == 0 && c == ']':
			brackets--
		}
	}
}

// probableTenant returns the tenant that a bad entry seems to name, or "". A wrong guess lets the right tenant's
// records pass the entry by. So the word tenant may be misspelt, and the quotes and the colon may be wrong or missing.
func (m member) probableTenant() string {
	const word, maxTypos = "tenant", 2
	s, depth, isValue := scanner{text: m.text}, 0, false
	for token := s.next(); len(token) > 0; token = s.next() {
		switch text := withoutSyntax(token, m.text[s.end:]); {
		case token[0] == '{':
			depth++
		case token[0] == '}':
			depth, isValue = depth-1, false
		case token[0] == ',' || token[0] == ']' || string(token) == "null":
			isValue = false
		case text == "" || depth > 1:
		case isValue:
			return text
		default:
			name := strings.ToLower(text)
			isValue = strings.HasPrefix(name, word) || levenshtein.ComputeDistance(name, word) <= maxTypos
		}
	}
	return ""
}

// withoutSyntax returns "" for a comment. After a missing quote, a string has the punctuation that was meant to be around it.
func withoutSyntax(token, following []byte) string {
	if token[0] == '#' || token[0] == '/' {
		return ""
	}
	if text, err := jsontext.AppendUnquote(nil, token); err == nil {
		if following = bytes.TrimSpace(following); len(following) > 0 && isPunctuation(following[0]) {
			return strings.TrimSpace(visible(string(text)))
		}
		token = text
	}
	return strings.TrimFunc(visible(string(token)), func(r rune) bool {
		return unicode.In(r, unicode.White_Space, unicode.Quotation_Mark) || strings.ContainsRune("[]{}:=,;", r)
	})
}
