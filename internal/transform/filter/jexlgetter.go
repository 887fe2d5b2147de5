package filter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/firehose/firehose/internal/codec/wire"
)

// A kind is the type of an operand, as far as it is known at compile time. Its text
// is used in error messages.
type kind string

const (
	unknownKind kind = ""
	nullKind    kind = "null"
	boolKind    kind = "true or false"
	numberKind  kind = "a number"
	stringKind  kind = "a string"
	enumKind    kind = "an enum"
	bytesKind   kind = "bytes"
	listKind    kind = "a list"
	mapKind     kind = "a map"
	messageKind kind = "a message"
)

var scalarKinds = []kind{stringKind, numberKind, boolKind, enumKind, nullKind}

func kindOf(shape wire.Shape) kind {
	switch {
	case shape.IsList():
		return listKind
	case shape.IsMap():
		return mapKind
	}
	switch shape.Kind() {
	case protoreflect.BoolKind:
		return boolKind
	case protoreflect.StringKind:
		return stringKind
	case protoreflect.EnumKind:
		return enumKind
	case protoreflect.BytesKind:
		return bytesKind
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return messageKind
	}
	return numberKind
}

// jexlVariables returns the names by which an expression may refer to the record. It
// returns nil, which allows any name, if the record's class is not known.
func jexlVariables(f Options, from source) []string {
	class := f.Class[strings.LastIndexAny(f.Class, ".$")+1:]
	switch {
	case from.Message != nil && (class == "" || !from.PerRecord):
		class = string(from.Message.Descriptor().Name())
	case class == "" && from.json && !from.IsDecoded:
		return []string{f.Source}
	case class == "":
		return nil
	}
	return []string{strings.ToLower(class[:1]) + class[1:], f.Source}
}

func (t *translator) variable(name token) operand {
	if t.variables != nil && !slices.Contains(t.variables, name.text) {
		return t.fail(name, "there is no variable %s; the record is %s", name.text, strings.Join(t.variables, " or "))
	}
	return operandAt(name, t.from.root())
}

func operandAt(start token, p location) operand {
	o := operand{start: start, location: &p}
	if p.typed {
		o.kind = kindOf(p.shape)
	}
	return o
}

func valueReader(p location) reader {
	return func(v *view) ref.Val {
		text, err := v.at(p)
		if err != nil {
			return types.WrapErr(err)
		}
		return celValue(text)
	}
}

func (t *translator) isSet(start token, p location) operand {
	return operand{start: start, kind: boolKind, cel: t.bind(func(v *view) ref.Val { return types.Bool(v.has(p)) })}
}

func (t *translator) count(start token, p location) operand {
	return operand{start: start, kind: numberKind, cel: t.bind(func(v *view) ref.Val { return types.Int(v.count(p)) })}
}

// selections reads the properties, calls and indexes that follow an operand.
func (t *translator) selections(o operand) operand {
	for t.err == nil {
		switch {
		case t.skip("["):
			o = t.item(o, t.nested(t.conditional))
			t.expect("]")
		case !t.skip("."):
			return o
		case !t.tokens[0].isWord():
			return t.unexpected(t.next())
		default:
			if name := t.next(); t.skip("(") {
				o = t.method(o, name, t.list(")"))
			} else {
				o = t.property(o, name)
			}
		}
	}
	return o
}

func (t *translator) property(o operand, name token) operand {
	if o.kind == mapKind {
		return t.item(o, operand{start: name, kind: stringKind, literal: true, text: name.text})
	}
	if o.kind == enumKind && name.text == "number" {
		return t.enumNumber(o)
	}
	// Without a schema, a getter that lacks its () would be taken for a field, and would
	// always be null.
	if o.kind != messageKind && getterName(name.text, "get") != "" {
		return t.fail(name, "%s needs () after it", name.text)
	}
	if value, found := t.getter(o, name.text, nil); found {
		return value
	}
	if getterName(name.text, "get") != "" || getterName(name.text, "has") != "" {
		return t.fail(name, "%s needs () after it", name.text)
	}
	return t.unknownMember(o, name, name.text)
}

// getterName returns what follows the prefix in a name such as getOrderId, or "".
func getterName(name, prefix string) string {
	if rest, found := strings.CutPrefix(name, prefix); found && rest != "" && 'A' <= rest[0] && rest[0] <= 'Z' {
		return rest
	}
	return ""
}

// unknownMember handles a field or a method that the operand does not have. That is
// an error, except that a field is null if each record names its own class.
func (t *translator) unknownMember(o operand, name token, written string) operand {
	switch {
	case o.kind != messageKind && o.kind != unknownKind:
		return t.fail(name, "%s is not supported on %s", written, o.kind)
	case o.kind == unknownKind:
		return t.fail(name, "%s is not supported", written)
	case t.from.PerRecord:
		return operandAt(o.start, location{})
	}
	return t.fail(name, "%s has no %s", o.location.shape.Message().FullName(), written)
}

// item selects an element of a list or a value of a map.
func (t *translator) item(o, key operand) operand {
	if !key.literal {
		return t.fail(key.start, "an index or a key must be a number or a string in quotes")
	}
	index, err := strconv.Atoi(key.text)
	isIndex := err == nil && key.kind == numberKind
	switch {
	case o.location == nil:
	case !o.location.typed && isIndex:
		element, member := elementSelector(index), memberSelector(key.text)
		return operandAt(o.start, o.location.withSelector(func(value []byte) []byte { return firstNonNil(element(value), member(value)) }))
	case !o.location.typed:
		return operandAt(o.start, o.location.withSelector(memberSelector(key.text)))
	case o.kind == listKind && isIndex:
		step, _ := o.location.shape.Indexed(index)
		return operandAt(o.start, o.location.follow(step))
	default:
		if step, found := o.location.shape.Named(key.text); found {
			return operandAt(o.start, o.location.follow(step))
		}
	}
	return t.fail(key.start, "%s cannot select from this", key.start.text)
}

func firstNonNil(first, second []byte) []byte {
	if first != nil {
		return first
	}
	return second
}

// getter translates the method that Java's generated protobuf classes call "get" + name.
func (t *translator) getter(o operand, name string, arguments []operand) (operand, bool) {
	if o.location == nil {
		return o, false
	}
	if len(arguments) > 0 {
		return t.itemGetter(o, name, arguments)
	}
	if !o.location.typed {
		return t.jsonGetter(o, name), true
	}
	if field, found := o.location.field(name); found {
		return operandAt(o.start, field), true
	}
	for _, suffix := range []string{"List", "Map", "Count", "Value"} {
		field, found := o.location.field(strings.TrimSuffix(name, suffix))
		switch value := operandAt(o.start, field); {
		case !found:
		case suffix == "List" && value.kind == listKind, suffix == "Map" && value.kind == mapKind:
			return value, true
		case suffix == "Count" && (value.kind == listKind || value.kind == mapKind):
			return t.count(o.start, field), true
		case suffix == "Value" && value.kind == enumKind:
			return t.enumNumber(value), true
		}
	}
	if oneof, isCase := strings.CutSuffix(name, "Case"); isCase && o.kind == messageKind {
		return t.oneofCase(o, oneof)
	}
	return o, false
}

// jsonGetter translates a getter for JSON records. Without a schema, getItemsCount
// could mean a member itemsCount or the size of a member items. So each record is
// searched for the full name first, and then for the name without its suffix.
func (t *translator) jsonGetter(o operand, name string) operand {
	whole := fieldSelector(name)
	for _, suffix := range []string{"List", "Map", "Count"} {
		if stem, found := strings.CutSuffix(name, suffix); found && stem != "" {
			short := fieldSelector(stem)
			if suffix == "Count" {
				short = countSelector(short)
			}
			return operandAt(o.start, o.location.withSelector(func(value []byte) []byte { return firstNonNil(whole(value), short(value)) }))
		}
	}
	return operandAt(o.start, o.location.withSelector(whole))
}

// itemGetter translates getTags(0), getLabelsOrThrow("a") and getLabelsOrDefault("a", "b").
func (t *translator) itemGetter(o operand, name string, arguments []operand) (operand, bool) {
	stem, hasDefault := strings.CutSuffix(name, "OrDefault")
	field, found := o.location.field(strings.TrimSuffix(stem, "OrThrow"))
	if !found || len(arguments) > 2 || hasDefault != (len(arguments) == 2) {
		return o, false
	}
	return t.itemOr(operandAt(o.start, field), arguments), true
}

// itemOr selects the item whose index or key is the first argument. A second
// argument is the default for a missing item.
func (t *translator) itemOr(o operand, arguments []operand) operand {
	item := t.item(o, arguments[0])
	if len(arguments) == 1 || t.err != nil {
		return item
	}
	return call(o.start, unknownKind, "orElse", t.value(item, scalarKinds...), t.value(arguments[1], scalarKinds...))
}

func (t *translator) enumNumber(o operand) operand {
	if o.location == nil {
		return t.fail(o.start, "only a field has a number")
	}
	values, read := o.location.shape.Enum().Values(), valueReader(*o.location)
	return operand{start: o.start, kind: numberKind, cel: t.bind(func(v *view) ref.Val {
		value := read(v)
		if name, known := value.(types.String); known {
			return types.Int(values.ByName(protoreflect.Name(name)).Number())
		}
		return value
	})}
}

// oneofCase translates a getter such as getPaymentCase(). Its result is the name of
// the oneof member that is set, in capital letters.
func (t *translator) oneofCase(o operand, name string) (operand, bool) {
	oneofs := o.location.shape.Message().Oneofs()
	for i := range oneofs.Len() {
		oneof := oneofs.Get(i)
		if !sameName([]byte(oneof.Name()), name) {
			continue
		}
		var cases strings.Builder
		for j := range oneof.Fields().Len() {
			member := string(oneof.Fields().Get(j).Name())
			field, _ := o.location.field(member)
			fmt.Fprintf(&cases, "%s ? %q : ", t.isSet(o.start, field).cel, strings.ToUpper(member))
		}
		return operand{start: o.start, kind: enumKind, cel: fmt.Sprintf(`(%s"%s_NOT_SET")`, &cases, strings.ToUpper(name))}, true
	}
	return o, false
}
