package filter

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/firehose/firehose/internal/client/redact"
	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/codec/selection"
	"github.com/firehose/firehose/internal/pipeline/rendering"
	"github.com/firehose/firehose/parser"
	"github.com/firehose/firehose/record"
)

// A celVariable is a name that an expression can read.
type celVariable struct {
	name string
	kind *cel.Type
	// reader returns the function for the variable's value, of which the expression reads only the given parts.
	reader func(parts *selection.Set) celReader
}

// A celReader returns a Go value that CEL's type adapter accepts.
type celReader func(*record.Record) (any, error)

// reader is that of a variable which is always read whole.
func (read celReader) reader(*selection.Set) celReader { return read }

// celValues is the cel.Activation of one record.
type celValues struct {
	names []string
	// values has nil for a variable that a tombstone lacks.
	values []any
	limit  *rendering.Limit
}

func (v *celValues) ResolveName(name string) (any, bool) {
	if i := slices.Index(v.names, name); i >= 0 {
		return v.values[i], v.values[i] != nil
	}
	return v.limit, name == limitVariable
}

func (*celValues) Parent() cel.Activation { return nil }

func compileCEL(f Options, from source) (predicate, error) {
	key := source{Input: Input{Message: from.Key}, key: true}
	variables := []celVariable{{"headers", cel.MapType(cel.StringType, cel.StringType), celReader(readHeaders).reader}, {"envelope", cel.DynType, from.envelopeReader}, from.variable(f.Source)}
	switch {
	case from.key && celVariables(f.CEL)["message"]:
		return nil, fmt.Errorf("cannot read message with %s=key", from.Names.Of("filter.Source"))
	case from.key:
	case from.Key != nil:
		variables = append(variables, key.variable("key"))
	default:
		variables = append(variables, celVariable{"key", cel.DynType, celReader(readPlainKey).reader})
	}
	env, checked, err := checkCEL(f.CEL, variables, from.Input)
	if err != nil {
		return nil, err
	}
	variables = slices.Concat(variables, from.scalarVariables(checked, f.Source), from.comparedVariables(checked, f.Source))
	if !from.key {
		variables = append(variables, key.scalarVariables(checked, "key")...)
	}
	program, err := env.Program(checked, cel.EvalOptions(cel.OptOptimize), limitLoops(checked))
	if err != nil {
		return nil, err
	}
	var names []string
	var readers []celReader
	reads := celReads(checked)
	for _, v := range variables {
		if parts, isRead := reads.Member(v.name); isRead {
			names, readers = append(names, v.name), append(readers, v.reader(parts))
		}
	}
	return func(r *record.Record) (_ bool, err error) {
		values := &celValues{names: names, values: make([]any, len(names)), limit: r.Rendering.Limit()}
		for i, read := range readers {
			if r.Value == nil && !tombstoneHas(r, names[i]) {
				continue
			}
			values.values[i], err = read(r)
			if err != nil {
				return false, err
			}
		}
		keep, err := evaluate(program, values)
		if r.Value == nil {
			// If the result depends on a variable that has no value, the evaluation fails, and the tombstone passes.
			return keep || err != nil, nil
		}
		return keep, withAdvice(err, f.CEL)
	}, nil
}

// withAdvice says how to avoid the error of a missing key. The log names the key only if the expression
// does, because another one comes from the record.
func withAdvice(err error, expression string) error {
	if err == nil {
		return nil
	}
	key, isMissing := strings.CutPrefix(err.Error(), "no such key: ")
	if !isMissing {
		return err
	}
	const advice = "; test for it first, with has() or in"
	plain := "no such key"
	if strings.Contains(expression, key) {
		plain = err.Error()
	}
	return redact.Quoting(fmt.Errorf("%w%s", err, advice), plain+advice)
}

// tombstoneHas reports whether a variable has a value for a tombstone. One that was a delete event has
// its envelope, which may say that the row belongs to another table.
func tombstoneHas(r *record.Record, variable string) bool {
	return variable == "key" || strings.HasPrefix(variable, "key.") || variable == "envelope" && r.Decoded != nil && r.Decoded.Envelope != nil
}

func evaluate(program cel.Program, values cel.Activation) (bool, error) {
	result, _, err := program.Eval(values)
	if err != nil {
		// CEL's errors have the record's values in them, and not always in quotes.
		return false, redact.Quoting(err, "the expression has failed, and firehose preview shows how")
	}
	keep, isBool := result.(types.Bool)
	if !isBool {
		return false, fmt.Errorf("gives %s, not true or false", result.Type().TypeName())
	}
	return bool(keep), nil
}

func checkCEL(expression string, variables []celVariable, in Input) (*cel.Env, *cel.Ast, error) {
	registry, err := types.NewRegistry()
	if err != nil {
		return nil, nil, err
	}
	var options []cel.EnvOption
	registered := map[string]bool{}
	for _, class := range []*parser.Message{in.Key, in.Message} {
		if class != nil {
			file := class.Descriptor().ParentFile()
			if err := register(registry, file, registered); err != nil {
				return nil, nil, err
			}
			options = []cel.EnvOption{cel.Container(string(file.Package()))}
		}
	}
	options = append(options, cel.CustomTypeAdapter(registry), cel.CustomTypeProvider(registry),
		cel.OptionalTypes(), ext.Strings(), cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()))
	if in.PerRecord {
		options = append(options, cel.CustomTypeProvider(lenientTypes{registry}))
	}
	for _, v := range variables {
		options = append(options, cel.Variable(v.name, v.kind))
	}
	env, err := cel.NewEnv(options...)
	if err != nil {
		return nil, nil, err
	}
	checked, issues := env.Compile(expression)
	if issues.Err() != nil {
		var problems []string
		for _, issue := range issues.Errors() {
			problems = append(problems, fmt.Sprintf("at line %d, column %d: %s", issue.Location.Line(), issue.Location.Column()+1, issue.Message))
		}
		return nil, nil, errors.New(strings.Join(problems, "; "))
	}
	if kind := checked.OutputType(); !kind.IsAssignableType(cel.BoolType) {
		return nil, nil, fmt.Errorf("gives %s, not true or false", kind)
	}
	return env, checked, nil
}

func register(registry *types.Registry, file protoreflect.FileDescriptor, done map[string]bool) error {
	if done[file.Path()] {
		return nil
	}
	done[file.Path()] = true
	for i := range file.Imports().Len() {
		if err := register(registry, file.Imports().Get(i).FileDescriptor, done); err != nil {
			return err
		}
	}
	return registry.RegisterDescriptor(file)
}

// lenientTypes lets an expression name a field that its message type does not have.
// Such a field is unset, and its value is null.
type lenientTypes struct{ *types.Registry }

func (l lenientTypes) FindStructFieldType(message, name string) (*types.FieldType, bool) {
	if field, found := l.Registry.FindStructFieldType(message, name); found {
		return field, true
	}
	return &types.FieldType{
		Type:    types.DynType,
		IsSet:   func(any) bool { return false },
		GetFrom: func(any) (any, error) { return types.NullValue, nil },
	}, true
}

func namesIn(tree *cel.Ast) map[string]bool {
	names := map[string]bool{}
	ast.PreOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.IdentKind {
			names[e.AsIdent()] = true
		}
	}))
	return names
}

// celVariables returns the names that an expression reads, or nil if it cannot be parsed.
func celVariables(expression string) map[string]bool {
	parsed := parseCEL(expression)
	if parsed == nil {
		return nil
	}
	return namesIn(parsed)
}

func (s source) variable(name string) celVariable {
	if s.Message == nil {
		return celVariable{name, cel.DynType, s.celJSONReader}
	}
	return celVariable{name, cel.ObjectType(string(s.Message.Descriptor().FullName())), s.messageReader}
}

func (s source) celJSONReader(parts *selection.Set) celReader {
	read := s.jsonReader(parts)
	return func(r *record.Record) (any, error) {
		text, err := read(r)
		if err != nil {
			return nil, err
		}
		return celValue(text), nil
	}
}

func (s source) messageReader(parts *selection.Set) celReader {
	fields := s.willRead(parts)
	return func(r *record.Record) (any, error) {
		d, err := s.parse(r)
		if err != nil {
			return nil, err
		}
		message, err := s.Message.DecodeSelected(&d.Message, fields)
		if err != nil {
			return nil, s.undecodable(err)
		}
		return message, nil
	}
}

func (s source) envelopeReader(parts *selection.Set) celReader {
	return func(r *record.Record) (any, error) {
		if r.Decoded == nil || r.Decoded.Envelope == nil {
			return nil, fmt.Errorf("the record has no envelope: set %s", s.Names.Of("envelope.Kind"))
		}
		d := r.Rendering.Value()
		d.SetJSON(r.Decoded.Envelope)
		return celValue(parts.AppendJSON(nil, &d.JSON)), nil
	}
}

func readPlainKey(r *record.Record) (any, error) {
	if r.Decoded != nil && r.Decoded.Key != nil {
		return celValue(r.Decoded.Key), nil
	}
	if utf8.Valid(r.Key) {
		return string(r.Key), nil
	}
	return r.Key, nil
}

func readHeaders(r *record.Record) (any, error) {
	headers := make(map[string]string, len(r.Headers))
	for _, header := range r.Headers {
		headers[string(header.Name)] = string(header.Value)
	}
	return headers, nil
}

// celValue converts valid, compact JSON to a CEL value.
func celValue(text []byte) ref.Val {
	return types.DefaultTypeAdapter.NativeToValue(jsontext.Decode(text, func(number []byte) jsontext.Decoded { return celNumber(string(number)) }))
}

// celNumber parses a number. An integer of up to 64 bits keeps its exact value.
func celNumber(text string) ref.Val {
	// A failed attempt allocates its error, so a number with a fraction makes none.
	if !strings.Contains(text, ".") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return types.Int(n)
		}
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return types.Uint(n)
		}
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return types.Double(n)
	}
	return types.NewErr("a string that is not a number is used as one")
}
