package wire_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/firehose/firehose/internal/codec/wire"
)

// worstCasePieces are repeated to build records on which a simple reader would take
// quadratic time.
var worstCasePieces = map[string]func(i int) []byte{
	"merges":         func(i int) []byte { return nested(3, nested(3, number(2, int64(i)))) },
	"out of order":   func(int) []byte { return join(number(15, 1), text(14, "a"), number(2, 1), text(1, "a")) },
	"oneof flips":    func(int) []byte { return join(text(5, "a"), nested(6, number(2, 1))) },
	"distinct keys":  func(i int) []byte { return nested(4, text(1, strconv.Itoa(i))) },
	"one key":        func(int) []byte { return nested(4, text(1, "k")) },
	"spaced numbers": func(i int) []byte { return nested(13, number(1, int64(i)<<14), nested(2, number(1, 1))) },
	"empty runs":     func(int) []byte { return text(2, "") },
	"extensions":     func(int) []byte { return join(number(101, 1), number(109, 1), text(100, "a")) },
	"many Any":       func(i int) []byte { return nested(4, text(1, strconv.Itoa(i)), nested(2, nested(7, text(1, "t.M0")))) },
}

func worstCaseRecord(piece func(int) []byte, size int) (data []byte) {
	for i := 0; len(data) < size; i++ {
		data = append(data, piece(i)...)
	}
	return data
}

func TestWorstCaseRecordsAgreeWithProtojson(t *testing.T) {
	s := compile(t, editions, oddSchema)
	for name, piece := range worstCasePieces {
		if !s.agree(t, new(wire.Doc), worstCaseRecord(piece, 2<<10)) {
			t.Errorf("%s: refused", name)
		}
	}
}

// BenchmarkWorstCase should show about the same MB/s at every size.
func BenchmarkWorstCase(b *testing.B) {
	s := compile(b, editions, oddSchema)
	for name, piece := range worstCasePieces {
		for _, size := range []int{32 << 10, 4 << 20} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				var doc wire.Doc
				var body []byte
				data := worstCaseRecord(piece, size)
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					err := doc.Read(s.plan, data)
					if err == nil {
						body, err = doc.Root().AppendJSON(body[:0], wire.Style{})
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
