// Package intake makes the engine's items of the bytes that the webhook, poll
// and file sources read, and applies SOURCE_HTTP_BAD_DATA to them.
package intake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/source/format"
	"github.com/firehose/firehose/record"
)

// BadData is what a record that cannot be read or rendered leads to.
type BadData string

// The policies.
const (
	Reject     BadData = "reject"
	Drop       BadData = "drop"
	DeadLetter BadData = "dlq"
	Fail       BadData = "fail"
)

// Intake feeds one engine. It is safe in parallel.
type Intake struct {
	Engine  *delivery.Engine
	Decoder *format.Decoder
	// Topic names the records' origin in logs, templates and dead letters.
	Topic   string
	BadData BadData
	// DeadLetters holds the types that go to the DLQ whatever BadData says.
	DeadLetters delivery.TypeList
}

// BadRecord is a record that was not taken.
type BadRecord struct {
	// Err says which record, and why.
	Err error
	// Remedy is set if the record is to stop the worker, and names the setting to change.
	Remedy string
}

func (b *BadRecord) Error() string {
	if b.Remedy == "" {
		return b.Err.Error()
	}
	return fmt.Sprintf("stopped at %v; to get past it, %s", b.Err, b.Remedy)
}

// Tolerate is the remedy for a bad record.
const Tolerate = "set SOURCE_HTTP_BAD_DATA to drop or dlq"

var nextOffset atomic.Int64

// Offsets reserves n offsets in a row, and returns the first. They follow the
// clock, so that no later run repeats one: idempotency keys are made of them.
func Offsets(now time.Time, n int) int64 {
	for {
		next := nextOffset.Load()
		if first := max(next, now.UnixNano()); nextOffset.CompareAndSwap(next, first+int64(n)) {
			return first
		}
	}
}

// Item prepares the row that is the given record of its input, counted from 1.
// Its error is a *BadRecord, or that of ctx after a wait for the schema.
func (in *Intake) Item(ctx context.Context, r *record.Record, row format.Row, number int) (*delivery.Item, error) {
	r.Topic, r.Value = in.Topic, row.Value
	if row.Err != nil {
		if bytes.HasPrefix(row.Value, []byte("\x1f\x8b")) {
			row.Err = fmt.Errorf("%w; the data looks like gzip, so decompress it, or send it with Content-Encoding: gzip", row.Err)
		}
		return in.judge(in.Engine.Reject(r, record.Undecodable(row.Err)), row.Err)
	}
	for tries := 1; ; tries++ {
		item, err := in.Engine.Prepare(ctx, r)
		switch {
		case err == nil && item.Failure() == nil:
			return item, nil
		case err == nil:
			return in.judge(item, fmt.Errorf("record %d: %w", number, item.Failure().Err))
		case !delivery.OutageBackoff.Sleep(ctx, tries):
			return nil, ctx.Err()
		}
	}
}

func (in *Intake) judge(item *delivery.Item, cause error) (*delivery.Item, error) {
	switch class := item.Failure().Type; {
	case item.ListedForFailing():
		return nil, &BadRecord{Err: cause, Remedy: fmt.Sprintf("take %s out of ERROR_TYPES_FOR_FAILING", class)}
	case in.BadData == DeadLetter || in.DeadLetters.Has(class):
		item.DeadLetter()
	case in.BadData == Drop:
		item.Drop()
	case in.BadData == Fail:
		return nil, &BadRecord{Err: cause, Remedy: Tolerate}
	default:
		return nil, &BadRecord{Err: cause}
	}
	return item, nil
}

// Rows cuts a body into records. A body that cannot be cut is one bad record,
// so the only error is format.ErrTooLarge.
func (in *Intake) Rows(body []byte) ([]format.Row, error) {
	rows, err := in.Decoder.Body(body)
	if err != nil && !errors.Is(err, format.ErrTooLarge) {
		return []format.Row{{Value: body, Err: err}}, nil
	}
	return rows, err
}
