package wire

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Unknown is something in a record that the schema does not define, and that a newer
// schema may.
type Unknown struct {
	Kind UnknownKind
	// Type is the message of a field, the enum of a value, or the type inside an Any.
	Type   protoreflect.FullName
	Number int32
}

// UnknownKind says what the schema lacks.
type UnknownKind uint8

// The kinds of Unknown.
const (
	UnknownField UnknownKind = iota
	UnknownEnumValue
	UnknownType
)

func (u Unknown) String() string {
	switch u.Kind {
	case UnknownField:
		return fmt.Sprintf("field %d of %s", u.Number, u.Type)
	case UnknownEnumValue:
		return fmt.Sprintf("value %d of %s", u.Number, u.Type)
	}
	return "type " + string(u.Type)
}

// maxUnknowns limits what is listed for one record, and so the work of removing repeats.
const maxUnknowns = 256

// ReadUnknowns reads a record as Read does, and lists what the schema lacks, also
// inside an Any. It leaves out the numbers that the schema reserves, because no newer
// schema can define them. The list is valid until d is read again.
func (d *Doc) ReadUnknowns(p *Plan, data []byte) ([]Unknown, error) {
	d.listsUnknowns, d.unknowns = true, d.unknowns[:0]
	defer func() { d.listsUnknowns = false }()
	if err := d.Read(p, data); err != nil {
		return nil, err
	}
	d.findUnknownValues(p.root.message, rootNode, 1)
	return d.unknowns, nil
}

// HasUnknownFields reports whether the record holds a field that the schema does not
// define, or defines with another wire type. The bytes inside an Any are not
// examined.
func (d *Doc) HasUnknownFields() bool { return d.hasUnknown }

// HasUnknownEnums reports whether the record holds an enum number that the
// schema lacks.
func (d *Doc) HasUnknownEnums() bool {
	d.hasUnknownEnum = false
	d.findUnknownValues(d.plan.root.message, rootNode, 1)
	return d.hasUnknownEnum
}

func (d *Doc) noteUnknownField(m *message, number protowire.Number) {
	d.hasUnknown = true
	if d.listsUnknowns && !m.desc.ReservedRanges().Has(number) {
		d.list(Unknown{UnknownField, m.desc.FullName(), int32(number)})
	}
}

func (d *Doc) checkEnum(f *Field, bits uint64) {
	if f.enumName(bits) != "" {
		return
	}
	enum := f.desc.Enum()
	d.hasUnknownEnum = true
	if d.listsUnknowns && !enum.ReservedRanges().Has(protoreflect.EnumNumber(bits)) {
		d.list(Unknown{UnknownEnumValue, enum.FullName(), int32(bits)})
	}
}

func (d *Doc) list(u Unknown) {
	if len(d.unknowns) < maxUnknowns && !slices.Contains(d.unknowns, u) {
		d.unknowns = append(d.unknowns, u)
	}
}

// findUnknownValues checks the enum values under a message. For ReadUnknowns, it also
// reads the content of each Any.
func (d *Doc) findUnknownValues(m *message, id nodeID, depth int) {
	if !d.mayHaveUnknownValues {
		return
	}
	if m.form == anyForm && d.listsUnknowns {
		d.findUnknownsInAny(m, id, depth)
	}
	for child := d.nodes[id].first; child != unset; child = d.nodes[child].next {
		switch f := d.nodes[child].field; {
		case f.kind == protoreflect.EnumKind && f.repeated:
			for bits := range d.numbers(child) {
				d.checkEnum(f, bits)
			}
		case f.kind == protoreflect.EnumKind:
			d.checkEnum(f, d.nodes[child].bits)
		case f.message != nil && f.repeated:
			for item := d.firstItem(child); item != unset; item = d.nodes[item].next {
				d.findUnknownValues(f.message, item, depth+1)
			}
		case f.message != nil:
			d.findUnknownValues(f.message, child, depth+1)
		}
	}
}

func (d *Doc) findUnknownsInAny(m *message, id nodeID, depth int) {
	url, content := d.bytes(d.nodes[d.child(id, m.fields[0])].bits), d.nodes[d.child(id, m.fields[1])].bits
	if inner := d.plan.typeOfAny(url); inner != nil {
		if root, err := d.readContent(inner, content, depth+1); err == nil {
			d.findUnknownValues(inner, root, depth+1)
		}
	} else if name := typeNameIn(url); name != "" {
		d.list(Unknown{Kind: UnknownType, Type: name})
	}
}
