package parser

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/firehose/firehose/internal/codec/wire"
)

// Confluent's prefix is a zero byte, a big-endian schema id of four bytes, and the
// position of the message type in its file. The position is a count followed by that
// many indexes, all as zigzag varints. A count of zero means the first message.
// idEnd is the offset at which the count starts.
const idEnd = 5

var (
	errShortPrefix = errors.New("the record is too short for Confluent's prefix")
	errBadIndexes  = errors.New("the message indexes in Confluent's prefix are not valid")
)

// HasConfluentPrefix reports whether data starts with the prefix that Confluent's
// protobuf serializers write. A plain protobuf message never starts that way.
func HasConfluentPrefix(data []byte) bool {
	return len(data) > idEnd && data[0] == 0
}

// splitPrefix checks the prefix, and returns it and the message after it.
func splitPrefix(data []byte) (prefix, message []byte, err error) {
	if len(data) > 0 && data[0] != 0 {
		return nil, nil, errors.New("the record does not start with Confluent's prefix, a zero byte and a schema id")
	}
	if len(data) <= idEnd {
		return nil, nil, errShortPrefix
	}
	count, size := binary.Varint(data[idEnd:])
	if size <= 0 || count < 0 || count > wire.MaxDepth {
		return nil, nil, errBadIndexes
	}
	end := idEnd + size
	for range count {
		index, size := binary.Varint(data[end:])
		if size <= 0 || index < 0 {
			return nil, nil, errBadIndexes
		}
		end += size
	}
	return data[:end], data[end:], nil
}

func stripPrefix(data []byte) ([]byte, error) {
	_, message, err := splitPrefix(data)
	return message, err
}

func schemaID(prefix []byte) uint32 { return binary.BigEndian.Uint32(prefix[1:]) }

// indexesIn reads the indexes of a prefix that splitPrefix has checked.
func indexesIn(prefix []byte) (indexes []int64) {
	_, size := binary.Varint(prefix[idEnd:])
	for rest := prefix[idEnd+size:]; len(rest) > 0; rest = rest[size:] {
		var index int64
		index, size = binary.Varint(rest)
		indexes = append(indexes, index)
	}
	if indexes == nil {
		return []int64{0}
	}
	return indexes
}

// messageAt returns the message type at the given indexes. The first index selects a
// top-level message of the schema's file, and each further one selects a nested
// message.
func (s *registeredSchema) messageAt(indexes []int64) (desc protoreflect.MessageDescriptor, err error) {
	messages := s.file.Messages()
	for _, index := range indexes {
		if desc = s.nth(messages, index); desc == nil {
			return nil, fmt.Errorf("it has no message at the indexes %v", indexes)
		}
		messages = desc.Messages()
	}
	return desc, nil
}

// nth returns the message at an index. It first counts as Java's serializer does,
// which includes only the messages that are declared in the schema's text. If that
// finds nothing, it counts as other serializers do, which also include the implicit
// entry message of each map field.
func (s *registeredSchema) nth(messages protoreflect.MessageDescriptors, index int64) protoreflect.MessageDescriptor {
	remaining := index
	for i := range messages.Len() {
		if desc := messages.Get(i); s.explicitMapEntries || !desc.IsMapEntry() {
			if remaining--; remaining < 0 {
				return desc
			}
		}
	}
	if index < int64(messages.Len()) && !messages.Get(int(index)).IsMapEntry() {
		return messages.Get(int(index))
	}
	return nil
}
