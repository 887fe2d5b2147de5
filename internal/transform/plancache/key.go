package plancache

import (
	"bytes"
	"fmt"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/record"
)

// longKeyBytes is the size of a key from Kafka's LongSerializer. Such a key can look as if it had Confluent's prefix.
const longKeyBytes = 8

// isQuoted reports whether a key may be a string from Kafka Connect's JSON converter.
func (d *decoding) isQuoted(key []byte) bool { return d.unquotesKeys && jsontext.IsString(key) }

func (d *decoding) decodeKey(w *workspace, key []byte) (err error) {
	switch {
	case len(key) == 0:
		// PostgreSQL publishes the deletes of a table without a key only if it logs whole rows.
		w.decoded.MayHaveFillers = false
		return nil
	case d.primitiveKey != "":
		w.key, err = d.primitiveKey.AppendJSON(w.key[:0], key)
		if err != nil {
			return record.Undecodable(fmt.Errorf("key: %w, although %s is %s", err, d.names.Of("template.Input.Key"), d.primitiveKey))
		}
	case d.key != nil:
		w.key, err = d.key(w.key[:0], key)
		if err != nil && len(key) != longKeyBytes {
			return record.Undecodable(fmt.Errorf("key: %w", err))
		}
	case d.isQuoted(key), d.envelope != nil && jsontext.IsObject(bytes.TrimSpace(key)):
		w.key, _ = jsontext.AppendCompact(w.key[:0], key) // a key that is not JSON is text
	default:
		return nil
	}
	if len(w.key) == 0 {
		return nil
	}
	w.decoded.Key = w.key
	if d.envelope == nil {
		return nil
	}
	return d.envelope.OpenKey(&w.envelope, &w.decoded, w.original.Topic)
}
