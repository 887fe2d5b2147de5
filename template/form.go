package template

import (
	"bytes"
	"strconv"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// maxFormBytes limits a form. It repeats a name for each value under it, so it can be far larger than its JSON.
const maxFormBytes = 16 << 20

// asForm replaces a body of JSON with the same data as a URL-encoded form.
func asForm(r *renderState, body []byte) []byte {
	if !jsontext.IsObject(body) {
		r.invalid("a form is made from a JSON object, and the record gives another kind of value")
		return body
	}
	r.scratch, r.value = append(r.scratch[:0], body...), r.value[:0]
	r.index.Reset(r.scratch)
	return appendFormFields(r, body[:0], r.index.Root(), 0)
}

// appendFormFields appends the items of an object or an array in r.index, whose own name is in r.value.
func appendFormFields(r *renderState, dst []byte, parent jsontext.Node, depth int) []byte {
	parentLength, isArray, index := len(r.value), jsontext.IsArray(r.index.Value(parent)), int64(0)
	for item := range r.index.Items(parent) {
		r.value = r.value[:parentLength]
		if depth > 0 {
			r.value = append(r.value, "%5B"...)
		}
		if isArray {
			r.value = strconv.AppendInt(r.value, index, 10)
			index++
		} else {
			name := r.index.Name(item)
			// A receiver decodes a name before it looks for brackets, so escaping would not keep these as text.
			if depth > 0 && (len(name) == 0 || bytes.ContainsAny(name, "[]")) {
				r.invalid("the name of a nested member is empty or has a bracket, which a form cannot express")
			}
			r.value = appendFormEncoded(r.value, name)
		}
		if depth > 0 {
			r.value = append(r.value, "%5D"...)
		}
		switch value := r.index.Value(item); {
		case jsontext.IsObject(value), jsontext.IsArray(value):
			dst = appendFormFields(r, dst, item, depth+1)
		case jsontext.IsNull(value):
			// It is left out, because many APIs read an empty value as an order to clear the field.
		default:
			if len(dst) > 0 {
				dst = append(dst, '&')
			}
			dst = appendFormEncoded(append(append(dst, r.value...), '='), jsontext.Text(value))
		}
		if len(dst) > maxFormBytes {
			r.invalid("the form is larger than %d MiB", maxFormBytes>>20)
		}
		if r.err != nil {
			break
		}
	}
	return dst
}
