package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// MaxDepth is how deeply messages may be nested. A map entry counts as one level.
const MaxDepth = 100

// ErrTooDeep is the error for a record that is nested deeper than MaxDepth.
var ErrTooDeep = fmt.Errorf("messages are nested more than %d deep", MaxDepth)

// maxKeptNodes is the size of the largest index that a Doc keeps for reuse. Without
// a limit, one huge record would use memory for ever.
const maxKeptNodes = 1 << 14

// Doc is the index of one record. The zero value is ready for Read.
type Doc struct {
	plan *Plan
	data []byte
	// nodes[unset] stays empty, and nodes[rootNode] is the record.
	nodes []node
	// buckets is the hash table that dropRepeatedKeys uses, and scratch is for bytes that are soon used up. They are kept here for reuse.
	buckets []uint64
	scratch []byte
	// tables holds the tables of the nodes that have one.
	tables []uint64
	// mayNotPrint has checked the nodes before checked, and hasDoubts is its result for them.
	checked        nodeID
	hasDoubts      bool
	hasUnknown     bool
	hasRequired    bool
	hasUnknownEnum bool
	// mayHaveUnknownValues is false if findUnknownValues is sure to find nothing.
	mayHaveUnknownValues bool
	// listsUnknowns is true while ReadUnknowns fills unknowns.
	listsUnknowns bool
	unknowns      []Unknown
}

type nodeID int32

const (
	unset nodeID = iota
	rootNode
)

// A node is one of three things: a scalar, a message or a repeated field. The
// children of a message are its fields, in order of number. The children of a
// repeated field are its elements.
type node struct {
	field *Field
	// bits holds a number. For a string or for packed elements, it holds their start and
	// end in the record: see span. For a node with a table, it holds the table's span in Doc.tables.
	bits              uint64
	next, first, last nodeID
	plain             bool // a string that needs no escapes
	packed            bool // several numbers in the packed encoding
	distinct          bool // a map whose repeated keys have been removed
	hasTable          bool
}

func span(start, end int) uint64 { return uint64(start)<<32 | uint64(end) }

func (d *Doc) bytes(span uint64) []byte { return d.data[span>>32 : uint32(span)] }

// Read validates a record and builds its index. The data must not change while d is
// in use. Errors name fields and byte positions, but never quote a value.
func (d *Doc) Read(p *Plan, data []byte) (err error) {
	if p.unwrap != nil {
		data, err = p.unwrap(data)
		if err != nil {
			return err
		}
	}
	if len(data) > math.MaxInt32 {
		return errors.New("a message cannot exceed 2 GiB")
	}
	d.plan, d.data, d.hasUnknown, d.hasRequired, d.mayHaveUnknownValues = p, data, false, false, false
	d.nodes = append(d.nodes[:0], node{}, node{field: p.root})
	d.tables, d.checked, d.hasDoubts = d.tables[:0], unset, false
	_, err = d.readMessage(p.root.message, rootNode, 0, len(data), 0, 1)
	if err == nil && d.hasRequired {
		err = d.checkRequired(p.root.message, rootNode)
	}
	return err
}

// Release drops the reference to the record. It also frees the index if that is too
// large to keep.
func (d *Doc) Release() {
	d.data = nil
	if max(cap(d.nodes), cap(d.tables), cap(d.scratch)) > maxKeptNodes {
		d.nodes, d.buckets, d.tables, d.scratch = nil, nil, nil, nil
	}
}

// readMessage merges the fields in data[pos:end] into parent. If group is not 0, it
// stops after the tag that closes that group. It returns the position at which it
// stopped.
func (d *Doc) readMessage(m *message, parent nodeID, pos, end int, group protowire.Number, depth int) (int, error) {
	if depth > MaxDepth {
		return 0, ErrTooDeep
	}
	if m.required {
		d.hasRequired = true
	}
	if m.form == anyForm {
		d.mayHaveUnknownValues = true
	}
	data, highest := d.data[:end], d.highestNumber(parent)
	for pos < len(data) {
		at := pos
		tag := uint64(data[pos])
		pos++
		if tag >= 0x80 {
			if pos < len(data) && data[pos] < 0x80 {
				tag, pos = tag&0x7f|uint64(data[pos])<<7, pos+1
			} else {
				tag, pos = longVarint(data, at)
				if pos < 0 {
					return 0, malformed(m, at)
				}
			}
		}
		number, wireType := tag>>3, protowire.Type(tag&7)
		var f *Field
		if number < uint64(len(m.dense)) {
			f = m.dense[number]
		}
		if f == nil {
			if number == 0 || number > uint64(protowire.MaxValidNumber) {
				return 0, malformed(m, at)
			}
			f = d.plan.sparseField(m, protowire.Number(number))
		}
		if f == nil || (wireType != f.wireType && (wireType != protowire.BytesType || !f.packable)) {
			if wireType == protowire.EndGroupType && protowire.Number(number) == group {
				return pos, nil
			}
			size := protowire.ConsumeFieldValue(protowire.Number(number), wireType, data[pos:])
			if size < 0 {
				return 0, malformed(m, at)
			}
			pos += size
			if !m.entry {
				d.noteUnknownField(m, protowire.Number(number))
			}
			continue
		}

		var raw uint64
		switch wireType {
		case protowire.VarintType, protowire.BytesType:
			if pos < len(data) && data[pos] < 0x80 {
				raw, pos = uint64(data[pos]), pos+1
			} else {
				raw, pos = longVarint(data, pos)
			}
		case protowire.Fixed32Type, protowire.Fixed64Type:
			raw, pos = readNumber(data, pos, wireType)
		}
		if pos < 0 || (wireType == protowire.BytesType && raw > uint64(len(data)-pos)) {
			return 0, malformed(m, at)
		}

		var id nodeID
		if f.oneof == 0 && highest < f.number {
			id, highest = d.appendChild(parent, f), f.number
		} else {
			id = d.findOrInsertField(parent, f)
			highest = d.highestNumber(parent)
		}
		if f.repeated {
			id = d.appendChild(id, f)
		}

		if f.kind == protoreflect.EnumKind && (wireType == protowire.BytesType || f.enumName(raw) == "") {
			d.mayHaveUnknownValues = true
		}

		var err error
		switch {
		case wireType == protowire.StartGroupType:
			pos, err = d.readMessage(f.message, id, pos, end, f.number, depth+1)
		case wireType != protowire.BytesType:
			d.nodes[id].bits = f.decode(raw)
		case f.message != nil:
			pos, err = d.readMessage(f.message, id, pos, pos+int(raw), 0, depth+1)
		default:
			n, content := &d.nodes[id], data[pos:pos+int(raw)]
			n.bits = span(pos, pos+len(content))
			pos += len(content)
			if f.kind == protoreflect.StringKind {
				n.plain = jsontext.Plain(content)
				if !n.plain && f.utf8 && !utf8.Valid(content) {
					err = notUTF8(f)
				}
			} else {
				n.packed = f.packable
				if n.packed && !isValidPacked(content, f.wireType) {
					err = malformed(m, at)
				}
			}
		}
		if err != nil {
			return 0, err
		}
	}
	if group != 0 {
		return 0, malformed(m, pos)
	}
	return pos, nil
}

// highestNumber returns the number of a message's last field, or 0 if it has none.
func (d *Doc) highestNumber(parent nodeID) protowire.Number {
	if last := d.nodes[parent].last; last != unset {
		return d.nodes[last].field.number
	}
	return 0
}

func malformed(m *message, at int) error {
	return fmt.Errorf("not a valid %s: malformed or cut short at byte %d", m.desc.FullName(), at)
}

func notUTF8(f *Field) error { return fmt.Errorf("%s is not valid UTF-8", f.desc.FullName()) }

// longVarint returns a varint and the position after it. The position is -1 if the
// varint is malformed.
func longVarint(data []byte, pos int) (uint64, int) {
	value, size := protowire.ConsumeVarint(data[pos:])
	if size < 0 {
		return 0, -1
	}
	return value, pos + size
}

// readNumber is like longVarint, but reads a number of any wire type.
func readNumber(data []byte, pos int, wireType protowire.Type) (uint64, int) {
	switch rest := data[pos:]; {
	case wireType == protowire.Fixed64Type && len(rest) >= 8:
		return binary.LittleEndian.Uint64(rest), pos + 8
	case wireType == protowire.Fixed32Type && len(rest) >= 4:
		return uint64(binary.LittleEndian.Uint32(rest)), pos + 4
	case wireType == protowire.VarintType:
		return longVarint(data, pos)
	}
	return 0, -1
}

// isValidPacked reports whether packed consists only of complete numbers.
func isValidPacked(packed []byte, wireType protowire.Type) bool {
	pos := 0
	for pos >= 0 && pos < len(packed) {
		_, pos = readNumber(packed, pos, wireType)
	}
	return pos >= 0
}

func (d *Doc) newNode(f *Field) nodeID {
	// A node{field: f} would be written to the stack in parts and then copied whole, which stalls the processor.
	id := len(d.nodes)
	d.nodes = append(d.nodes, node{})
	d.nodes[id].field = f
	return nodeID(id)
}

func (d *Doc) appendChild(parent nodeID, f *Field) nodeID {
	id := d.newNode(f)
	p := &d.nodes[parent]
	if p.last == unset {
		p.first = id
	} else {
		d.nodes[p.last].next = id
	}
	p.last = id
	return id
}

// findOrInsertField returns the node for a field, and adds one if there is none. It
// is the slow path, for a field that occurs again, is out of order, or belongs to a
// oneof. It visits at most as many nodes as the message type has fields.
func (d *Doc) findOrInsertField(parent nodeID, f *Field) nodeID {
	if last := d.nodes[parent].last; d.nodes[last].field == f {
		return last
	}
	if f.oneof != 0 {
		d.clearOneof(parent, f)
	}
	before, after := unset, d.nodes[parent].first
	for after != unset && d.nodes[after].field.number < f.number {
		before, after = after, d.nodes[after].next
	}
	if d.nodes[after].field == f {
		return after
	}
	id := d.newNode(f)
	d.link(parent, before, id)
	d.link(parent, id, after)
	return id
}

// clearOneof drops the member of f's oneof that f replaces.
func (d *Doc) clearOneof(parent nodeID, f *Field) {
	for before, id := unset, d.nodes[parent].first; id != unset; before, id = id, d.nodes[id].next {
		if other := d.nodes[id].field; other.oneof == f.oneof && other != f {
			d.link(parent, before, d.nodes[id].next)
			return
		}
	}
}

// link connects two children of parent, so that after comes next after before. If
// before is unset, after becomes the first child. If after is unset, before becomes
// the last.
func (d *Doc) link(parent, before, after nodeID) {
	if before == unset {
		d.nodes[parent].first = after
	} else {
		d.nodes[before].next = after
	}
	if after == unset {
		d.nodes[parent].last = before
	}
}
