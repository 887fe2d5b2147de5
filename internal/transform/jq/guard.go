package jq

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// The watchdog acts between instructions, but one instruction can take any amount of time or memory.
// "x" * .n is one. So is printing or comparing a value that contains the same part many times. This
// file rewrites a program so that it checks the operands of such instructions first. The checks are in operands.go.
//
// The watchdog does not replace them. Under it alone, one split, explode, join, add, transpose or match can allocate
// 100 to 500 MiB from a few megabytes, and the run still succeeds.

// checks names the checks for a built-in function's input and for each of its arguments. Either may be empty.
type checks struct{ input, arguments string }

// guarded has the built-in functions of which one instruction can cost far more than the memory that the run
// holds. The watchdog is enough for all the others. The functions with a regular expression are in flagsOf.
var guarded = func() map[string]checks {
	all := map[string]checks{}
	for names, c := range map[string]checks{
		"tojson tostring format add flatten": {input: "_sized"},
		"fromjson":                           {input: "_parsable"},
		"sort sort_by group_by unique unique_by min min_by max max_by bsearch": {"_sized", "_sized"},
		"contains inside indices index rindex":                                 {"_sized", "_sought"},
		"IN INDEX JOIN delpaths":                                               {arguments: "_sized"},
		"join":                                                                 {"_sized", "_separator"},
		"split":                                                                {arguments: "_delimiter"},
		"explode":                                                              {input: "_characters"},
		"transpose":                                                            {input: "_matrix"},
		"tonumber":                                                             {input: "_digits"},
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = c
		}
	}
	return all
}()

func addGuards(program *gojq.Query) {
	own := definedNames(program)
	visitor{
		query: guardOperator,
		term: func(t *gojq.Term) {
			if t.Func != nil && !own[t.Func.Name] {
				guardCall(t)
			} else if t.Format != "" && t.Str == nil {
				guardInput(t, "_sized")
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
	program.FuncDefs = slices.Concat(guardDefinitions, timeDefinitions, program.FuncDefs)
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
	f := t.Func
	switch flags := flagsOf(f); {
	case len(f.Args) == 0:
	case flags != nil:
		pattern := f.Args[0]
		if text := pattern.Term; text == nil || text.Type != gojq.TermTypeString || text.Str.Queries != nil || text.SuffixList != nil {
			pattern = pipe(pattern, call(notePattern))
		}
		f.Args[0] = call("_pattern", pattern, flags)
		// One instruction joins all the replacements. Unless each has its own memory, the watchdog sees their size only afterwards.
		if (f.Name == "sub" || f.Name == "gsub") && len(f.Args) > 1 {
			f.Args[1] = pipe(f.Args[1], call("_copied"))
		}
		return
	case f.Name == "add":
		// add(f) does not walk its input, and a program may call it for each item of a large record.
		f.Args[0] = sized(f.Args[0])
		return
	case f.Name == "pick":
		f.Args[0] = checkedPaths(f.Args[0])
	case f.Name == "setpath":
		f.Args[0] = call("_short_path", f.Args[0])
	}
	c := guarded[f.Name]
	for i, argument := range f.Args {
		switch c.arguments {
		case "":
		case "_sized":
			f.Args[i] = sized(argument)
		default:
			f.Args[i] = call(c.arguments, argument)
		}
	}
	if c.input != "" {
		guardInput(t, c.input)
	}
}

func guardInput(t *gojq.Term, check string) {
	inner := *t
	*t = *pipe(call(check), &gojq.Query{Term: &inner}).Term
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
var guardDefinitions = mustParseDefinitions(`
		def _product(a; b): b as $b | a as $a | _factors($a; $b) | $a * $b;
		def _quotient(a; b): b as $b | a as $a | $a / ($a | _delimiter($b));
		def _difference(a; b): b as $b | a as $a | if _are_arrays($a; $b) then [$a[] | ([.] - $b)[]] else $a - $b end;
		def _update_product(paths; b): b as $b | paths |= _product(.; $b);
		def _update_quotient(paths; b): b as $b | paths |= _quotient(.; $b);
		def _update_difference(paths; b): b as $b | paths |= _difference(.; $b);
		def _first(f): first(f);`)

func mustParseDefinitions(text string) []*gojq.FuncDef {
	query, err := gojq.Parse(text + " .")
	if err != nil {
		panic(err)
	}
	return query.FuncDefs
}
