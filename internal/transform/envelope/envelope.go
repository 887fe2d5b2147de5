// Package envelope takes the message out of Kafka Connect's JSON wrapper and out of Debezium's change events.
package envelope

import (
	"errors"
	"fmt"
	"sync"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/codec/shape"
	"github.com/firehose/firehose/record"
)

// Kind is a value of INPUT_ENVELOPE, other than none.
type Kind string

// The kinds of envelope.
const (
	Connect  Kind = "connect"
	Debezium Kind = "debezium"
)

// maxCachedBytes limits the total size of the wrappers' schemas whose shapes are cached.
const maxCachedBytes = 4 << 20

// Opener opens envelopes of one kind. It is safe for concurrent use.
type Opener struct {
	kind Kind

	mu sync.RWMutex
	// shapes holds nil for a schema that has nothing to make readable.
	shapes      map[string]*shape.Shape
	cachedBytes int
}

// New returns an opener.
func New(kind Kind) *Opener { return &Opener{kind: kind, shapes: map[string]*shape.Shape{}} }

// Buffers is the memory that results point into. Reuse it for the next record.
type Buffers struct{ key, value, document []byte }

// Key returns a key without Connect's wrapper, if it has one. The key must be valid, compact JSON.
func (o *Opener) Key(b *Buffers, key []byte) []byte {
	if schema, payload := splitWrapper(key); schema != nil && payload != nil {
		return o.readable(&b.key, schema, payload)
	}
	return key
}

// Open returns the message in a value, which must be valid, compact JSON. The message is nil if the value
// stands for a tombstone. whole is what $._envelope_ reads. hasSchema reports whether the value was read
// with a schema, in which case Connect writes no wrapper. The error is a *record.Failure, or wraps
// record.ErrSkipped for an event that is not about a row.
func (o *Opener) Open(b *Buffers, value []byte, hasSchema bool) (message, whole []byte, err error) {
	message = value
	switch schema, payload := splitWrapper(value); {
	case payload != nil && (schema != nil || !hasSchema):
		message = o.readable(&b.value, schema, payload)
	case o.kind == Connect && !hasSchema && !jsontext.IsNull(value):
		return nil, nil, record.Undecodable(errors.New(`the value is not Kafka Connect's wrapper, {"schema":...,"payload":...}; ` +
			"if its converter has schemas.enable=false, set INPUT_ENVELOPE=none and INPUT_SCHEMA_DATA_TYPE=json"))
	}
	switch {
	case jsontext.IsNull(message):
		return nil, nil, nil
	case o.kind == Connect:
		return message, value, nil
	}
	row, err := rowOf(b, message)
	return row, message, err
}

// splitWrapper returns no payload unless the value is an object with no members but these two.
func splitWrapper(value []byte) (schema, payload []byte) {
	for members := jsontext.ItemsOf(value); members.Next(); {
		switch string(members.Name) {
		case `"schema"`:
			schema = members.Value
		case `"payload"`:
			payload = members.Value
		default:
			return nil, nil
		}
	}
	return schema, payload
}

func (o *Opener) readable(buffer *[]byte, schema, payload []byte) []byte {
	s := o.shapeOf(schema)
	if s == nil {
		return payload
	}
	*buffer = s.AppendReadable((*buffer)[:0], payload)
	return *buffer
}

func (o *Opener) shapeOf(schema []byte) *shape.Shape {
	o.mu.RLock()
	s, isCached := o.shapes[string(schema)]
	o.mu.RUnlock()
	if isCached {
		return s
	}
	s = shape.OfConnect(schema)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cachedBytes += len(schema); o.cachedBytes > maxCachedBytes {
		clear(o.shapes)
		o.cachedBytes = len(schema)
	}
	o.shapes[string(schema)] = s
	return s
}

// MessageShape returns the shape of the messages in values that a schema describes, or nil if it is not known.
func (o *Opener) MessageShape(value *shape.Shape) *shape.Shape {
	if value.Member("schema") != nil && value.Member("payload") != nil {
		return nil
	}
	if o.kind == Connect {
		return value
	}
	if row := value.Member("after"); row != nil && row.Fields != nil {
		return row
	}
	return nil
}

func skipped(event string) error { return fmt.Errorf("%w, as Debezium's %s", record.ErrSkipped, event) }

var (
	errHeartbeat    = skipped("heartbeat")
	errTruncate     = skipped("truncate event")
	errMessage      = skipped("logical decoding message")
	errTransaction  = skipped("transaction boundary")
	errSchemaChange = skipped("schema change event")
)

// rowOf returns the row that a change event leaves, or nil for a delete.
func rowOf(b *Buffers, event []byte) (row []byte, err error) {
	var op []byte
	for members := jsontext.ItemsOf(event); members.Next(); {
		switch string(members.Name) {
		case `"op"`:
			op = jsontext.Text(members.Value)
		case `"after"`:
			row = members.Value
		}
	}
	switch string(op) {
	case "r", "c", "u":
	case "d":
		return nil, nil
	case "t":
		return nil, errTruncate
	case "m":
		return nil, errMessage
	case "":
		return nil, classifyWithoutOp(event)
	default:
		return nil, record.Invalid(errors.New("the change event's op is not r, c, u, d, t or m"))
	}
	// The connector for MongoDB gives the document as a string of JSON.
	if jsontext.IsString(row) {
		b.document, _ = jsontext.AppendCompact(b.document[:0], jsontext.Text(row)) // it is empty after an error
		row = b.document
	}
	if !jsontext.IsObject(row) {
		return nil, record.Invalid(errors.New("the change event has no row in its member after"))
	}
	return row, nil
}

// classifyWithoutOp skips only what it recognises. Otherwise a wrong setting would skip a whole topic.
func classifyWithoutOp(event []byte) error {
	has := func(name string) bool { return jsontext.Member(event, name) != nil }
	switch {
	case has("ts_ms") && jsontext.Count(event) == 1:
		return errHeartbeat
	case has("status") && has("event_count") && has("data_collections"):
		return errTransaction
	case has("source") && has("ddl"):
		return errSchemaChange
	}
	return record.Undecodable(errors.New("the value is not one of Debezium's change events, because it has no op; " +
		"if the connector already extracts the row, set INPUT_ENVELOPE to connect or none"))
}
