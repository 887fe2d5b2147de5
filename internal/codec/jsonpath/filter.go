package jsonpath

import (
	"fmt"
	"maps"
	"strings"

	"github.com/ohler55/ojg/jp"
	"github.com/ohler55/ojg/oj"
)

// candidateMember is where a candidate is put beside the document's own members,
// so that the library sees the right $.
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
		// Java matches the whole text, and writes its flags after the slash.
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

// accepts tests one value of the matcher's document.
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
