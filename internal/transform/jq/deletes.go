package jq

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/record"
)

// renderDelete runs the program on a delete's row, so that the delete gets the same id as the row's other records have.
// A program may fail for a row that lacks most columns, or leave out one that it has sent before. The delete is then rendered without it.
func (t *Transform) renderDelete(r *record.Rendered, render func(*record.Rendered) error) error {
	original := r.Record
	if !t.options.RunsOnDeletes || r.Decoded == nil || r.Decoded.Deleted == nil {
		return render(r)
	}
	others := t.outputsWithOtherValues(original)
	number := 0
	r.Record = *withRow(original, r.Decoded.Deleted)
	err := t.Render(r, func(part *record.Rendered) error {
		decoded := *original.Decoded
		decoded.DeletedOutput = part.Value
		for _, outputs := range others {
			if number < len(outputs) {
				decoded.DeletedOutput = appendCommon(nil, decoded.DeletedOutput, bytes.TrimSpace(outputs[number]))
			}
		}
		number++
		part.Value, part.Decoded = nil, &decoded
		return render(part)
	})
	r.Record = original
	if number == 0 {
		return render(r)
	}
	return err
}

// withRow returns a copy of a delete that has a row as its message.
func withRow(r record.Record, row []byte) *record.Record {
	r.Value, r.Decoded = row, &pipeline.Decoded{Key: r.Decoded.Key, Value: row, Envelope: r.Decoded.Envelope}
	return &r
}

// outputsWithOtherValues runs the program on the deleted row with other values for the columns that the database may not have
// given, and returns the outputs of each run. A part of an output that differs in such a run depends on a value that nobody knows.
func (t *Transform) outputsWithOtherValues(r record.Record) (runs [][][]byte) {
	d := r.Decoded
	if !d.MayHaveFillers && !d.DeletedHasOnlyID {
		return nil
	}
	row, key := d.Deleted, d.Key
	if d.DeletedHasOnlyID {
		row, key = withNulls(row, t.words), row
	}
	// try replaces the unknown columns for which replace gives a value. It reports false if the run shows nothing, because it has failed.
	try := func(replace func(name string, value []byte) string) bool {
		var other []byte
		for columns := jsontext.ItemsOf(row); columns.Next(); {
			name, value := string(jsontext.Text(columns.Name)), string(columns.Value)
			if jsontext.Member(key, name) == nil {
				value = cmp.Or(replace(name, columns.Value), value)
			}
			other = append(append(append(append(other, ','), columns.Name...), ':'), value...)
		}
		other = jsontext.Enclose(other, 0, '{', '}')
		if bytes.Equal(other, row) {
			return true
		}
		_, lines := t.Explain(withRow(r, other))
		runs = append(runs, slices.Collect(bytes.Lines(lines)))
		return len(lines) > 0
	}
	try(func(_ string, value []byte) string { return otherFiller(value) })
	replacingNulls := func(names []string, standIn string) func(string, []byte) string {
		return func(name string, value []byte) string {
			if jsontext.IsNull(value) && (names == nil || slices.Contains(names, name)) {
				return standIn
			}
			return ""
		}
	}
	if try(replacingNulls(nil, `"1"`)) {
		return runs
	}
	// The type of a null is not known. One column for which a text is wrong must not hide the others.
	standIns := []string{`"1"`, "1", string(bytes.ReplaceAll(withNulls([]byte("{}"), t.words), []byte(":null"), []byte(`:"1"`)))}
	for _, word := range t.words {
		for _, standIn := range standIns {
			if try(replacingNulls([]string{word}, standIn)) {
				break
			}
		}
	}
	return runs
}

var wordPattern = regexp.MustCompile(`[\pL_][\pL\d_]*`)

// wordsOf returns each word of a program once. The columns that the program names are among them.
func wordsOf(program string) []string {
	return slices.Compact(slices.Sorted(slices.Values(wordPattern.FindAllString(program, -1))))
}

// withNulls returns an object with a null for each of the names that it lacks.
func withNulls(object []byte, names []string) (longer []byte) {
	if jsontext.Count(object) > 0 {
		longer = append([]byte(","), object[1:len(object)-1]...)
	}
	for _, name := range names {
		if jsontext.Member(object, name) == nil {
			longer = append(jsontext.AppendString(append(longer, ','), []byte(name)), ":null"...)
		}
	}
	return jsontext.Enclose(longer, 0, '{', '}')
}

// otherFiller returns a value of the same type as a filler, and nothing for any other value. A date must stay one, because a program may parse it.
func otherFiller(filler []byte) string {
	if !pipeline.IsFiller(string(filler)) {
		return ""
	}
	if rest, isDate := bytes.CutPrefix(filler, []byte(`"1970-01-01`)); isDate {
		return `"1981-02-02` + string(rest)
	}
	switch {
	case jsontext.IsString(filler):
		return `"1"`
	case string(filler) == "false":
		return "true"
	}
	return "1"
}

// appendCommon appends a value with null in place of each part in which another value differs.
func appendCommon(dst, value, other []byte) []byte {
	switch {
	case bytes.Equal(value, other):
		return append(dst, value...)
	case !jsontext.IsObject(value):
		return append(dst, "null"...)
	}
	others, start := map[string][]byte{}, len(dst)
	for members := jsontext.ItemsOf(other); members.Next(); {
		others[string(members.Name)] = members.Value
	}
	for members := jsontext.ItemsOf(value); members.Next(); {
		dst = appendCommon(append(append(append(dst, ','), members.Name...), ':'), members.Value, others[string(members.Name)])
	}
	return jsontext.Enclose(dst, start, '{', '}')
}
