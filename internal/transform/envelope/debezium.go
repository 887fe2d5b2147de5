package envelope

import (
	"errors"
	"fmt"
	"slices"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/codec/mongojson"
	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/record"
)

func skipped(event string) error { return fmt.Errorf("%w, as Debezium's %s", record.ErrSkipped, event) }

var (
	errHeartbeat    = skipped("heartbeat")
	errTruncate     = skipped("truncate event")
	errMessage      = skipped("logical decoding message")
	errTransaction  = skipped("transaction boundary")
	errSchemaChange = skipped("schema change event")
)

// wholeRowConnectors give a deleted row with the real value of each column, or do not give it. PostgreSQL's is not one
// of them: by default it knows only the key's columns, and it fills in the others.
var wholeRowConnectors = []string{"mysql", "mariadb", "sqlserver", "db2"}

// openChange fills in d from a change event. Its Value becomes the row that the event leaves, or nil for a delete.
func (o *Opener) openChange(b *Buffers, d *pipeline.Decoded, r *record.Record, event []byte) error {
	var op, before, after, source, description []byte
	for members := jsontext.ItemsOf(event); members.Next(); {
		switch string(members.Name) {
		case `"op"`:
			op = jsontext.Text(members.Value)
		case `"before"`:
			before = members.Value
		case `"after"`:
			after = members.Value
		case `"source"`:
			source = members.Value
		case `"updateDescription"`:
			description = members.Value
		}
	}
	d.Value, d.Envelope = nil, event
	connector := jsontext.Text(jsontext.Member(source, "connector"))
	b.isMongoDB = string(connector) == "mongodb" || jsontext.IsString(after) || jsontext.IsString(before) || description != nil
	switch string(op) {
	case "r", "c", "u":
	case "d":
		d.Deleted, _ = rowIn(b, before) // the key may be enough
		d.Deletes, d.MayHaveFillers = true, !b.isMongoDB && !slices.Contains(wholeRowConnectors, string(connector))
		if b.isMongoDB {
			o.lookups.note(r, mongoEvent{isDelete: true, text: event})
		}
		return nil
	case "t":
		return errTruncate
	case "m":
		return errMessage
	case "":
		return o.classifyWithoutOp(event)
	default:
		return record.Invalid(errors.New("the change event's op is not r, c, u, d, t or m"))
	}
	row, err := rowIn(b, after)
	d.Value, d.IsNewRow = row, string(op) != "u"
	if err != nil {
		return record.Undecodable(fmt.Errorf("the document in the change event's member after: %w", err))
	}
	// An event with a patch is from the oplog mode of Debezium 1, which never has an update's document.
	lacksDocument := row == nil && b.isMongoDB && !d.IsNewRow && !jsontext.IsString(jsontext.Member(event, "patch"))
	lacksLookups := b.isMongoDB && o.lookups.note(r, mongoEvent{lacksDocument: lacksDocument, wasLookedUp: row != nil && jsontext.IsObject(description), text: event})
	switch {
	case lacksDocument && lacksLookups:
		return record.Invalid(errNoLookups)
	case lacksDocument:
		if o.Warn != nil {
			o.Warn(noDocumentWarning)
		}
		return errDeletedSince
	case row == nil:
		return record.Invalid(errors.New("the change event has no row in its member after"))
	}
	markUnavailable(b, d)
	return nil
}

// rowIn returns the row in an event's member before or after, or nil if it has none.
func rowIn(b *Buffers, member []byte) (row []byte, err error) {
	// The connector for MongoDB gives the document as a string of extended JSON. In protobuf, no document is an empty string.
	if jsontext.IsString(member) && string(member) != `""` {
		b.document, err = mongojson.AppendPlain(b.document[:0], jsontext.Text(member))
		member = b.document
	}
	if !jsontext.IsObject(member) {
		return nil, err
	}
	return member, nil
}

// classifyWithoutOp skips only what it recognises. Otherwise a wrong setting would skip a whole topic.
func (o *Opener) classifyWithoutOp(event []byte) error {
	has := func(name string) bool { return jsontext.Member(event, name) != nil }
	switch {
	case has("ts_ms") && jsontext.Count(event) == 1:
		return errHeartbeat
	case has("status") && has("event_count") && has("data_collections"):
		return errTransaction
	case has("source") && has("ddl"):
		return errSchemaChange
	}
	return record.Undecodable(fmt.Errorf("the value is not one of Debezium's change events, because it has no op; "+
		"if the connector already extracts the row, set %s to connect or none", o.names.Of("envelope.Kind")))
}
