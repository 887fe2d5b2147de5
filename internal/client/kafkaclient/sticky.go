package kafkaclient

import (
	"math/rand/v2"

	"github.com/IBM/sarama"
)

// stickyBytes is how many bytes go to one partition before the next is chosen. It is the default
// batch.size of Java's producer.
const stickyBytes = 16 << 10

// stickyPartitioner chooses partitions as Java's producer does. Consecutive records without a key go
// to the same partition. sarama would choose a partition for each of them, which would make every
// batch very small.
type stickyPartitioner struct {
	// byKey is nil if keys are ignored.
	byKey               sarama.Partitioner
	sequence, bytesLeft int
}

func newStickyPartitioner(readsKeys bool) sarama.PartitionerConstructor {
	return func(topic string) sarama.Partitioner {
		p := &stickyPartitioner{sequence: rand.IntN(1 << 16)}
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
	if p.bytesLeft <= 0 {
		p.sequence, p.bytesLeft = p.sequence+1, stickyBytes
	}
	p.bytesLeft -= message.ByteSize(2)
	return int32(p.sequence % int(partitions)), nil
}

func (p *stickyPartitioner) RequiresConsistency() bool { return p.byKey != nil }

// MessageRequiresConsistency lets a record without a key avoid the partitions that have no leader.
func (p *stickyPartitioner) MessageRequiresConsistency(message *sarama.ProducerMessage) bool {
	return p.byKey != nil && message.Key != nil
}
