package kafkafetch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/record"
)

// The places of a record batch's fields. The first three are the same in the formats before Kafka 0.11.
const (
	baseOffsetAt, lengthAt, magicAt            = 0, 8, 16
	leaderEpochAt, checksumAt, attributesAt    = 12, 17, 21
	lastDeltaAt, firstTimeAt, maxTimeAt        = 23, 27, 35
	producerAt, recordCountAt, batchHeaderSize = 43, 57, 61
)

// The bits of a batch's attributes.
const (
	codecBits, logAppendTimeBit, transactionalBit, controlBit = 0x07, 0x08, 0x10, 0x20
)

var (
	errDamagedBatch = errors.New("a record batch is damaged")
	castagnoli      = crc32.MakeTable(crc32.Castagnoli)
)

// batch is a whole record batch, or a message of an older format.
type batch []byte

func (b batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }

func (b batch) isLegacy() bool { return b[magicAt] < 2 }

func (b batch) attributes() byte { return b[attributesAt+1] }

func (b batch) epoch() int32 {
	if b.isLegacy() {
		return kafkaclient.NoEpoch
	}
	return b.int32At(leaderEpochAt)
}

// end returns the offset after the batch. Compaction keeps this, even when it removes the last records.
func (b batch) end() int64 {
	if b.isLegacy() {
		return b.int64At(baseOffsetAt) + 1
	}
	return b.int64At(baseOffsetAt) + int64(b.int32At(lastDeltaAt)) + 1
}

func sizeOfBatch(data []byte) int { return lengthAt + 4 + int(batch(data).int32At(lengthAt)) }

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// Chunk is the record batches that one fetch has brought for one partition, still compressed.
// A copy of a Chunk keeps its place, so a reader can go back to it.
type Chunk struct {
	// End is the offset after the last batch, and Epoch is that batch's leader epoch.
	End   int64
	Epoch int32
	// Largest is the size of the largest batch, including one that the broker has cut off.
	Largest int
	// Allocated is the memory that the chunk takes until all of it has been read.
	Allocated int

	id kafkaclient.PartitionID
	// data is the part of memory that has not been read.
	memory  *memory
	data    []byte
	aborted []abortedTransaction
	// resume is a place in the first batch's decompressed records, before which all have been read.
	resume int
}

// newChunk copies the whole batches of a response. It reads only their headers.
func newChunk(asked FetchPartition, data []byte, aborted []abortedTransaction) (Chunk, error) {
	c, whole := Chunk{id: asked.PartitionID, End: asked.Offset, Epoch: asked.LastEpoch, aborted: aborted}, 0
	for rest := data; len(rest) > magicAt; rest = data[whole:] {
		size := sizeOfBatch(rest)
		if size <= magicAt || !batch(rest).isLegacy() && size < batchHeaderSize {
			return Chunk{}, errDamagedBatch
		}
		c.Largest = max(c.Largest, size)
		if size > len(rest) {
			break
		}
		b := batch(rest[:size])
		whole, c.End, c.Epoch = whole+size, max(c.End, b.end()), b.epoch()
	}
	if whole > 0 {
		c.memory = copyOf(data[:whole])
		c.data, c.Allocated = c.memory.bytes, whole
	}
	return c, nil
}

// Size is the number of bytes that have not been read.
func (c *Chunk) Size() int { return len(c.data) }

// Start is the first offset of the batches that have not been read. It may be before the offset that was asked for.
func (c *Chunk) Start() int64 {
	if len(c.data) == 0 {
		return c.End
	}
	return batch(c.data).int64At(baseOffsetAt)
}

// isHidden reports whether a batch has no records for a consumer: it is a transaction's marker, or part of an aborted transaction.
func (c *Chunk) isHidden(b batch) bool {
	if b.isLegacy() || b.attributes()&(transactionalBit|controlBit) == 0 {
		return false
	}
	covers := func(t abortedTransaction) bool {
		return t.ProducerID == b.int64At(producerAt) && t.FirstOffset < b.end()
	}
	isAborted := slices.ContainsFunc(c.aborted, covers)
	if b.attributes()&controlBit == 0 {
		return isAborted
	}
	if isAborted {
		c.aborted = slices.DeleteFunc(slices.Clone(c.aborted), covers) // the marker ends that transaction
	}
	return true
}

// ChunkReader decodes chunks, one batch at a time. It keeps the batch that it has last
// decompressed, so that going on in the middle of a batch is cheap. The zero value is ready.
type ChunkReader struct {
	// Decompressing is how long the last decompression took. It is zero after an uncompressed batch.
	Decompressing time.Duration
	// Epoch is the leader epoch of the last batch that Read came to, even if it took no record from it.
	// With an older epoch for the offset that Read returns, a broker would answer that its log was truncated.
	Epoch int32

	decompressor decompressor
	// records are those of the batch at source.
	records []byte
	source  place
	record  record.Record
}

// Holds reports whether the reader has the chunk's next batch decompressed.
func (r *ChunkReader) Holds(c *Chunk) bool { return len(c.data) > 0 && r.source == c.place() }

// Read passes the chunk's records from an offset on to take, and moves the chunk on. If take
// returns false, that record stays in the chunk. Read returns the offset to go on from. The
// record and its bytes are valid only during the call.
func (r *ChunkReader) Read(c *Chunk, from int64, take func(*record.Record) bool) (next int64, err error) {
	defer r.dropRecord()
	for len(c.data) > 0 {
		b := batch(c.data[:sizeOfBatch(c.data)])
		// The checksum comes first, because a damaged header could make the batch look like one to pass over.
		if c.resume == 0 && !b.isLegacy() && crc32.Checksum(b[attributesAt:], castagnoli) != uint32(b.int32At(checksumAt)) {
			return from, fmt.Errorf("%w: its checksum is wrong", errDamagedBatch)
		}
		r.Epoch = b.epoch()
		if !c.isHidden(b) && b.end() > from {
			read := r.readBatch
			if b.isLegacy() {
				read = r.readLegacy
			}
			isWhole := false
			from, isWhole, err = read(c, b, from, take)
			if !isWhole {
				return from, err
			}
		}
		from, c.data, c.resume = max(from, b.end()), c.data[len(b):], 0
		r.records, r.source = nil, place{}
	}
	c.data = nil
	r.Shrink()
	return from, nil
}

// IsLarge reports whether a batch has inflated to more memory than a reader keeps between chunks.
func (r *ChunkReader) IsLarge() bool { return r.decompressor.isLarge() }

// Shrink frees the memory of a large batch.
func (r *ChunkReader) Shrink() {
	if r.IsLarge() {
		r.decompressor.plain, r.records, r.source = nil, nil, place{}
	}
}

// dropRecord keeps an idle reader from holding a chunk's memory.
func (r *ChunkReader) dropRecord() {
	clear(r.record.Headers[:cap(r.record.Headers)])
	r.record.Key, r.record.Value = nil, nil
}

func (r *ChunkReader) recordsOf(c *Chunk, b batch) (records []byte, err error) {
	if r.Holds(c) {
		return r.records, nil
	}
	codec := b.attributes() & codecBits
	r.Decompressing = 0
	if codec == 0 {
		return b[batchHeaderSize:], nil
	}
	started := time.Now()
	r.source = place{}
	r.records, err = r.decompressor.decompress(codec, b[batchHeaderSize:])
	if err == nil {
		r.source, r.Decompressing = c.place(), time.Since(started)
	}
	return r.records, err
}

func (r *ChunkReader) readBatch(c *Chunk, b batch, from int64, take func(*record.Record) bool) (next int64, isWhole bool, err error) {
	if b.int32At(recordCountAt) <= 0 {
		return from, true, nil // compaction can leave a batch's header alone
	}
	records, err := r.recordsOf(c, b)
	if err != nil {
		return from, false, err
	}
	for rest := (fieldReader{data: records[c.resume:]}); len(rest.data) > 0; c.resume = len(records) - len(rest.data) {
		if !r.decode(c.id, b, rest.bytes()) || rest.isBad {
			return from, false, errDamagedBatch
		}
		if r.record.Offset >= from {
			if !take(&r.record) {
				return r.record.Offset, false, nil
			}
			from = r.record.Offset + 1
		}
	}
	return from, true, nil
}

// decode fills r.record, and reports whether the bytes are a record.
func (r *ChunkReader) decode(id kafkaclient.PartitionID, b batch, data []byte) bool {
	if len(data) == 0 {
		return false
	}
	fields := fieldReader{data: data[1:]} // after the attributes, which are unused
	millis := b.int64At(firstTimeAt) + fields.number()
	if b.attributes()&logAppendTimeBit != 0 {
		millis = b.int64At(maxTimeAt)
	}
	rec := &r.record
	rec.Topic, rec.Partition, rec.Timestamp = id.Topic, id.Partition, timestampOf(millis)
	rec.Offset = b.int64At(baseOffsetAt) + fields.number()
	rec.Key, rec.Value, rec.Headers = fields.bytes(), fields.bytes(), rec.Headers[:0]
	for count := fields.number(); count > 0 && !fields.isBad; count-- {
		rec.Headers = append(rec.Headers, record.Header{Name: fields.bytes(), Value: fields.bytes()})
	}
	return !fields.isBad && rec.Offset < b.end()
}

// timestampOf returns the zero time for a record that has no timestamp.
func timestampOf(millis int64) time.Time {
	if millis < 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// fieldReader reads a record's fields. After the first bad one it returns zero values.
type fieldReader struct {
	data  []byte
	isBad bool
}

func (f *fieldReader) number() int64 {
	value, size := binary.Varint(f.data)
	if size <= 0 {
		f.data, f.isBad = nil, true
		return 0
	}
	f.data = f.data[size:]
	return value
}

// bytes returns nil for a negative length, which is how Kafka writes null.
func (f *fieldReader) bytes() (value []byte) {
	switch size := f.number(); {
	case size > int64(len(f.data)):
		f.data, f.isBad = nil, true
	case size >= 0:
		value, f.data = f.data[:size:size], f.data[size:]
	}
	return value
}
