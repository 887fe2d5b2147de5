package filter

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A token is a word, a literal or an operator of JEXL. A token with empty text marks
// the end of the expression.
type token struct {
	text string
	// at is its offset in the expression, in bytes.
	at int
}

var jexlToken = regexp.MustCompile(`(?s)^(?:` + strings.Join([]string{
	`(?P<skip>[\s\p{Zs}\x{FEFF}]+|(?://|##)[^\n]*|/\*.*?\*/)`,
	`[A-Za-z_$@][\w$@]*`,
	`\d\w*(?:\.\d\w*)?(?:[eE][+-]\d\w*)?`,
	`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`,
	`&&|\|\||[=!][=~^$]|[<>]=|\?[?:]|.`,
}, "|") + `)`)

var operatorWords = map[string]string{
	"and": "&&", "or": "||", "not": "!", "eq": "==", "ne": "!=",
	"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "div": "/", "mod": "%",
}

func scanJEXL(expression string) (tokens []token) {
	for at := 0; at < len(expression); {
		match := jexlToken.FindStringSubmatch(expression[at:])
		if match[jexlToken.SubexpIndex("skip")] == "" {
			tokens = append(tokens, token{match[0], at})
		}
		at += len(match[0])
	}
	return append(tokens, token{"", len(expression)})
}

// operator returns the symbol for an operator word, such as && for "and". For any
// other token it returns the text.
func (t token) operator() string {
	if symbol, isWord := operatorWords[t.text]; isWord {
		return symbol
	}
	return t.text
}

func (t token) startsWith(set string) bool {
	return t.text != "" && strings.IndexByte(set, t.text[0]) >= 0
}

func (t token) isString() bool { return len(t.text) > 1 && t.startsWith(`"'`) }

func (t token) isNumber() bool { return t.startsWith("0123456789") }

func (t token) isWord() bool {
	return t.startsWith("_$@abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
}

var jexlEscape = regexp.MustCompile(`(?s)(?:\\u[[:xdigit:]]{4})+|\\.`)

// unquote returns the value of a string literal. As in JEXL 2.1, the only escapes
// are \\, \uXXXX, and a backslash before the string's own quote. So "\d" keeps its
// backslash for a regular expression, and "\n" is two characters.
func (t token) unquote() string {
	return jexlEscape.ReplaceAllStringFunc(t.text[1:len(t.text)-1], func(escape string) string {
		switch {
		case escape[1] == '\\' || escape[1] == t.text[0]:
			return escape[1:]
		case escape[1] != 'u' || len(escape) == 2:
			return escape
		}
		var units []uint16
		for digits := range strings.SplitSeq(escape[2:], `\u`) {
			unit, _ := strconv.ParseUint(digits, 16, 16)
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}

// number returns a number literal in CEL's syntax. It reports false if CEL cannot
// represent the number exactly.
func (t token) number() (string, bool) {
	digits := strings.TrimRight(t.text, "lLhH")
	if n, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return strconv.FormatInt(n, 10), true
	}
	if n, err := strconv.ParseUint(digits, 0, 64); err == nil {
		return strconv.FormatUint(n, 10) + "u", true
	}
	n, err := strconv.ParseFloat(strings.TrimRight(t.text, "fFdDbB"), 64)
	return strconv.FormatFloat(n, 'e', -1, 64), err == nil && strings.ContainsAny(t.text, ".eEfFdD")
}

// position returns the line and column of a byte offset in an expression.
func position(expression string, at int) string {
	before := expression[:at]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1)
}
