package jq

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// The watchdog acts between instructions, but one instruction can take any amount of time or memory.
// "x" * .n is one. So is printing or comparing a value that contains the same part many times. This
// file rewrites a program so that it checks the operands of such instructions first.

const (
	// bytesPerValue is what each value counts for, besides its text.
	bytesPerValue = 16
	// maxIntegerBits limits a product, because multiplying very long integers is slow.
	maxIntegerBits = 1 << 16
)

// shallow lists the built-in functions that look only at the top of their input, or that run as many instructions.
var shallow = strings.Fields(`select map map_values length keys has in type not empty first last limit skip nth range recurse
	to_entries from_entries with_entries while until repeat any all isempty path paths getpath walk reverse error
	arrays objects iterables booleans numbers strings nulls values scalars`)

func addGuards(program *gojq.Query) {
	own := definedNames(program)
	visitor{
		query: guardOperator,
		term: func(t *gojq.Term) {
			if t.Func != nil && !own[t.Func.Name] && t.Func.Name[0] != '$' && !slices.Contains(shallow, t.Func.Name) || t.Format != "" && t.Str == nil {
				guardCall(t)
			}
		},
		text: func(s *gojq.String) {
			for _, part := range s.Queries {
				if part.Term.Query != nil {
					part.Term.Query = sized(part.Term.Query)
				}
			}
		},
	}.queries(program)
	program.FuncDefs = slices.Concat(guardDefinitions, program.FuncDefs)
}

func sized(q *gojq.Query) *gojq.Query { return pipe(q, call("_sized")) }

func guardOperator(q *gojq.Query) {
	switch q.Op {
	case gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpLt, gojq.OpGe, gojq.OpLe, gojq.OpSub:
		// A comparison ends where the smaller side does.
		if !isLiteral(q.Left) && !isLiteral(q.Right) {
			q.Left, q.Right = sized(q.Left), sized(q.Right)
		}
	case gojq.OpMul:
		*q = gojq.Query{FuncDefs: q.FuncDefs, Term: call("_product", q.Left, q.Right).Term}
	case gojq.OpUpdateMul:
		q.Left = checkedPaths(q.Left)
		*q = gojq.Query{FuncDefs: q.FuncDefs, Term: call("_update_product", q.Left, q.Right).Term}
	case gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateSub, gojq.OpUpdateDiv, gojq.OpUpdateMod, gojq.OpUpdateAlt:
		q.Left = checkedPaths(q.Left)
	default:
	}
}

func isLiteral(q *gojq.Query) bool {
	t := q.Term
	return t != nil && (t.Type == gojq.TermTypeNull || t.Type == gojq.TermTypeNumber || t.Type == gojq.TermTypeString)
}

// checkedPaths guards the paths of an assignment, because .[.n] = 1 makes an array of n elements.
func checkedPaths(q *gojq.Query) *gojq.Query {
	hasIndex := false
	visitor{term: func(t *gojq.Term) {
		hasIndex = hasIndex || t.Type != gojq.TermTypeIndex && t.Type != gojq.TermTypeIdentity || t.Index != nil && t.Index.Name == "" ||
			slices.ContainsFunc(t.SuffixList, func(s *gojq.Suffix) bool { return s.Index != nil && s.Index.Name == "" })
	}}.queries(q)
	if !hasIndex {
		return q
	}
	return call("getpath", pipe(call("path", q), call("_short_path")))
}

// guardCall checks the input and the arguments of a built-in function.
func guardCall(t *gojq.Term) {
	guard := call("_sized")
	if f := t.Func; f != nil {
		for i, argument := range f.Args {
			switch {
			case f.Name == "pick":
				f.Args[i] = checkedPaths(argument)
			case f.Name == "setpath" && i == 0:
				f.Args[i] = pipe(argument, call("_short_path"))
			case f.Name == "join":
				f.Args[i] = call("_separator", argument)
			default:
				f.Args[i] = sized(argument)
			}
		}
	}
	inner := *t
	*t = *pipe(guard, &gojq.Query{Term: &inner}).Term
}

var guardDefinitions = func() []*gojq.FuncDef {
	query, err := gojq.Parse(`def _product(a; b): b as $b | a as $a | _factors($a; $b) | $a * $b;
		def _update_product(paths; b): b as $b | paths |= _product(.; $b); .`)
	if err != nil {
		panic(err)
	}
	return query.FuncDefs
}()

var guardFunctions = []gojq.CompilerOption{
	gojq.WithFunction("_sized", 0, 0, func(v value, _ []value) value {
		checkSize(v)
		return v
	}),
	gojq.WithFunction("_factors", 2, 2, func(v value, factors []value) value {
		a, b := factors[0], factors[1]
		checkSize(a)
		checkSize(b)
		checkRepeat(a, b)
		checkRepeat(b, a)
		if bitsOf(a)+bitsOf(b) > maxIntegerBits {
			panic(limitError(fmt.Sprintf("the program makes an integer of more than %d bits", maxIntegerBits)))
		}
		return v
	}),
	gojq.WithFunction("_separator", 1, 1, func(v value, separator []value) value {
		switch items := v.(type) {
		case []value:
			checkRepeat(separator[0], len(items))
		case map[string]value:
			checkRepeat(separator[0], len(items))
		}
		return separator[0]
	}),
	gojq.WithFunction("_short_path", 0, 0, func(v value, _ []value) value {
		steps, _ := v.([]value)
		if len(steps) > jsontext.MaxDepth {
			panic(errTooDeep)
		}
		for _, step := range steps {
			if isNumberOver(step, MaxBytes/bytesPerValue) {
				panic(errTooLarge)
			}
		}
		return v
	}),
}

var (
	errTooLarge = limitError(fmt.Sprintf("the program has a value of more than %d MiB", MaxBytes>>20))
	errTooDeep  = limitError(fmt.Sprintf("the program has a value that is nested more than %d deep", jsontext.MaxDepth))
)

func isNumberOver(v value, limit int) bool {
	return gojq.TypeOf(v) == "number" && gojq.Compare(v, limit) > 0
}

func checkRepeat(text, times value) {
	if s, _ := text.(string); s != "" && isNumberOver(times, MaxBytes/len(s)) {
		panic(errTooLarge)
	}
}

func bitsOf(v value) int {
	switch n := v.(type) {
	case *big.Int:
		return n.BitLen()
	case json.Number:
		return len(n) * 10 / 3
	}
	return 0
}

// checkSize takes time in proportion to the smaller of the value's size and the limit.
func checkSize(v value) { roomAfter(v, MaxBytes, 0) }

func roomAfter(v value, room, depth int) int {
	switch v := v.(type) {
	case string:
		room -= len(v)
	case json.Number:
		room -= len(v)
	case *big.Int:
		room -= v.BitLen() / 3
	case []value:
		checkDepth(depth)
		for _, element := range v {
			room = roomAfter(element, room, depth+1)
		}
	case map[string]value:
		checkDepth(depth)
		for name, member := range v {
			room = roomAfter(member, room-len(name), depth+1)
		}
	}
	if room -= bytesPerValue; room < 0 {
		panic(errTooLarge)
	}
	return room
}

func checkDepth(depth int) {
	if depth == jsontext.MaxDepth {
		panic(errTooDeep)
	}
}
