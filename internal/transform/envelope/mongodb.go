package envelope

import (
	"bytes"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/codec/mongojson"
	"github.com/firehose/firehose/internal/pipeline"
)

// openMongoKey makes the key {"id":"EXTENDED JSON"} plain. A transform that routes topics may have added another member.
// Another database's key can look the same, so the event must tell. A tombstone has none, and follows the last event of its topic.
func (o *Opener) openMongoKey(b *Buffers, d *pipeline.Decoded, topic string) error {
	const opening = `{"id":`
	if !bytes.HasPrefix(d.Key, []byte(opening+`"`)) {
		return nil
	}
	idEnd := jsontext.StringEnd(d.Key, len(opening))
	id, rest := jsontext.Text(d.Key[len(opening):idEnd]), d.Key[idEnd:]
	isMongoDB, isKnown := b.isMongoDB, true
	switch last, hasLast := o.isMongoTopic.Load(topic); {
	case d.FollowsDelete:
		isMongoDB, isKnown = last == true, hasLast
	case last != isMongoDB:
		o.isMongoTopic.Store(topic, isMongoDB)
	}
	if mongojson.IsWrapper(id) {
		isMongoDB, isKnown = true, true
	}
	if isKnown && !isMongoDB {
		return nil
	}
	plain, err := mongojson.AppendPlain(append(b.mongoKey[:0], opening...), id)
	switch {
	case err != nil:
		return nil
	case !isKnown && (jsontext.IsString(id) || jsontext.IsObject(id)):
		// With either reading of its key, the tombstone could delete another record than its event has.
		return pipeline.ErrFollowsDelete
	case !isKnown:
		// A number has the same text in both readings. But it may not be the column id, which a document can have too.
		d.KeyHasNoColumns = len(rest) == len("}")
		return nil
	}
	b.mongoKey = append(plain, rest...)
	d.Key, d.KeyHasNoColumns = b.mongoKey, true
	// Without pre-images, this is all that is known of a deleted document.
	if d.Deletes && d.Deleted == nil {
		b.document = append(append(append(b.document[:0], `{"_id":`...), plain[len(opening):]...), '}')
		d.Deleted, d.DeletedHasOnlyID = b.document, true
	}
	return nil
}
