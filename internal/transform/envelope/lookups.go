package envelope

import (
	"bytes"
	"errors"
	"strconv"
	"sync"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/record"
)

// The connector for MongoDB looks an updated document up when it reads the update. An update has no document if that has been
// deleted by then, and also if the connector is set never to look. The events are the same, so only what follows tells.
// In the first case, the delete has happened before the connector wrote the update, and events are in the order in which they happened.

var (
	errDeletedSince = skipped("update of a MongoDB document that no longer exists")
	errNoLookups    = errors.New("the update from MongoDB has no document, and neither had an earlier one whose document was not deleted; " +
		"set the connector's capture.mode to change_streams_update_full, and take a new snapshot, because the updates so far cannot be delivered")
)

const noDocumentWarning = "an update from MongoDB has no document, and is skipped because that has probably been deleted since. If no delete follows, " +
	"later such updates are invalid, and the connector's capture.mode must become change_streams_update_full"

const (
	// clockMarginMillis is how far the connector's clock may be behind the database's.
	clockMarginMillis = 10_000
	// maxOffsetStep allows for the marker at the end of a transaction, which has an offset of its own.
	maxOffsetStep = 2
)

// A mongoEvent is what a change event or a tombstone shows about the connector's lookups.
type mongoEvent struct {
	isDelete, lacksDocument bool
	// wasLookedUp is false for an insert and a replacement, which always have their document.
	wasLookedUp bool
	// text is nil for a tombstone.
	text []byte
}

// happenedAt is on the database's clock, and writtenAt on the connector's. Each is 0 if the event does not have it.
func (e mongoEvent) happenedAt() int64 { return millisOf(jsontext.Member(e.text, "source")) }
func (e mongoEvent) writtenAt() int64  { return millisOf(e.text) }

func millisOf(object []byte) int64 {
	millis, _ := strconv.ParseInt(string(jsontext.Member(object, "ts_ms")), 10, 64)
	return millis
}

// An awaitedDelete is the one that must follow an update without a document.
type awaitedDelete struct {
	key []byte
	// from is the update's offset. All records from there to seenTo have been read.
	from, seenTo int64
	// deadline is the latest time at which the delete can have happened.
	deadline  int64
	isOverdue bool
}

type partitionID struct {
	topic  string
	number int32
}

// lookups notices a connector that does not look documents up. One awaited delete in each partition is enough for that.
type lookups struct {
	mu      sync.Mutex
	awaited map[partitionID]*awaitedDelete
}

// note is told of each event from MongoDB and each tombstone. It reports whether the connector is known not to look documents up.
func (l *lookups) note(r *record.Record, e mongoEvent) (areMissing bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := partitionID{r.Topic, r.Partition}
	awaited := l.awaited[id]
	if awaited != nil && awaited.remainsAfter(r, e) {
		return awaited.isOverdue && r.Offset > awaited.from
	}
	delete(l.awaited, id)
	if e.lacksDocument {
		l.awaited[id] = &awaitedDelete{key: bytes.Clone(r.Key), from: r.Offset, seenTo: r.Offset, deadline: max(e.happenedAt(), e.writtenAt()) + clockMarginMillis}
	}
	return false
}

// remainsAfter takes note of an event, and reports whether the delete is still missing.
func (a *awaitedDelete) remainsAfter(r *record.Record, e mongoEvent) bool {
	switch {
	case r.Offset <= a.seenTo: // the record is read again
	case e.wasLookedUp:
		return false
	case a.isOverdue:
	// After a rebalance, or while two cores read one partition, the delete may be among the records that were not seen.
	case r.Offset > a.seenTo+maxOffsetStep, e.isDelete && bytes.Equal(r.Key, a.key):
		return false
	default:
		a.seenTo, a.isOverdue = r.Offset, e.happenedAt() > a.deadline
	}
	return true
}
