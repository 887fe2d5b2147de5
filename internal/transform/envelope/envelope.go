// Package envelope takes the message out of Kafka Connect's JSON wrapper and out of Debezium's change events.
package envelope

import (
	"fmt"
	"sync"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/codec/shape"
	"github.com/firehose/firehose/internal/option"
	"github.com/firehose/firehose/internal/pipeline"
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
	kind  Kind
	names option.Names
	// Warn is told, perhaps many times, what the operator should check. It may be nil.
	Warn func(...string)

	lookups lookups
	// isMongoTopic holds a bool for each topic whose keys look like MongoDB's.
	isMongoTopic sync.Map

	mu sync.RWMutex
	// shapes holds nil for a schema that has nothing to make readable.
	shapes      map[string]*shape.Shape
	cachedBytes int
}

// New returns an opener.
func New(kind Kind, names option.Names) *Opener {
	return &Opener{kind: kind, names: names, shapes: map[string]*shape.Shape{}, lookups: lookups{awaited: map[partitionID]*awaitedDelete{}}}
}

// Buffers is the memory that results point into. Reuse it for the next record.
type Buffers struct {
	key, mongoKey, value, document, row []byte
	// isMongoDB reports whether the last value was an event of the connector for MongoDB.
	isMongoDB bool
}

// OpenKey takes the Key of d, which must be valid, compact JSON, out of its wrapper if it has one. It must follow
// Open. Its error wraps record.ErrSkipped.
func (o *Opener) OpenKey(b *Buffers, d *pipeline.Decoded, topic string) error {
	if schema, payload := splitWrapper(d.Key); schema != nil && payload != nil {
		d.Key = o.readable(&b.key, schema, payload)
	}
	if o.kind != Debezium {
		return nil
	}
	return o.openMongoKey(b, d, topic)
}

// HasChangeEvents reports whether the values are Debezium's change events. o may be nil.
func (o *Opener) HasChangeEvents() bool { return o != nil && o.kind == Debezium }

// Open replaces the Value of d, which must be valid, compact JSON or nil, with the message in it. The message
// is nil if the value stands for a tombstone. Open also fills in what the envelope says about the message.
// r gives the record's place and key. hasSchema reports whether the value was read with a schema, in which case Connect
// writes no wrapper. The error is a *record.Failure, or wraps record.ErrSkipped for an event that is not about a row.
func (o *Opener) Open(b *Buffers, d *pipeline.Decoded, r *record.Record, hasSchema bool) error {
	value, message := d.Value, d.Value
	b.isMongoDB = false
	switch schema, payload := splitWrapper(value); {
	case payload != nil && (schema != nil || !hasSchema):
		message = o.readable(&b.value, schema, payload)
	case o.kind == Connect && !hasSchema && value != nil && !jsontext.IsNull(value):
		return record.Undecodable(fmt.Errorf(`the value is not Kafka Connect's wrapper, {"schema":...,"payload":...}; `+
			"if its converter has schemas.enable=false, set %s=none and %s=json", o.names.Of("envelope.Kind"), o.names.Of("template.Input.JSON")))
	}
	switch {
	case message == nil || jsontext.IsNull(message):
		d.Value, d.FollowsDelete = nil, o.kind == Debezium
		if d.FollowsDelete {
			o.lookups.note(r, mongoEvent{isDelete: true})
		}
	case o.kind == Connect:
		d.Value, d.Envelope = message, value
		markUnavailable(b, d) // the connector may have extracted the row from a change event
	default:
		return o.openChange(b, d, r, message)
	}
	return nil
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
	o.cachedBytes += len(schema)
	if o.cachedBytes > maxCachedBytes {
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
