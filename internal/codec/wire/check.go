package wire

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// checkRequired checks that all required fields are set. It runs after the whole
// record has been read, because a later part of the record may set a field, or
// replace the message that lacks it.
func (d *Doc) checkRequired(m *message, id nodeID) error {
	if m.entry {
		if value := m.fields[1]; value.message != nil {
			return d.checkRequired(value.message, d.child(id, value))
		}
		return nil
	}
	if m.required {
		for _, f := range m.fields {
			if f.desc.Cardinality() == protoreflect.Required && d.child(id, f) == unset {
				return fmt.Errorf("the required field %s is not set", f.desc.FullName())
			}
		}
	}
	for child := d.nodes[id].first; child != unset; child = d.nodes[child].next {
		switch f := d.nodes[child].field; {
		case f.message == nil:
		case f.repeated:
			for item := d.firstItem(child); item != unset; item = d.nodes[item].next {
				if err := d.checkRequired(f.message, item); err != nil {
					return err
				}
			}
		default:
			if err := d.checkRequired(f.message, child); err != nil {
				return err
			}
		}
	}
	return nil
}

// HasUnknownFields reports whether the record holds a field that the schema does not
// define, or defines with another wire type. The bytes inside an Any are not
// examined.
func (d *Doc) HasUnknownFields() bool { return d.hasUnknown }

// HasUnknownEnums reports whether the record holds an enum number that the
// schema lacks.
func (d *Doc) HasUnknownEnums() bool { return d.unknownEnumIn(rootNode) }

func (d *Doc) unknownEnumIn(id nodeID) bool {
	for child := d.nodes[id].first; child != unset; child = d.nodes[child].next {
		switch f := d.nodes[child].field; {
		case f.kind == protoreflect.EnumKind && f.repeated:
			for bits := range d.numbers(child) {
				if f.enumName(bits) == "" {
					return true
				}
			}
		case f.kind == protoreflect.EnumKind:
			if f.enumName(d.nodes[child].bits) == "" {
				return true
			}
		case f.message != nil && f.repeated:
			for item := d.firstItem(child); item != unset; item = d.nodes[item].next {
				if d.unknownEnumIn(item) {
					return true
				}
			}
		case f.message != nil:
			if d.unknownEnumIn(child) {
				return true
			}
		}
	}
	return false
}
