package jsonpath

import (
	"fmt"
	"maps"
	"strings"

	"github.com/ohler55/ojg/jp"
	"github.com/ohler55/ojg/oj"
)

// candidateMember is the name under which the value being tested is added to the
// document's root object. The library evaluates the filter on that object, so that $
// in the filter refers to the real document.
const candidateMember = "\x00"

type filter struct {
	expr     jp.Expr
	usesRoot bool
}

func parseFilter(text string) (*filter, error) {
	f := &filter{}
	var script strings.Builder
	for i := 0; i < len(text); i++ {
		if !startsLiteral(text, i) {
			f.usesRoot = f.usesRoot || text[i] == '$'
			script.WriteByte(text[i])
			continue
		}
		end := min(literalEnd(text, i), len(text)-1)
		if text[i] != '/' || end == i {
			script.WriteString(text[i : end+1])
			i = end
			continue
		}
		// In Java a regular expression must match the whole text, and its flags follow the
		// closing slash.
		afterFlags := len(text) - len(strings.TrimLeft(text[end+1:], "ims"))
		fmt.Fprintf(&script, ` /\A(?%s:%s)\z/`, text[end+1:afterFlags], text[i+1:end])
		i = afterFlags - 1
	}
	parsed, err := jp.NewFilter("[" + script.String() + "]")
	if err != nil {
		return nil, fmt.Errorf("the filter is not supported: %w", err)
	}
	f.expr = jp.Expr{jp.Child(candidateMember), parsed}
	return f, nil
}

// accepts reports whether one value in the matcher's document passes the filter.
func (m *Matcher) accepts(f *filter, value []byte) (accepted bool) {
	// The library panics where a script compares two objects or arrays.
	defer func() { accepted = recover() == nil && accepted }()
	if m.root == nil {
		m.root = map[string]any{}
	}
	if f.usesRoot && !m.rootDecoded {
		document, _ := oj.Parse(m.document)
		members, _ := document.(map[string]any)
		maps.Copy(m.root, members)
		m.rootDecoded = true
	}
	candidate, err := oj.Parse(value)
	m.root[candidateMember] = []any{candidate}
	return err == nil && len(f.expr.Get(m.root)) > 0
}
