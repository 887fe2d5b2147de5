package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// UnavailableValue is the text that Debezium writes for a column whose value is not in the database's log.
const UnavailableValue = "__debezium_unavailable_value"

// Decoded holds the parts of a record that have been converted to valid, compact JSON. The others are nil.
type Decoded struct {
	Key, Value []byte
	// Envelope is what Value was taken out of, such as a change event.
	Envelope []byte
	// Deleted is the row that a change event deletes, if the event has it. DeletedOutput is what a transform has made of that row.
	Deleted, DeletedOutput []byte
	// Binary is not JSON. It holds the bytes of a transform's output, if that is a string which is not UTF-8.
	// The record's Value has U+FFFD in place of the bytes that JSON cannot hold.
	Binary []byte

	// Unavailable names the columns of Value that hold UnavailableValue. It is that text whatever the column's type is.
	Unavailable []string
	// IsNewRow reports whether a change event creates its row, so that a receiver has none of its columns yet.
	IsNewRow bool
	// Deletes reports whether the value says that its row is deleted. The record is then treated as a tombstone.
	Deletes bool
	// MayHaveFillers reports whether the columns of Deleted that are not in the key may hold null, zero or
	// an empty text in place of their values.
	MayHaveFillers bool
	// DeletedHasOnlyID reports whether Deleted is made from a MongoDB document's key, so that its other members are not known.
	DeletedHasOnlyID bool
	// KeyHasNoColumns is set if the key may be MongoDB's. Its member id is then the document's _id, and a document may have another id too.
	KeyHasNoColumns bool
	// FollowsDelete reports whether the record is the tombstone that comes after a change event for the same delete.
	FollowsDelete bool
}

// IsDelete reports whether the record is a change event's delete, or the tombstone after one. d may be nil.
func (d *Decoded) IsDelete() bool { return d != nil && (d.Deletes || d.FollowsDelete) }

// HasUnavailable reports whether the value of any column is unavailable. d may be nil.
func (d *Decoded) HasUnavailable() bool { return d != nil && len(d.Unavailable) > 0 }

// CheckAvailable returns an error if a text that was made from the record holds an unavailable value. d may be nil.
func (d *Decoded) CheckAvailable(text []byte) error {
	if d.HasUnavailable() && bytes.Contains(text, []byte(UnavailableValue)) {
		return d.UnavailableError(errors.New("the placeholder would be sent in its place"))
	}
	return nil
}

// UnavailableError says why a record that needs an unavailable value is invalid. consequence says what would go wrong.
func (d *Decoded) UnavailableError(consequence error) error {
	remedy := "give the table REPLICA IDENTITY FULL, or leave the column out, as a PATCH does"
	if d.IsNewRow {
		remedy = "a new row needs all its columns, also after a change of its key, so give the table REPLICA IDENTITY FULL"
	}
	return fmt.Errorf("the change event has %s for %s, and %w; %s", UnavailableValue, strings.Join(d.Unavailable, ", "), consequence, remedy)
}
