package httpsink

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/iotest"

	"github.com/firehose/firehose/record"
)

func largeBatch() (batch []*record.Rendered, bodies [][]byte) {
	for i, size := range []int{maxCopiedSize, 0, 1, 700} {
		bodies = append(bodies, bytes.Repeat([]byte{'1' + byte(i)}, size))
		batch = append(batch, &record.Rendered{Body: bodies[i]})
	}
	return batch, bodies
}

func TestALargeBodyReadsTheSameWithAnyBufferSize(t *testing.T) {
	batch, bodies := largeBatch()
	for framing, want := range map[Framing]string{
		Array: "[" + string(bytes.Join(bodies, []byte(","))) + "]",
		Lines: string(bytes.Join(bodies, []byte("\n"))) + "\n",
	} {
		var b body
		b.fill(New(Options{Framing: framing}).contentOf(batch), "", 0)
		if err := iotest.TestReader(b.open(), []byte(want)); err != nil || b.size != len(want) {
			t.Errorf("framing %d: size %d, want %d; %.200v", framing, b.size, len(want), err)
		}
	}
}

func TestATransportCannotReadRecordsAfterSendHasReturned(t *testing.T) {
	batch, _ := largeBatch()
	var b body
	b.fill(New(Options{Framing: Array}).contentOf(batch), "", 0)
	reader := b.open()
	b.release()
	if got, err := io.ReadAll(reader); len(got) > 0 || !errors.Is(err, http.ErrBodyReadAfterClose) {
		t.Errorf("read %d bytes, with the error %v", len(got), err)
	}
}
