package kafkaclient

import (
	"math/rand/v2"

	"github.com/IBM/sarama"
)

// stickyBytes is how much goes to one partition before the next is taken: the batch.size of Java's producer.
const stickyBytes = 16 << 10

// stickyPartitioner places records as Java's producer does. Those without a key
// go in runs, since sarama's choice for each one would make every batch tiny.
type stickyPartitioner struct {
	// byKey is nil if keys are ignored.
	byKey      sarama.Partitioner
	turn, left int
}

func newStickyPartitioner(readsKeys bool) sarama.PartitionerConstructor {
	return func(topic string) sarama.Partitioner {
		p := &stickyPartitioner{turn: rand.IntN(1 << 16)}
		if readsKeys {
			p.byKey = sarama.NewMurmur2Partitioner(topic)
		}
		return p
	}
}

func (p *stickyPartitioner) Partition(message *sarama.ProducerMessage, partitions int32) (int32, error) {
	if p.MessageRequiresConsistency(message) {
		return p.byKey.Partition(message, partitions)
	}
	if p.left <= 0 {
		p.turn, p.left = p.turn+1, stickyBytes
	}
	p.left -= message.ByteSize(2)
	return int32(p.turn % int(partitions)), nil
}

func (p *stickyPartitioner) RequiresConsistency() bool { return p.byKey != nil }

// MessageRequiresConsistency lets a record without a key avoid the partitions that have no leader.
func (p *stickyPartitioner) MessageRequiresConsistency(message *sarama.ProducerMessage) bool {
	return p.byKey != nil && message.Key != nil
}
