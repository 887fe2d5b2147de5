package jq

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"
)

// gojq's errors do not say where in the program they happened. So a run that has failed is repeated
// with a copy of the program in which each part reports the errors that pass through it.

// traced is that copy. places has the text of each part.
type traced struct {
	code   *code
	places []string
}

// trace is what the parts report in one run. An error passes through the innermost part first.
type trace struct {
	hasPlace bool
	place    int
	thrown   value
}

const traceVariable = "$_trace"

func (p *Program) compileTraced() (*traced, error) {
	query, err := gojq.Parse(p.text)
	if err != nil {
		return nil, err
	}
	t, texts := new(traced), map[*gojq.Query]string{}
	visitor{query: func(q *gojq.Query) { texts[q] = q.String() }}.queries(query)
	visitor{query: func(q *gojq.Query) {
		if q.Op == gojq.OpPipe || q.Op == gojq.OpComma || isLiteral(q) && q.Term.Str == nil {
			return
		}
		number := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeNumber, Number: strconv.Itoa(len(t.places))}}
		body := *q
		t.places = append(t.places, texts[q])
		*q = gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeTry, Try: &gojq.Try{
			Body: &body, Catch: pipe(call("_report", call(traceVariable), number), call("error")),
		}}}
	}}.queries(query)
	t.code, err = compile(query, append(slices.Clone(p.variables), traceVariable), gojq.WithFunction("_report", 2, 2, report))
	return t, err
}

func report(thrown value, arguments []value) value {
	if t := arguments[0].(*trace); !t.hasPlace || gojq.Compare(t.thrown, thrown) != 0 {
		*t = trace{hasPlace: true, place: arguments[1].(int), thrown: thrown}
	}
	return thrown
}

// explain returns a run's error together with its place in the program.
func (p *Program) explain(cause error, input value, variables []value) error {
	const maxCause, maxPlace = 300, 80
	text := shortened(cause.Error(), maxCause)
	var found trace
	t, err := p.traced()
	if err == nil {
		_, err = runLimited(nil, t.code, input, append(variables, &found))
	}
	if err == nil || !found.hasPlace {
		return errors.New(text)
	}
	place := t.places[found.place]
	// gojq prints a part with spacing of its own.
	characters := strings.Split(strings.Join(strings.Fields(place), ""), "")
	for i, c := range characters {
		characters[i] = regexp.QuoteMeta(c)
	}
	if pattern, err := regexp.Compile(strings.Join(characters, `\s*`)); err == nil {
		if matches := pattern.FindAllStringIndex(p.text, 2); len(matches) == 1 {
			return fmt.Errorf("%s, in `%s`: %s", p.position(matches[0][0]), shortened(place, maxPlace), text)
		}
	}
	return fmt.Errorf("in `%s`: %s", shortened(place, maxPlace), text)
}

func shortened(text string, length int) string {
	if len(text) <= length {
		return text
	}
	return strings.ToValidUTF8(text[:length], "") + "..."
}
