package dlq

import (
	"context"
	"slices"

	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/record"
)

// maxPartBytes limits the records in one write. A single record may be larger.
const maxPartBytes = 8 << 20

// InParts divides large writes. A writer copies all its letters, and each output of a jq program has
// the whole record. So the letters of one batch can be hundreds of times larger than the engine's buffer.
type InParts struct{ delivery.DLQ }

// Write implements delivery.DLQ.
func (p InParts) Write(ctx context.Context, letters []delivery.Letter) error {
	results := make([]*record.Failure, 0, len(letters))
	for len(results) < len(letters) {
		start := len(results)
		part := firstPart(letters[start:])
		var failure *record.Failure
		if err := p.DLQ.Write(ctx, part); len(part) == len(letters) {
			return err
		} else if err != nil {
			failure = record.Classified(err, record.SinkRetryableError)
		}
		for i := range part {
			results = append(results, failure.Item(i))
		}
		// Each further part would wait as long again for a store that is down. A letter that fails alone may just be too large.
		if len(part) > 1 && !slices.Contains(results[start:], nil) {
			results = append(results, slices.Repeat(results[start:start+1], len(letters)-len(results))...)
		}
	}
	return record.OfItems(results)
}

func firstPart(letters []delivery.Letter) []delivery.Letter {
	size := 0
	for i, letter := range letters {
		size += len(letter.Record.Key) + len(letter.Record.Value)
		for _, h := range letter.Record.Headers {
			size += len(h.Name) + len(h.Value)
		}
		if size > maxPartBytes && i > 0 {
			return letters[:i]
		}
	}
	return letters
}
