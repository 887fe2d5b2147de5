package filter

import "strconv"

// method translates a call of a getter, or of a method of Java's strings, enums,
// lists or maps.
func (t *translator) method(o operand, name token, arguments []operand) operand {
	if t.err != nil {
		return o
	}
	if result, found := t.builtIn(o, name.text, arguments); found {
		return result
	}
	if field := getterName(name.text, "get"); field != "" {
		if result, found := t.getter(o, field, arguments); found {
			return result
		}
	}
	if o.location != nil {
		if field := getterName(name.text, "has"); field != "" && len(arguments) == 0 {
			if at, found := o.location.field(field); found {
				return t.isSet(o.start, at)
			}
		}
		if field := getterName(name.text, "contains"); field != "" && len(arguments) == 1 {
			if at, found := o.location.field(field); found {
				return t.holds(operandAt(o.start, at), arguments[0])
			}
		}
	}
	return t.unknownMember(o, name, name.text+[]string{"()", "(...)"}[min(len(arguments), 1)])
}

func (t *translator) builtIn(o operand, name string, arguments []operand) (operand, bool) {
	if o.kind == messageKind {
		return o, false
	}
	text := func(o operand) string { return "text(" + t.value(o, stringKind) + ")" }
	switch name + "/" + strconv.Itoa(len(arguments)) {
	case "size/0", "length/0":
		return t.size(o), true
	case "isEmpty/0":
		return t.isEmpty(o), true
	case "get/1", "getOrDefault/2":
		return t.itemOr(o, arguments), true
	case "containsKey/1":
		return t.holds(o, arguments[0]), true
	case "contains/1":
		return call(o.start, boolKind, "includes", t.value(o, stringKind, listKind), t.value(arguments[0], scalarKinds...)), true
	case "startsWith/1", "endsWith/1":
		return call(o.start, boolKind, text(o)+"."+name, text(arguments[0])), true
	case "matches/1":
		return t.matches(o, arguments[0]), true
	case "equals/1":
		// In Java an enum never equals a string, so this call on an enum is a mistake and is refused.
		return t.equal(o, arguments[0]), o.kind != enumKind
	case "equalsIgnoreCase/1":
		return call(o.start, boolKind, "equalsIgnoreCase", text(o), text(arguments[0])), true
	case "toLowerCase/0", "toUpperCase/0":
		return call(o.start, stringKind, name, text(o)), true
	case "trim/0":
		return call(o.start, stringKind, text(o)+".trim"), true
	case "toString/0", "name/0":
		return operand{start: o.start, kind: stringKind, cel: t.text(o)}, true
	case "getNumber/0":
		if o.kind == enumKind {
			return t.enumNumber(o), true
		}
	}
	return o, false
}

func (t *translator) holds(collection, key operand) operand {
	return call(collection.start, boolKind, "holds", t.value(collection, mapKind), t.value(key, scalarKinds...))
}

func (t *translator) size(o operand) operand {
	if o.location != nil && (o.kind == listKind || o.kind == mapKind) {
		return t.count(o.start, *o.location)
	}
	return call(o.start, numberKind, "length", t.value(o, stringKind, listKind))
}

func (t *translator) isEmpty(o operand) operand {
	return operand{start: o.start, kind: boolKind, cel: "(" + t.size(o).cel + " == 0)"}
}
