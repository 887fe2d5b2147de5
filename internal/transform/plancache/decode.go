package plancache

import (
	"fmt"
	"sync"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/codec/primitivekey"
	"github.com/firehose/firehose/internal/codec/shape"
	"github.com/firehose/firehose/internal/codec/wire"
	"github.com/firehose/firehose/internal/option"
	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/internal/transform/envelope"
	"github.com/firehose/firehose/parser"
	"github.com/firehose/firehose/record"
)

// A converter appends a key or a value as compact JSON.
type converter func(dst, data []byte) ([]byte, error)

// A decoding says how the records of a plan are decoded before its stage sees them. Each field may be nil.
type decoding struct {
	value, key converter
	envelope   *envelope.Opener
	// These follow from the Options of similar names.
	primitiveKey             primitivekey.Type
	unquotesKeys, readsMarks bool
	names                    option.Names
}

// decodingFor returns how to decode records that have these schemas, and the classes of their stage.
func (c *Cache) decodingFor(written Classes) (d decoding, in Classes) {
	o := &c.options
	in, d = written, decoding{envelope: o.Envelope, primitiveKey: o.PrimitiveKey, unquotesKeys: o.UnquotesKeys, names: o.Names}
	convert := func(decoder *parser.Decoder, message *parser.Message) (converter, *shape.Shape) {
		switch {
		case decoder != nil && c.takesJSON:
			return jsontext.AppendCompact, decoder.Shape()
		case decoder != nil:
			return decoder.AppendJSON, decoder.Shape()
		case message != nil && d.envelope != nil:
			return fromConnectProtobuf(message)
		}
		return nil, nil
	}
	d.key, in.KeyShape = convert(written.KeyDecoder, written.Key)
	// With JSON values, a class from the settings is only for a sink that encodes them.
	if !written.Tombstone && (o.Confluent != nil || !o.AllowsPlainJSON || written.ValueDecoder != nil) {
		d.value, in.Shape = convert(written.ValueDecoder, written.Value)
	}
	// A tombstone's plan reads fields only from the key. If that is not protobuf, it can only be JSON.
	in.IsDecoded, in.KeyIsDecoded = d.value != nil || written.Tombstone && written.Value == nil, d.key != nil
	if d.envelope != nil {
		in.Key, in.Parameter, in.Filter = nil, nil, nil
		in.IsDecoded, in.KeyIsDecoded, in.HasEnvelope, in.Shape = true, true, true, d.envelope.MessageShape(in.Shape)
	}
	if d.primitiveKey != "" {
		in.KeyIsDecoded, in.KeyShape = true, &shape.Shape{Type: string(d.primitiveKey)}
	}
	isJSON := in.IsDecoded || o.AllowsPlainJSON && (o.Confluent == nil || written.Value == nil)
	d.readsMarks = o.ReadsDeletedMarks && isJSON && !written.Tombstone && !d.envelope.HasChangeEvents() && envelope.MayHaveMark(in.Shape)
	in.HasDeletedRows = d.readsMarks || d.envelope.HasChangeEvents()
	return d, in
}

// fromConnectProtobuf gives a row the same JSON as it has in Connect's other formats.
func fromConnectProtobuf(message *parser.Message) (converter, *shape.Shape) {
	described := shape.OfMessage(message.Descriptor(), true)
	return func(dst, data []byte) ([]byte, error) {
		doc := docs.Get().(*wire.Doc)
		defer docs.Put(doc)
		defer doc.Release()
		if err := doc.Read(message.Plan(), data); err != nil {
			return dst, err
		}
		plain, err := doc.Root().AppendJSON(dst, wire.Style{ProtoNames: true, Defaults: true, Integers: wire.QuoteNone})
		if err != nil {
			return dst, err
		}
		// The readable form is written after the plain one, and then moved over it.
		both := described.AppendReadable(plain, plain[len(dst):])
		return append(both[:len(dst)], both[len(plain):]...), nil
	}, described
}

// A workspace is the memory for decoding one record.
type workspace struct {
	key, value []byte
	envelope   envelope.Buffers
	decoded    pipeline.Decoded
	original   record.Record
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// run calls stage with the decoded record. Afterwards the record, and each of its outputs, has the
// original bytes again, which are what a dead letter keeps.
func (d *decoding) run(r *record.Rendered, stage Stage) error {
	decodesKey := d.key != nil || d.primitiveKey != "" || d.isQuoted(r.Key)
	if d.value == nil && d.envelope == nil && !decodesKey && (!d.readsMarks || !envelope.MentionsMark(r.Value)) {
		return stage(r)
	}
	w := workspaces.Get().(*workspace)
	w.original = r.Record
	defer func() {
		for output := r; output != nil; output = output.Next {
			output.Record = w.original
		}
		w.original, w.decoded = record.Record{}, pipeline.Decoded{}
		workspaces.Put(w)
	}()
	r.Decoded = &w.decoded
	if err := d.decodeValue(w, &r.Record); err != nil {
		return err
	}
	if d.readsMarks && r.Value != nil {
		w.readMark(&r.Record)
	}
	if err := d.decodeKey(w, r.Key); err != nil {
		return err
	}
	return stage(r)
}

func (d *decoding) decodeValue(w *workspace, r *record.Record) (err error) {
	convert := d.value
	if convert == nil && d.envelope != nil {
		convert = jsontext.AppendCompact
	}
	if convert != nil && r.Value != nil {
		w.value, err = convert(w.value[:0], r.Value)
		if err != nil {
			return record.Undecodable(fmt.Errorf("value: %w", err))
		}
		w.decoded.Value = w.value
	}
	if d.envelope == nil {
		return nil
	}
	err = d.envelope.Open(&w.envelope, &w.decoded, r, d.value != nil)
	if r.Value != nil {
		r.Value, r.Before = w.decoded.Value, &w.original
	}
	return err
}

// readMark makes a tombstone of a row that is marked as deleted.
func (w *workspace) readMark(r *record.Record) {
	row := w.decoded.Value
	if row == nil && envelope.MentionsMark(r.Value) {
		w.value, _ = jsontext.AppendCompact(w.value[:0], r.Value) // what is not JSON has no mark
		row = w.value
	}
	if envelope.IsMarkedDeleted(row) {
		w.decoded = pipeline.Decoded{Envelope: w.decoded.Envelope, Deleted: row, Deletes: true, MayHaveFillers: true}
		r.Value, r.Before = nil, &w.original
	}
}
