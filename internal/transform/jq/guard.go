package jq

import (
	"cmp"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// The watchdog acts between instructions, but one instruction can take any amount of time or memory.
// "x" * .n is one. So is printing or comparing a value that contains the same part many times. This
// file rewrites a program so that it checks the operands of such instructions first. The checks are in operands.go.

// shallow lists the built-in functions that look only at the top of their input, or that run as many instructions.
var shallow = strings.Fields(`select map map_values length keys has in type not empty first last limit skip nth range recurse
	to_entries from_entries with_entries while until repeat any all isempty path paths getpath walk reverse error del
	arrays objects iterables booleans numbers strings nulls values scalars`)

// sparesInput lists the built-in functions that walk their arguments, but not their input. A program may call one for
// each item of a large record, so measuring the input would cost far more than the function does. add counts only with an argument.
var sparesInput = strings.Fields(`delpaths setpath pick add IN INDEX JOIN fromstream now infinite nan pow fmin fmax fmod atan2`)

// argumentChecks has the check for a built-in function's first argument, where the cost depends on that and the input together.
var argumentChecks = map[string]string{
	"join": "_separator", "split": "_delimiter", "setpath": "_short_path",
	"contains": "_sought", "inside": "_sought", "indices": "_sought", "index": "_sought", "rindex": "_sought",
}

// inputChecks has the check for a built-in function's input, where its size says too little.
var inputChecks = map[string]string{"transpose": "_matrix", "explode": "_characters", "tonumber": "_digits"}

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
	case gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpLt, gojq.OpGe, gojq.OpLe:
		// A comparison ends where the smaller side does.
		if !isLiteral(q.Left) && !isLiteral(q.Right) {
			q.Left, q.Right = sized(q.Left), sized(q.Right)
		}
	case gojq.OpSub:
		if !isLiteral(q.Left) && !isLiteral(q.Right) {
			replaceOperator(q, "_difference", q.Left)
		}
	case gojq.OpMul:
		replaceOperator(q, "_product", q.Left)
	case gojq.OpDiv:
		if t := q.Right.Term; t == nil || t.Type != gojq.TermTypeNumber {
			replaceOperator(q, "_quotient", q.Left)
		}
	case gojq.OpUpdateSub:
		replaceOperator(q, "_update_difference", checkedPaths(q.Left))
	case gojq.OpUpdateMul:
		replaceOperator(q, "_update_product", checkedPaths(q.Left))
	case gojq.OpUpdateDiv:
		replaceOperator(q, "_update_quotient", checkedPaths(q.Left))
	case gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateMod, gojq.OpUpdateAlt:
		q.Left = checkedPaths(q.Left)
	default:
	}
}

func replaceOperator(q *gojq.Query, function string, left *gojq.Query) {
	*q = gojq.Query{FuncDefs: q.FuncDefs, Term: call(function, left, q.Right).Term}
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
	return call("getpath", call("_short_path", call("path", q)))
}

// guardCall checks the input and the arguments of a built-in function.
func guardCall(t *gojq.Term) {
	inputCheck := "_sized"
	if f := t.Func; f != nil {
		guardArguments(f)
		if slices.Contains(sparesInput, f.Name) && (f.Name != "add" || len(f.Args) > 0) {
			return
		}
		inputCheck = cmp.Or(inputChecks[f.Name], inputCheck)
	}
	inner := *t
	*t = *pipe(call(inputCheck), &gojq.Query{Term: &inner}).Term
}

func guardArguments(f *gojq.Func) {
	flags := flagsOf(f)
	for i, argument := range f.Args {
		switch {
		case f.Name == "pick":
			f.Args[i] = checkedPaths(argument)
		case i == 0 && flags != nil:
			if t := argument.Term; t == nil || t.Type != gojq.TermTypeString || t.Str.Queries != nil || t.SuffixList != nil {
				argument = pipe(argument, call(notePattern))
			}
			f.Args[i] = call("_pattern", argument, flags)
		case i == 0 && argumentChecks[f.Name] != "":
			f.Args[i] = call(argumentChecks[f.Name], argument)
		case f.Name != "setpath":
			f.Args[i] = sized(argument)
		}
	}
}

// flagsOf returns the flags of a function whose first argument is a regular expression. It returns nil for any other function.
func flagsOf(f *gojq.Func) *gojq.Query {
	literal := func(flags string) *gojq.Query {
		return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeString, Str: &gojq.String{Str: flags}}}
	}
	switch count := len(f.Args); {
	case f.Name == "gsub", f.Name == "scan", f.Name == "splits", f.Name == "split" && count == 2:
		return literal("g")
	case f.Name == "sub" && count == 3, (f.Name == "match" || f.Name == "capture") && count == 2:
		return call("_first", f.Args[count-1])
	case f.Name == "sub", f.Name == "match", f.Name == "capture", f.Name == "test":
		return literal("")
	}
	return nil
}

// guardDefinitions come before the program's own, so that they call the built-in functions.
// Two arrays are subtracted one element at a time, so that the watchdog can act in between.
var guardDefinitions = func() []*gojq.FuncDef {
	query, err := gojq.Parse(`
		def _product(a; b): b as $b | a as $a | _factors($a; $b) | $a * $b;
		def _quotient(a; b): b as $b | a as $a | $a / ($a | _delimiter($b));
		def _difference(a; b): b as $b | a as $a | if _are_arrays($a; $b) then [$a[] | ([.] - $b)[]] else $a - $b end;
		def _update_product(paths; b): b as $b | paths |= _product(.; $b);
		def _update_quotient(paths; b): b as $b | paths |= _quotient(.; $b);
		def _update_difference(paths; b): b as $b | paths |= _difference(.; $b);
		def _first(f): first(f);
		.`)
	if err != nil {
		panic(err)
	}
	return query.FuncDefs
}()
