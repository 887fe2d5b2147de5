// Package framing reads the bytes by which a record names its schema, and recognises the format of
// bytes that could not be decoded.
package framing

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/firehose/firehose/record"
)

// The headers in which Confluent's serializers can name a schema, instead of in a prefix.
const (
	KeyHeader   = "__key_schema_id"
	ValueHeader = "__value_schema_id"
)

// An ID names a schema in Confluent's registry. It is a zero byte and a big-endian number of four
// bytes, or a byte of 1 and a GUID of 16 bytes.
type ID [guidEnd]byte

const (
	numberEnd = 5
	guidEnd   = 17
)

// AppendID appends the ID of a schema's number.
func AppendID(dst []byte, number uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0), number)
}

// CutID returns the ID at the start of data, and the bytes after it.
func CutID(data []byte) (id ID, rest []byte, found bool) {
	switch {
	case len(data) >= numberEnd && data[0] == 0:
		copy(id[:], data[:numberEnd])
		return id, data[numberEnd:], true
	case len(data) >= guidEnd && data[0] == 1:
		return ID(data), data[guidEnd:], true
	}
	return id, nil, false
}

// IsGUID reports whether the ID holds a GUID, and not a number.
func (id ID) IsGUID() bool { return id[0] == 1 }

// IsOutOfRange reports whether the ID holds a number above 2^31-1. Registries store an id as a signed integer.
func (id ID) IsOutOfRange() bool { return !id.IsGUID() && id[1] >= 0x80 }

// String returns the number or the GUID as the registry writes it.
func (id ID) String() string {
	if id.IsGUID() {
		return fmt.Sprintf("%x-%x-%x-%x-%x", id[1:5], id[5:7], id[7:9], id[9:11], id[11:])
	}
	return strconv.FormatUint(uint64(binary.BigEndian.Uint32(id[1:])), 10)
}

// InHeader returns the value of KeyHeader or ValueHeader. It returns nil if that is missing or empty.
func InHeader(r *record.Record, header string) []byte {
	if value, _ := r.Header(header); len(value) > 0 {
		return value
	}
	return nil
}

// NamesSchema reports whether a key or a value seems to name a schema, in its header or with a number in a prefix.
func NamesSchema(r *record.Record, header string, data []byte) bool {
	return len(data) > numberEnd && data[0] == 0 || data != nil && InHeader(r, header) != nil
}
