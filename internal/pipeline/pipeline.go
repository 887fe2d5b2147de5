// Package pipeline holds what the worker's parts tell each other about a record. The public types of
// package record embed it, so that it travels with a record and costs no allocation.
//
// Package record imports this one, so its types appear here as type parameters.
package pipeline

import (
	"errors"
	"fmt"
	"time"

	"github.com/firehose/firehose/internal/pipeline/rendering"
)

// A renderer returns one of these errors for a record that should not be sent.
// They are not failures: the record is settled, and its offset can be committed.
var (
	// ErrFiltered means that a filter rejected the record.
	ErrFiltered = errors.New("filtered")
	// ErrSkipped is record.ErrSkipped.
	ErrSkipped = errors.New("skipped")
	// ErrFollowsDelete skips a record with [Decoded.FollowsDelete] that cannot be handled without its change event.
	ErrFollowsDelete = fmt.Errorf("%w, as the tombstone that repeats Debezium's delete event", ErrSkipped)
)

// Reading is the part of a record.Record that is set only while the record is being rendered.
type Reading[Record any] struct {
	// Before is the record as it was before a transform or an envelope replaced its value. Otherwise it is nil.
	Before *Record
	// Decoded is set if the record is Avro or JSON Schema, or has an envelope.
	Decoded *Decoded
	// Rendering is what the filter, the transform and the templates share. It may be nil.
	Rendering *rendering.State
}

// Sending is the part of a record.Rendered that only the worker's own parts use.
type Sending[Rendered any] struct {
	// Label holds any other data that the sink needs for this record, such as
	// the key of a Kafka message. It may differ within a batch.
	Label []byte
	// Event is the record's event type, if HasEvent is set. A destination may subscribe to some types only.
	Event    []byte
	HasEvent bool
	// Tenant is what the renderer gave as the Destination, once the engine has put an entry's name there. Otherwise it is nil.
	Tenant []byte
	// PreambleBytes is the size of the text, such as a CSV header, that comes
	// once before the records in a batch with this record's target.
	PreambleBytes int
	// Received is when the worker got the record from its source.
	Received time.Time
	// If Reply is not nil, the sink stores the endpoint's response in it, and
	// treats every status as a success.
	Reply *Reply
	// Next is the record's next output. A renderer sets it, and a sink ignores it.
	Next *Rendered
	// FreeNext, if set, lets the renderer reuse the memory of all further outputs. It may be called once.
	FreeNext func()
	// Output says which of the record's outputs this is, if a transform gave it several.
	Output Output
	// Program is a hash of the transform that has made the outputs. Under another one, their numbers may mean other outputs.
	Program uint32
	// WasParked is true if the record is read again, perhaps long after it first was. A filter must not reject it for that delay.
	WasParked bool
}

// Output is one of the parts that a transform has made of a record. The zero Output
// stands for the whole record.
type Output struct {
	// Number counts from 1 to Count.
	Number, Count int32
	// Hash is a hash of the output, or zero if that is not known. Dead letters store it, because it
	// identifies the output after the transform has changed its number.
	Hash uint32
}

// Reply is an endpoint's response. The worker passes it back to the HTTP client
// that sent the record.
type Reply struct {
	Status  int
	Headers map[string][]string
	Body    []byte
}

// Address is where a rendered record is sent, and how.
type Address struct {
	Method string
	// URL is empty if it is the same for every record.
	URL string
	// Document has the index and the id of a bulk action, as a text that is the same for every action on that document.
	Document string
	// IsTombstone reports whether the request is a tombstone's DELETE, or its bulk action.
	IsTombstone bool
}

// ErrNotAllowed marks a request that the settings have kept from being sent. Its records wait until they change.
var ErrNotAllowed = errors.New("the request is not allowed")
