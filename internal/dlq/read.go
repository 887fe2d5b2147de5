package dlq

import (
	"context"
	"time"

	"github.com/firehose/firehose/record"
)

// Stored is a dead letter that has been read back.
type Stored struct {
	// Record is the original record. Java Firehose's dead letters in Kafka do not store the original
	// topic, partition and offset. For those, Record has the ones in the DLQ, and Type is empty.
	Record record.Record
	// Output says which of the record's outputs has failed.
	Output record.Output
	// Group is the consumer group that failed to deliver the record. It is empty for other sources than
	// Kafka, and in dead letters of the first release and of Java Firehose.
	Group string
	// Time is when it became a dead letter.
	Time   time.Time
	Type   record.ErrorType
	Error  string
	Status int
	// Position is the dead letter's offset in the DLQ's partition, or the number of its line in the file or the bucket.
	Position int64
}

// BookmarkName says whose bookmark a reader uses.
type BookmarkName struct {
	// Group is the consumer group on whose behalf the dead letters are read, and ID identifies the selection.
	Group, ID string
	// OldID is the ID that the first release gave the selection. A replay that has no bookmark yet starts
	// at the one which that release stored, so that an upgrade does not send old dead letters again.
	OldID string
}

// Reader reads one partition, file or bucket of dead letters. It does not see those that are added after
// it was opened.
type Reader struct {
	Name string
	// First is the first position, and End is one past the last. Bookmark is the position at which to resume.
	First, Bookmark, End int64
	// EndIsBound reports whether End is only an upper bound, because the letters cannot be counted without reading them.
	EndIsBound bool
	// Read calls visit for each dead letter, starting at the position from. The argument of visit is
	// valid only during that call.
	Read func(ctx context.Context, from int64, visit func(*Stored) error) error
	// SaveBookmark stores the position at which the next replay resumes.
	SaveBookmark func(position int64) error
}
