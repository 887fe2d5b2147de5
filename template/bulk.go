package template

import (
	"github.com/firehose/firehose/internal/codec/jsontext"
)

// maxBulkIDBytes is the limit of Elasticsearch and OpenSearch. They refuse a whole request for one longer id.
const maxBulkIDBytes = 512

// A bulkAction holds the templates of the line that tells a bulk API what to do with a record. Either template may be nil.
type bulkAction struct {
	index, id text
	// opening is the start of the line before a document.
	opening string
}

// IsBulk reports whether the plan was compiled with Spec.Bulk.
func (p *Plan) IsBulk() bool { return p.target.bulk != nil }

func (c *compiler) bulkAction() *bulkAction {
	if !c.spec.Bulk {
		return nil
	}
	compile := func(name, template string) text {
		if template == "" {
			return nil
		}
		return c.pathOrText(template, usage{setting: c.setting(name)})
	}
	a := &bulkAction{index: compile("BULK_INDEX", c.spec.BulkIndex), id: compile("BULK_ID", c.spec.BulkID), opening: `{"index":`}
	if c.spec.BulkCreates {
		a.opening = `{"create":`
	}
	if a.id != nil && !a.id.varies() && !c.tombstone {
		c.problem(c.setting("BULK_ID"), "has no field, so each record would replace the one before; write it as {$.name} or {$._key_}")
	}
	return a
}

// appendLine appends the action's line, which goes before a document. A delete has no document.
func (a *bulkAction) appendLine(r *renderState, line, document []byte, isDelete bool) []byte {
	if isDelete {
		line = append(line, `{"delete":`...)
	} else if line = append(line, a.opening...); !jsontext.IsObject(document) {
		r.invalid("a document of a bulk request must be a JSON object")
	}
	start := len(line)
	line, _ = appendBulkMember(r, line, "_index", a.index)
	line, idLength := appendBulkMember(r, line, "_id", a.id)
	if idLength > maxBulkIDBytes {
		r.invalid("the record's _id is longer than %d bytes", maxBulkIDBytes)
	}
	if line = append(jsontext.Enclose(line, start, '{', '}'), '}'); !isDelete {
		line = append(line, '\n')
	}
	return line
}

// appendBulkMember appends a comma and a member, and returns the length of its value before escaping. A field
// must not be missing, because all the records that lack it would share one document or index.
func appendBulkMember(r *renderState, dst []byte, name string, t text) (_ []byte, length int) {
	if t == nil {
		return dst, 0
	}
	dst = append(append(append(dst, `,"`...), name...), `":"`...)
	for i := range t {
		value, found := t[i].text(r)
		if !found {
			r.invalid("the record has no value for field %s of its %s", t[i].field.name, name)
		}
		dst, length = jsontext.AppendInside(dst, value), length+len(value)
	}
	if length == 0 {
		r.invalid("the record's %s is empty", name)
	}
	return append(dst, '"'), length
}
