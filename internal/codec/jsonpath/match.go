package jsonpath

import (
	"github.com/firehose/firehose/internal/codec/jsontext"
)

// Gaps says what happens at a gap. A gap is an object that a wildcard, a slice or a
// filter has reached, and that lacks the member that the path names next.
type Gaps uint8

// The ways to treat a gap.
const (
	SkipGaps   Gaps = iota
	NullGaps        // the result is null, if the member is the path's last step
	RefuseGaps      // the whole path counts as missing
)

// Matcher evaluates paths over valid, compact JSON. It keeps its memory between
// calls, so it is not safe for concurrent use.
type Matcher struct {
	document []byte
	gaps     Gaps
	refused  bool
	matches  [][]byte

	root        map[string]any
	rootDecoded bool
}

// Select returns the values that steps reach, as subslices of document. The result
// is valid until the next call.
func (m *Matcher) Select(steps []Step, document []byte) [][]byte {
	m.run(steps, document, SkipGaps)
	return m.matches
}

func (m *Matcher) run(steps []Step, document []byte, gaps Gaps) {
	clear(m.matches)
	*m = Matcher{document: document, gaps: gaps, matches: m.matches[:0]}
	m.walk(steps, document)
}

// Append appends the result of the path, which is one value or a list of matches. If
// the document lacks the path, it appends nothing and reports false.
func (m *Matcher) Append(dst []byte, path Path, document []byte, gaps Gaps) ([]byte, bool) {
	steps, finalNames := path.splitFinalNames()
	definite := path.Definite()
	if definite {
		gaps = SkipGaps
	}
	m.run(steps, document, gaps)
	switch {
	case m.refused, definite && len(m.matches) == 0:
		return dst, false
	case path.Function != "":
		return m.call(dst, path)
	case definite:
		return appendMembers(dst, m.matches[0], finalNames), true
	}
	start := len(dst)
	for _, match := range m.matches {
		dst = appendMembers(append(dst, ','), match, finalNames)
	}
	return jsontext.Enclose(dst, start, '[', ']'), true
}

func appendMembers(dst, value []byte, names []string) []byte {
	if names == nil {
		return append(dst, value...)
	}
	start := len(dst)
	for _, name := range names {
		if found := member(value, name); found != nil {
			dst = append(append(jsontext.AppendString(append(dst, ','), []byte(name)), ':'), found...)
		}
	}
	return jsontext.Enclose(dst, start, '{', '}')
}

var null = []byte("null")

func (m *Matcher) walk(steps []Step, value []byte) {
	switch {
	case len(steps) == 0:
		m.matches = append(m.matches, value)
	case steps[0].Scan:
		m.scan(steps, value)
	default:
		m.apply(&steps[0], steps[1:], value)
	}
}

// scan applies the first step at every depth. It visits an object or an array before
// its items.
func (m *Matcher) scan(steps []Step, value []byte) {
	// A filter is not applied to an array here, because the scan will visit each element.
	if jsontext.IsObject(value) || (jsontext.IsArray(value) && steps[0].Kind != Filter) {
		m.apply(&steps[0], steps[1:], value)
	}
	for items := jsontext.ItemsOf(value); items.Next(); {
		m.scan(steps, items.Value)
	}
}

func (m *Matcher) apply(step *Step, rest []Step, value []byte) {
	switch step.Kind {
	case Member:
		for _, name := range step.Names {
			switch found := member(value, name); {
			case found != nil:
				m.walk(rest, found)
			case step.Scan:
			case m.gaps == RefuseGaps:
				m.refused = true
			case m.gaps == NullGaps && len(rest) == 0 && jsontext.IsObject(value):
				m.matches = append(m.matches, null)
			}
		}
	case Element:
		for _, index := range step.Indexes {
			index = fromStart(index, value)
			m.walkElements(rest, value, index, index+1)
		}
	case Slice:
		m.walkElements(rest, value, fromStart(step.Indexes[0], value), fromStart(step.Indexes[1], value))
	case Filter:
		if jsontext.IsObject(value) {
			if m.accepts(step.filter, value) {
				m.walk(rest, value)
			}
			return
		}
		fallthrough
	case Wildcard:
		for items := jsontext.ItemsOf(value); items.Next(); {
			if step.filter == nil || m.accepts(step.filter, items.Value) {
				m.walk(rest, items.Value)
			}
		}
	}
}

func fromStart(index int, array []byte) int {
	if index < 0 {
		return index + jsontext.Count(array)
	}
	return index
}

func (m *Matcher) walkElements(steps []Step, array []byte, from, to int) {
	if !jsontext.IsArray(array) {
		return
	}
	items := jsontext.ItemsOf(array)
	for i := 0; i < to && items.Next(); i++ {
		if i >= from {
			m.walk(steps, items.Value)
		}
	}
}

// member returns the value of the member with that name, or nil. If the name occurs
// twice, it takes the last one, as most decoders do.
func member(object []byte, name string) (value []byte) {
	if !jsontext.IsObject(object) {
		return nil
	}
	for items := jsontext.ItemsOf(object); items.Next(); {
		if string(jsontext.Text(items.Name)) == name {
			value = items.Value
		}
	}
	return value
}
