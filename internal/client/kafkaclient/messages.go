package kafkaclient

import (
	"slices"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/record"
)

// Messages contains copies of records, because a producer may still use its messages after a failed
// Send. The zero value is empty.
type Messages struct {
	List []*sarama.ProducerMessage

	slots   []slot
	headers []sarama.RecordHeader
	bytes   []byte
}

// slot stores a message together with its key and value, which saves an allocation for each of them.
type slot struct {
	message    sarama.ProducerMessage
	key, value sarama.ByteEncoder
}

// Add appends a message. A nil key or value stays null.
func (m *Messages) Add(topic string, key, value []byte, headers []record.Header) {
	first := len(m.headers)
	for _, h := range headers {
		m.headers = append(m.headers, sarama.RecordHeader{Key: m.keep(h.Name), Value: m.keep(h.Value)})
	}
	m.slots = append(m.slots, slot{key: m.keep(key), value: m.keep(value)})
	s := &m.slots[len(m.slots)-1]
	s.message.Topic, s.message.Headers = topic, slices.Clip(m.headers[first:])
	if key != nil {
		s.message.Key = &s.key
	}
	if value != nil {
		s.message.Value = &s.value
	}
	m.List = append(m.List, &s.message)
}

func (m *Messages) keep(b []byte) []byte {
	if len(b) == 0 {
		return slices.Clone(b)
	}
	m.bytes = append(m.bytes, b...)
	return m.bytes[len(m.bytes)-len(b):]
}

// Reset makes the memory ready for other records. It is safe only after a Send that succeeded.
func (m *Messages) Reset() {
	m.List, m.slots, m.headers, m.bytes = m.List[:0], m.slots[:0], m.headers[:0], m.bytes[:0]
}
