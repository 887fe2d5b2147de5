package filter

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

// maxJEXLDepth is how deeply an expression may nest.
const maxJEXLDepth = 32

// compileJEXL translates JEXL to CEL. Each chain of getters becomes a CEL variable,
// whose value is read directly from the record. Each operator that converts the
// types of its operands becomes a call of a function in jexlvalue.go.
func compileJEXL(f Options, from source) (predicate, error) {
	t := &translator{expression: f.JEXL, tokens: scanJEXL(f.JEXL), from: from, variables: jexlVariables(f, from), readers: map[string]reader{}}
	translated := t.translate()
	if t.err != nil {
		return nil, t.err
	}
	options := append(jexlFunctions(), ext.Strings())
	for name := range t.readers {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	env, err := cel.NewEnv(options...)
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(translated)
	if issues.Err() != nil {
		return nil, fmt.Errorf("is too long or too deep: %s", issues.Errors()[0].Message)
	}
	program, err := env.Program(checked, cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, err
	}
	return from.withView(func(v *view) (bool, error) { return evaluate(program, &bindings{v, t.readers}) }), nil
}

// A reader gives a variable's value in a record.
type reader func(*view) ref.Val

// bindings is the cel.Activation of one record.
type bindings struct {
	view    *view
	readers map[string]reader
}

func (b *bindings) ResolveName(name string) (any, bool) {
	if read, found := b.readers[name]; found {
		return read(b.view), true
	}
	return nil, false
}

func (*bindings) Parent() cel.Activation { return nil }

// A translator parses JEXL and produces CEL. After an error it keeps that error and
// skips to the end of the expression, so that its methods need not return errors.
type translator struct {
	expression string
	tokens     []token
	depth      int
	err        error

	from source
	// variables holds the names by which an expression may refer to the record. If it is
	// nil, any name is accepted.
	variables []string
	readers   map[string]reader
}

// An operand is a part of the expression.
type operand struct {
	start token
	kind  kind
	// cel is the operand translated to CEL. For a field of the record, location is set instead.
	cel      string
	location *location
	// literal is true for a string literal or a number literal. text then holds its value.
	literal bool
	text    string
}

func (t *translator) fail(at token, format string, args ...any) operand {
	if t.err == nil {
		t.err = fmt.Errorf("at %s: %s", position(t.expression, at.at), fmt.Sprintf(format, args...))
	}
	t.tokens = t.tokens[len(t.tokens)-1:]
	return operand{start: at}
}

func (t *translator) unexpected(at token) operand {
	switch at.text {
	case "":
		return t.fail(at, "the expression ends too soon")
	case `"`, `'`:
		return t.fail(at, "the string is not closed")
	case "=":
		return t.fail(at, "= is not supported; compare with ==")
	case "“", "”", "‘", "’":
		return t.fail(at, "%s is not supported; use straight quotes", at.text)
	}
	return t.fail(at, "%s is not supported here", at.text)
}

func (t *translator) next() token {
	first := t.tokens[0]
	if len(t.tokens) > 1 {
		t.tokens = t.tokens[1:]
	}
	return first
}

// accept consumes the next token if it is one of the operators.
func (t *translator) accept(operators ...string) (token, bool) {
	if !slices.Contains(operators, t.tokens[0].operator()) {
		return token{}, false
	}
	return t.next(), true
}

func (t *translator) skip(operator string) bool {
	_, found := t.accept(operator)
	return found
}

func (t *translator) expect(operator string) {
	if !t.skip(operator) {
		t.unexpected(t.next())
	}
}

func (t *translator) translate() string {
	result := t.conditional()
	t.skip(";")
	t.expect("")
	return t.condition(result)
}

// condition translates an operand that must be true or false.
func (t *translator) condition(o operand) string {
	if o.kind == boolKind && o.location == nil {
		return o.cel
	}
	return "truth(" + t.value(o, boolKind) + ")"
}

// value translates an operand that must be of one of the kinds.
func (t *translator) value(o operand, kinds ...kind) string {
	if o.kind != unknownKind && !slices.Contains(kinds, o.kind) {
		t.fail(o.start, "this gives %s, where %s is needed", o.kind, kinds[0])
	}
	if o.location != nil {
		return t.bind(valueReader(*o.location))
	}
	return "dyn(" + o.cel + ")"
}

func (t *translator) bind(read reader) string {
	name := "v" + strconv.Itoa(len(t.readers))
	t.readers[name] = read
	return name
}

func call(start token, result kind, function string, arguments ...string) operand {
	return operand{start: start, kind: result, cel: function + "(" + strings.Join(arguments, ", ") + ")"}
}

func (t *translator) conditional() operand {
	condition := t.logical("||", func() operand { return t.logical("&&", t.equality) })
	if !t.skip("?") {
		return condition
	}
	yes := t.nested(t.conditional)
	t.expect(":")
	no := t.nested(t.conditional)
	result := operand{start: condition.start, cel: fmt.Sprintf("(%s ? %s : %s)", t.condition(condition), t.value(yes, scalarKinds...), t.value(no, scalarKinds...))}
	if yes.kind == no.kind {
		result.kind = yes.kind
	}
	return result
}

func (t *translator) nested(parse func() operand) operand {
	t.depth++
	defer func() { t.depth-- }()
	if t.depth > maxJEXLDepth {
		return t.fail(t.tokens[0], "the expression is nested more than %d deep", maxJEXLDepth)
	}
	return parse()
}

func (t *translator) logical(operator string, parse func() operand) operand {
	first := parse()
	if t.tokens[0].operator() != operator {
		return first
	}
	terms := []string{t.condition(first)}
	for t.skip(operator) {
		terms = append(terms, t.condition(parse()))
	}
	return operand{start: first.start, kind: boolKind, cel: "(" + strings.Join(terms, " "+operator+" ") + ")"}
}

func (t *translator) equality() operand {
	left := t.relation()
	operator, found := t.accept("==", "!=")
	if !found {
		return left
	}
	return negatedIf(operator.operator() == "!=", t.equal(left, t.relation()))
}

func negatedIf(negate bool, o operand) operand {
	if negate {
		o.cel = "!(" + o.cel + ")"
	}
	return o
}

func (t *translator) equal(left, right operand) operand {
	if left.kind == nullKind {
		left, right = right, left
	}
	if right.kind == nullKind && !slices.Contains(scalarKinds, left.kind) && left.kind != unknownKind {
		return operand{start: left.start, kind: boolKind, cel: "false"} // Java's protobuf getters never return null.
	}
	t.checkComparable(left, right)
	t.checkComparable(right, left)
	return call(left.start, boolKind, "equal", t.value(left, scalarKinds...), t.value(right, scalarKinds...))
}

// checkComparable refuses to compare a number with an enum, or with a string literal
// that is not numeric.
func (t *translator) checkComparable(o, other operand) {
	if other.kind == numberKind && (o.kind == enumKind || o.literal && !isNumeric(o.text)) {
		t.fail(o.start, "this is not a number, yet it is compared with one")
	}
}

func (t *translator) relation() operand {
	left := t.sum()
	operator, found := t.accept("<", "<=", ">", ">=", "=~", "!~")
	if !found {
		return left
	}
	right := t.sum()
	if symbol := operator.operator(); !strings.HasSuffix(symbol, "~") {
		t.checkComparable(left, right)
		t.checkComparable(right, left)
		return call(left.start, boolKind, orderings[symbol], t.value(left, numberKind, stringKind), t.value(right, numberKind, stringKind))
	}
	if right.kind == stringKind {
		return negatedIf(operator.text == "!~", t.matches(left, right))
	}
	return negatedIf(operator.text == "!~", call(left.start, boolKind, "holds", t.value(right, listKind, mapKind), t.value(left, scalarKinds...)))
}

func (t *translator) matches(subject, pattern operand) operand {
	if !pattern.literal {
		return t.fail(pattern.start, "a pattern must be a string in quotes")
	}
	if _, err := regexp.Compile(pattern.text); err != nil {
		return t.fail(pattern.start, "the pattern is not supported: %v", err)
	}
	return call(subject.start, boolKind, t.text(subject)+".matches", strconv.Quote("^(?:"+pattern.text+")$"))
}

func (t *translator) text(o operand) string { return "text(" + t.value(o, scalarKinds...) + ")" }

func (t *translator) sum() operand {
	return t.arithmetic([]string{"+", "-"}, func() operand { return t.arithmetic([]string{"*", "/", "%"}, t.unary) })
}

func (t *translator) arithmetic(operators []string, parse func() operand) operand {
	left := parse()
	for {
		operator, found := t.accept(operators...)
		if !found {
			return left
		}
		right, result := parse(), numberKind
		if operator.text == "+" && (left.kind != numberKind || right.kind != numberKind) {
			result = unknownKind // The result is a string, unless both operands are numeric at run time.
		}
		left = call(left.start, result, calculations[operator.operator()].name, t.value(left, numberKind, stringKind), t.value(right, numberKind, stringKind))
	}
}

func (t *translator) unary() operand {
	operator, found := t.accept("!", "-", "empty")
	if !found {
		return t.selections(t.primary())
	}
	o := t.nested(t.unary)
	switch {
	case operator.text == "empty":
		return t.isEmpty(o)
	case operator.text != "-":
		return negatedIf(true, operand{start: operator, kind: boolKind, cel: t.condition(o)})
	}
	return call(operator, numberKind, "subtract", "0", t.value(o, numberKind))
}

func (t *translator) primary() operand {
	first := t.next()
	switch {
	case first.isString():
		text := strings.ToValidUTF8(first.unquote(), "\uFFFD")
		return operand{start: first, kind: stringKind, cel: strconv.Quote(text), literal: true, text: text}
	case first.isNumber():
		number, exact := first.number()
		if !exact {
			return t.fail(first, "%s is not a number of at most 64 bits", first.text)
		}
		return operand{start: first, kind: numberKind, cel: number, literal: true, text: strings.TrimSuffix(number, "u")}
	case first.text == "true" || first.text == "false":
		return operand{start: first, kind: boolKind, cel: first.text}
	case first.text == "null":
		return operand{start: first, kind: nullKind, cel: first.text}
	case first.text == "(":
		inner := t.nested(t.conditional)
		t.expect(")")
		return inner
	case first.text == "[":
		var elements []string
		for _, element := range t.list("]") {
			elements = append(elements, t.value(element, scalarKinds...))
		}
		return operand{start: first, kind: listKind, cel: "[" + strings.Join(elements, ", ") + "]"}
	case first.text == "size" && t.skip("("):
		inner := t.nested(t.conditional)
		t.expect(")")
		return t.size(inner)
	case first.isWord() && (t.tokens[0].text == "." || t.tokens[0].text == "["):
		return t.variable(first)
	case first.isWord() && t.tokens[0].text != "(" && t.tokens[0].text != ":" && !t.tokens[0].isWord():
		return t.fail(first, "%s stands alone: quote text, and start a field with the variable, as in %s.getName()", first.text, cmp.Or(append(t.variables, "message")...))
	}
	return t.unexpected(first)
}

// list reads operands up to the closing bracket.
func (t *translator) list(closing string) (operands []operand) {
	for t.err == nil && !t.skip(closing) {
		if len(operands) > 0 {
			t.expect(",")
		}
		operands = append(operands, t.nested(t.conditional))
	}
	return operands
}
