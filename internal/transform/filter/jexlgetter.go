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

// A kind is what is known of an operand before there is a record.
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

// jexlVariables returns the names of the record, or none while its class is not known.
func jexlVariables(f Options, from source) []string {
	class := f.Class[strings.LastIndexAny(f.Class, ".$")+1:]
	switch {
	case from.Message != nil && (class == "" || !from.PerRecord):
		class = string(from.Message.Descriptor().Name())
	case class == "" && from.json:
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
	return placed(name, t.from.root())
}

func placed(start token, p place) operand {
	o := operand{start: start, place: &p}
	if p.typed {
		o.kind = kindOf(p.shape)
	}
	return o
}

func valueReader(p place) reader {
	return func(v *view) ref.Val {
		text, err := v.at(p)
		if err != nil {
			return types.WrapErr(err)
		}
		return celValue(text)
	}
}

func (t *translator) isSet(start token, p place) operand {
	return operand{start: start, kind: boolKind, cel: t.bind(func(v *view) ref.Val { return types.Bool(v.has(p)) })}
}

func (t *translator) count(start token, p place) operand {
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
	// Without a schema, a forgotten () would be a field that no record has.
	if o.kind != messageKind && getterName(name.text, "get") != "" {
		return t.fail(name, "%s needs () after it", name.text)
	}
	if value, found := t.getter(o, name.text, nil); found {
		return value
	}
	if getterName(name.text, "get") != "" || getterName(name.text, "has") != "" {
		return t.fail(name, "%s needs () after it", name.text)
	}
	return t.lacking(o, name, name.text)
}

// getterName returns what follows the prefix in a name such as getOrderId, or "".
func getterName(name, prefix string) string {
	if rest, found := strings.CutPrefix(name, prefix); found && rest != "" && 'A' <= rest[0] && rest[0] <= 'Z' {
		return rest
	}
	return ""
}

// lacking is for a field that the schema does not have.
func (t *translator) lacking(o operand, name token, spelt string) operand {
	switch {
	case o.kind != messageKind && o.kind != unknownKind:
		return t.fail(name, "%s is not supported on %s", spelt, o.kind)
	case o.kind == unknownKind:
		return t.fail(name, "%s is not supported", spelt)
	case t.from.PerRecord:
		return placed(o.start, place{})
	}
	return t.fail(name, "%s has no %s", o.place.shape.Message().FullName(), spelt)
}

// item selects an element of a list or a value of a map.
func (t *translator) item(o, key operand) operand {
	if !key.literal {
		return t.fail(key.start, "an index or a key must be a number or a string in quotes")
	}
	index, err := strconv.Atoi(key.text)
	isIndex := err == nil && key.kind == numberKind
	switch {
	case o.place == nil:
	case !o.place.typed && isIndex:
		element, member := elementPick(index), memberPick(key.text)
		return placed(o.start, o.place.pick(func(value []byte) []byte { return either(element(value), member(value)) }))
	case !o.place.typed:
		return placed(o.start, o.place.pick(memberPick(key.text)))
	case o.kind == listKind && isIndex:
		step, _ := o.place.shape.Indexed(index)
		return placed(o.start, o.place.follow(step))
	default:
		if step, found := o.place.shape.Named(key.text); found {
			return placed(o.start, o.place.follow(step))
		}
	}
	return t.fail(key.start, "%s cannot select from this", key.start.text)
}

func either(first, second []byte) []byte {
	if first != nil {
		return first
	}
	return second
}

// getter translates what Java's generated classes have as get + name.
func (t *translator) getter(o operand, name string, arguments []operand) (operand, bool) {
	if o.place == nil {
		return o, false
	}
	if len(arguments) > 0 {
		return t.itemGetter(o, name, arguments)
	}
	if !o.place.typed {
		return t.jsonGetter(o, name), true
	}
	if field, found := o.place.field(name); found {
		return placed(o.start, field), true
	}
	for _, suffix := range []string{"List", "Map", "Count", "Value"} {
		field, found := o.place.field(strings.TrimSuffix(name, suffix))
		switch value := placed(o.start, field); {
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

// jsonGetter leaves it to each record whether a suffix is part of a member's name.
func (t *translator) jsonGetter(o operand, name string) operand {
	whole := fieldPick(name)
	for _, suffix := range []string{"List", "Map", "Count"} {
		if stem, found := strings.CutSuffix(name, suffix); found && stem != "" {
			short := fieldPick(stem)
			if suffix == "Count" {
				short = countPick(short)
			}
			return placed(o.start, o.place.pick(func(value []byte) []byte { return either(whole(value), short(value)) }))
		}
	}
	return placed(o.start, o.place.pick(whole))
}

// itemGetter translates getTags(0), getLabelsOrThrow("a") and getLabelsOrDefault("a", "b").
func (t *translator) itemGetter(o operand, name string, arguments []operand) (operand, bool) {
	stem, hasDefault := strings.CutSuffix(name, "OrDefault")
	field, found := o.place.field(strings.TrimSuffix(stem, "OrThrow"))
	if !found || len(arguments) > 2 || hasDefault != (len(arguments) == 2) {
		return o, false
	}
	return t.itemOr(placed(o.start, field), arguments), true
}

// itemOr selects by the first argument, and falls back on the second if there is one.
func (t *translator) itemOr(o operand, arguments []operand) operand {
	item := t.item(o, arguments[0])
	if len(arguments) == 1 || t.err != nil {
		return item
	}
	return call(o.start, unknownKind, "orElse", t.value(item, scalarKinds...), t.value(arguments[1], scalarKinds...))
}

func (t *translator) enumNumber(o operand) operand {
	if o.place == nil {
		return t.fail(o.start, "only a field has a number")
	}
	values, read := o.place.shape.Enum().Values(), valueReader(*o.place)
	return operand{start: o.start, kind: numberKind, cel: t.bind(func(v *view) ref.Val {
		value := read(v)
		if name, known := value.(types.String); known {
			return types.Int(values.ByName(protoreflect.Name(name)).Number())
		}
		return value
	})}
}

// oneofCase gives the name of the member that is set, in capitals.
func (t *translator) oneofCase(o operand, name string) (operand, bool) {
	oneofs := o.place.shape.Message().Oneofs()
	for i := range oneofs.Len() {
		oneof := oneofs.Get(i)
		if !sameName([]byte(oneof.Name()), name) {
			continue
		}
		var cases strings.Builder
		for j := range oneof.Fields().Len() {
			member := string(oneof.Fields().Get(j).Name())
			field, _ := o.place.field(member)
			fmt.Fprintf(&cases, "%s ? %q : ", t.isSet(o.start, field).cel, strings.ToUpper(member))
		}
		return operand{start: o.start, kind: enumKind, cel: fmt.Sprintf(`(%s"%s_NOT_SET")`, &cases, strings.ToUpper(name))}, true
	}
	return o, false
}
