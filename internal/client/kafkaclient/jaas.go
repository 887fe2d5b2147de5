package kafkaclient

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// login is one JAAS entry: Module required name="value" ...;
type login struct {
	module  string
	options map[string]string
}

// These patterns follow java.io.StreamTokenizer as Kafka configures it, with two additions: an
// unquoted word may start with a digit, and a line may end in a backslash, as in a properties file. A
// quoted string must end on the line where it starts.
var (
	jaasGap    = regexp.MustCompile(`^(?:[\x00- \x{A0}\x{FEFF}]|\\\s|/\*(?s:.*?)\*/|//.*)*`)
	jaasToken  = regexp.MustCompile(`^(?:[=;{}]|[\w$.\-\pL\pM\pN]+|"(?:\\(?s:.)|[^"\\\r\n])*"|'(?:\\(?s:.)|[^'\\\r\n])*')`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{2}|[0-7]{1,2}|(?s:.))`)
)

// parseJAAS parses a JAAS entry. Its errors never include the text, because any part of it may be a password.
func parseJAAS(text string) (login, error) {
	tokens, err := splitJAAS(unwrapJAAS(text))
	if err == nil && slices.Contains(tokens, "{") {
		tokens, err = clientSection(tokens)
	}
	if err != nil {
		return login{}, err
	}
	if n := len(tokens); n > 0 && tokens[n-1] == ";" {
		tokens = tokens[:n-1]
	}
	switch {
	case slices.Contains(tokens, ";"):
		return login{}, errors.New("something follows the semicolon, and only one login module is allowed")
	case len(tokens) < 2 || !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(tokens[1])):
		return login{}, errors.New("the login module's class and the word required must come first")
	}
	entry := login{module: unquoteJAAS(tokens[0]), options: map[string]string{}}
	position := 0
	for option := range slices.Chunk(tokens[2:], 3) {
		position++
		if len(option) < 3 || option[0] == "=" || option[1] != "=" || option[2] == "=" {
			return login{}, fmt.Errorf(`option %d is not of the form name="value"`, position)
		}
		entry.options[unquoteJAAS(option[0])] = unquoteJAAS(option[2])
	}
	return entry, nil
}

// unwrapJAAS removes the property name, outer quotes and extra escapes. They remain when the line is
// copied from a properties file or a shell into a place that does not interpret them, such as docker's
// --env-file.
func unwrapJAAS(text string) string {
	text = strings.TrimPrefix(strings.TrimSpace(text), "sasl.jaas.config=")
	if last := len(text) - 1; last > 0 && text[0] == text[last] && (text[0] == '"' || text[0] == '\'') {
		text = text[1:last]
	}
	// A backslash before the first quote means that the whole line was escaped once more.
	if first := strings.IndexAny(text, `"'`); first > 0 && text[first-1] == '\\' {
		text = strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(text)
	}
	return text
}

// clientSection returns the entry that Java would take from a whole JAAS file.
func clientSection(tokens []string) ([]string, error) {
	for i := 1; i < len(tokens); i++ {
		length := slices.Index(tokens[i:], "}")
		if tokens[i] == "{" && strings.EqualFold(tokens[i-1], "KafkaClient") && length > 0 {
			return tokens[i+1 : i+length], nil
		}
	}
	return nil, errors.New("a JAAS file needs a section KafkaClient { ... }, and a value with braces needs quotes")
}

func splitJAAS(text string) ([]string, error) {
	var tokens []string
	for at := 0; ; {
		at += len(jaasGap.FindString(text[at:]))
		if at == len(text) {
			return tokens, nil
		}
		token := jaasToken.FindString(text[at:])
		if token == "" {
			return nil, fmt.Errorf("at byte %d, a quote is not closed or a value needs straight quotes", at+1)
		}
		tokens = append(tokens, token)
		at += len(token)
	}
}

func unquoteJAAS(token string) string {
	if token[0] != '"' && token[0] != '\'' {
		return token
	}
	return jaasEscape.ReplaceAllStringFunc(token[1:len(token)-1], func(escape string) string {
		escaped := escape[1:]
		if code, err := strconv.ParseUint(escaped, 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("abfnrtv", escaped); i >= 0 {
			return string("\a\b\f\n\r\t\v"[i])
		}
		return escaped
	})
}
