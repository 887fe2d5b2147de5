package filter

import (
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/codec/selection"
	"github.com/firehose/firehose/internal/codec/wire"
	"github.com/firehose/firehose/record"
)

// scalarVariables rewrites a checked expression. Each path from the variable to a scalar of its protobuf class, such as
// message.address.city, becomes a variable of its own with that name. Most filters then need no message to be built.
func (s source) scalarVariables(tree *cel.Ast, variable string) (added []celVariable) {
	if s.Message == nil || isHidden(tree, variable) {
		return nil
	}
	ast.PostOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if name, steps, shape := s.fieldPath(e, variable); name != "" && shape.IsScalar() {
			added = replace(tree, e, celVariable{name: name, reader: s.scalarReader(steps).reader}, added)
		}
	}))
	return added
}

var comparisons = []string{operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals}

// comparedVariables is like scalarVariables, for JSON. That has no types, so it takes the paths that are compared, which mostly lead to scalars.
func (s source) comparedVariables(tree *cel.Ast, variable string) (added []celVariable) {
	if s.Message != nil || isHidden(tree, variable) {
		return nil
	}
	ast.PreOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(call ast.Expr) {
		if call.Kind() != ast.CallKind || !slices.Contains(comparisons, call.AsCall().FunctionName()) {
			return
		}
		for _, operand := range call.AsCall().Args() {
			var members []string
			e := operand
			for ; e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly() && !strings.Contains(e.AsSelect().FieldName(), "."); e = e.AsSelect().Operand() {
				members = slices.Insert(members, 0, e.AsSelect().FieldName())
			}
			if members != nil && e.AsIdent() == variable {
				added = replace(tree, operand, celVariable{name: variable + "." + strings.Join(members, "."), reader: s.memberReader(members).reader}, added)
			}
		}
	}))
	return added
}

// isHidden reports whether a comprehension has a variable of the same name.
func isHidden(tree *cel.Ast, variable string) (found bool) {
	ast.PreOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.ComprehensionKind {
			loop := e.AsComprehension()
			found = found || loop.IterVar() == variable || loop.AccuVar() == variable
		}
	}))
	return found
}

// replace puts a variable in the place of e, and appends it to added unless it is there already.
func replace(tree *cel.Ast, e ast.Expr, with celVariable, added []celVariable) []celVariable {
	e.SetKindCase(ast.NewExprFactory().NewIdent(e.ID(), with.name))
	tree.NativeRep().SetReference(e.ID(), ast.NewIdentReference(with.name, nil))
	if slices.ContainsFunc(added, func(v celVariable) bool { return v.name == with.name }) {
		return added
	}
	return append(added, with)
}

// memberReader gives a missing member as CEL's own error value, which && and || can still ignore.
func (s source) memberReader(members []string) celReader {
	parts := new(selection.Set)
	part := parts
	for _, name := range members {
		part = part.AddMember(name)
	}
	part.AddAll()
	s.willRead(parts)
	return func(r *record.Record) (any, error) {
		d, err := s.parse(r)
		if err != nil {
			return nil, err
		}
		node := d.JSON.Root()
		for _, name := range members {
			node = d.JSON.Member(node, name)
			if node == jsontext.NoNode {
				return types.NewErr("no such key: %s", name), nil
			}
		}
		return celValue(d.JSON.Value(node)), nil
	}
}

// fieldPath returns the text and the steps of a path through ordinary messages. The text is empty for any other expression.
func (s source) fieldPath(e ast.Expr, variable string) (text string, steps []wire.Step, shape wire.Shape) {
	if e.Kind() == ast.IdentKind && e.AsIdent() == variable {
		return variable, nil, s.Message.Plan().Shape()
	}
	if e.Kind() != ast.SelectKind || e.AsSelect().IsTestOnly() {
		return "", nil, shape
	}
	name := e.AsSelect().FieldName()
	text, steps, shape = s.fieldPath(e.AsSelect().Operand(), variable)
	// CEL gives the well-known types meanings of its own.
	if text == "" || shape.Message() == nil || shape.IsWellKnown() || shape.Message().Fields().ByName(protoreflect.Name(name)) == nil {
		return "", nil, shape
	}
	step, _ := shape.Named(name)
	return text + "." + name, append(steps, step), step.To
}

func (s source) scalarReader(steps []wire.Step) celReader {
	return func(r *record.Record) (any, error) {
		d, err := s.parse(r)
		if err != nil {
			return nil, err
		}
		value, _ := d.Message.Root().Follow(steps, true)
		return value.Scalar().Interface(), nil
	}
}
