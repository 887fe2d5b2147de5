package kafkaclient

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/record"
)

// recordOverhead is the header of a batch (61 bytes) and the most that a record's fixed fields can take (21).
const recordOverhead = 61 + 21

// RecordSize returns the size that Java's producer compares with max.request.size. It is an upper
// bound for a batch that holds only this record, before compression.
func RecordSize(key, value []byte, headers []record.Header) int {
	size := recordOverhead + withLength(len(key)) + withLength(len(value)) + varintSize(len(headers))
	for _, h := range headers {
		size += withLength(len(h.Name)) + withLength(len(h.Value))
	}
	return size
}

// messageSize is RecordSize for a record that is a message already.
func messageSize(m *sarama.ProducerMessage) int {
	size := recordOverhead + withLength(lengthOf(m.Key)) + withLength(lengthOf(m.Value)) + varintSize(len(m.Headers))
	for _, h := range m.Headers {
		size += withLength(len(h.Key)) + withLength(len(h.Value))
	}
	return size
}

func lengthOf(data sarama.Encoder) int {
	if data == nil {
		return 0
	}
	return data.Length()
}

// withLength returns the size of a field of n bytes, with its length in front. A null field is as long as an empty one.
func withLength(n int) int { return varintSize(n) + n }

func varintSize(n int) int {
	var buffer [binary.MaxVarintLen64]byte
	return binary.PutVarint(buffer[:], int64(n))
}

// TooLargeError is the error of a record that exceeds MAX_REQUEST_SIZE, and so was not sent.
type TooLargeError struct{ Size, Limit int }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the record takes %d bytes, and MAX_REQUEST_SIZE is %d", e.Size, e.Limit)
}

var brokerRefusals = []error{
	sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge, sarama.ErrInvalidRecord, sarama.ErrInvalidTimestamp,
}

// IsRefusal reports whether a broker has refused a batch for its content. The same batch would be
// refused again. Every record of the batch gets the error, although only one of them may be at fault.
func IsRefusal(err error) bool {
	return slices.ContainsFunc(brokerRefusals, func(target error) bool { return errors.Is(err, target) })
}
