package kafkafetch

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firehose/firehose/record"
)

func TestASizeClassHasOneSizeWithLittleToSpare(t *testing.T) {
	rooms := map[int]int{}
	for size := 1; size <= maxResponseBytes; size += 1 + size/300 {
		class, room := classOf(size)
		if room < size || room > size+size/classesPerDoubling || class >= len(spares) || rooms[class] != 0 && rooms[class] != room {
			t.Fatalf("%d bytes get the class %d with %d bytes, which had %d before", size, class, room, rooms[class])
		}
		rooms[class] = room
	}
}

func TestAReaderDoesNotTakeRecycledMemoryForTheBatchThatItHolds(t *testing.T) {
	const gzip = 1
	var reader ChunkReader
	for letter := range byte(26) {
		want := []byte{'a' + letter}
		chunk := must(chunkOf(encodeBatch(kmsg.RecordBatch{Attributes: gzip}, kmsg.Record{Value: want})))
		var got string
		must(reader.Read(&chunk, 0, func(r *record.Record) bool {
			got = string(r.Value)
			return false // so the reader keeps the batch, while another would finish the chunk
		}))
		if got != string(want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		chunk.Recycle()
	}
}
