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
