package kafkafetch

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firehose/firehose/record"
)

// readLegacy reads a message of the formats before Kafka 0.11, which old log segments may still hold.
// They are rare, so franz-go decodes them.
func (r *ChunkReader) readLegacy(c *Chunk, b batch, from int64, take func(*record.Record) bool) (next int64, isWhole bool, err error) {
	r.source = place{}
	partition := kmsg.NewFetchResponseTopicPartition()
	partition.RecordBatches = b
	decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from}, &partition, legacyDecompressor{&r.decompressor}, nil)
	if decoded.Err != nil {
		return from, false, fmt.Errorf("%w: %w", errDamagedBatch, decoded.Err)
	}
	for _, message := range decoded.Records {
		r.record = record.Record{
			Topic: c.id.Topic, Partition: c.id.Partition, Offset: message.Offset, Key: message.Key, Value: message.Value,
			Timestamp: timestampOf(message.Timestamp.UnixMilli()),
		}
		if !take(&r.record) {
			return message.Offset, false, nil
		}
	}
	return from, true, nil
}

type legacyDecompressor struct{ *decompressor }

// Decompress implements kgo.Decompressor.
func (d legacyDecompressor) Decompress(data []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecNone {
		return data, nil
	}
	plain, err := d.decompress(byte(codec), data)
	return bytes.Clone(plain), err
}
