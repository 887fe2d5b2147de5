package dlq

import (
	"context"
	"time"

	"github.com/firehose/firehose/record"
)

// Stored is a dead letter that has been read back.
type Stored struct {
	// Record is as the source gave it. Java Firehose's letters do not say where
	// they came from: they have an empty Type, and their place in the DLQ instead.
	Record record.Record
	// Time is when it became a dead letter.
	Time   time.Time
	Type   record.ErrorType
	Error  string
	Status int
	// Position is its place on its reader.
	Position int64
}

// Reader is a partition or a file of dead letters, as far as it reached when it was opened.
type Reader struct {
	Name string
	// First and End bound the positions, and Bookmark is the one to resume at.
	First, Bookmark, End int64
	// Read visits the letters from a position on. A letter is only valid during its visit.
	Read func(ctx context.Context, from int64, visit func(*Stored) error) error
	// Mark stores the bookmark.
	Mark func(position int64) error
}
