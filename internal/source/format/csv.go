package format

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

const (
	maxColumns = 10_000
	// maxDelimiters limits a row, because the parser allocates 40 bytes for each cell, even an empty one.
	maxDelimiters = 200_000
)

// csvFormat makes a JSON object of each row.
type csvFormat struct {
	limits
	fields    fields
	delimiter rune
	hasHeader bool
}

func parseDelimiter(setting string) (rune, error) {
	if strings.EqualFold(setting, "tab") || setting == `\t` {
		return '\t', nil
	}
	delimiter, size := utf8.DecodeRuneInString(setting)
	if size != len(setting) || delimiter == '"' || delimiter == utf8.RuneError {
		return 0, fmt.Errorf("%q must be one character other than a quote, or the word tab", setting)
	}
	return delimiter, nil
}

// cellCounter fails once the row being read has too many delimiters.
type cellCounter struct {
	*window
	delimiter []byte
	count     int
}

func (c *cellCounter) Read(p []byte) (int, error) {
	if c.count > maxDelimiters {
		return 0, fmt.Errorf("%w: a row has over %d delimiters", ErrTooLarge, maxDelimiters)
	}
	n, err := c.window.Read(p)
	c.count += bytes.Count(p[:n], c.delimiter)
	return n, err
}

func (c *cellCounter) takeRow(end int64) []byte {
	row := c.take(end)
	c.count -= bytes.Count(row, c.delimiter)
	return row
}

func (f csvFormat) read(in input, emit func(Row) bool) error {
	source := &cellCounter{window: &window{limits: f.limits, source: in}, delimiter: []byte(string(f.delimiter))}
	parser := csv.NewReader(source)
	parser.Comma, parser.FieldsPerRecord, parser.ReuseRecord, parser.TrimLeadingSpace = f.delimiter, -1, true, !unicode.IsSpace(f.delimiter)
	var columns fields
	if !f.hasHeader {
		columns = f.fields
	}
	for {
		cells, err := parser.Read()
		raw := source.takeRow(parser.InputOffset())
		malformed, _ := errors.AsType[*csv.ParseError](err)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case malformed != nil && columns == nil:
			return fmt.Errorf("the header: %w%s", malformed.Err, f.hint(raw))
		case malformed != nil:
			if !emit(Row{Value: bytes.Clone(raw), Err: fmt.Errorf("line %d: %w%s", malformed.StartLine, malformed.Err, f.hint(raw))}) {
				return nil
			}
		case err != nil:
			return err
		case !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }):
		case columns == nil && strings.EqualFold(string(trimSpace(raw)), "sep="+string(f.delimiter)): // Excel can start a file with a line that names the delimiter
		case columns == nil:
			if columns, err = f.header(cells, raw); err != nil {
				return fmt.Errorf("the header %w", err)
			}
		default:
			line, _ := parser.FieldPos(0)
			convert := converter(func([]byte) ([]byte, error) { return f.object(columns, cells, raw) })
			if !emit(convert.row(raw, "line", line)) {
				return nil
			}
		}
	}
}

// hint returns advice for an error message, if the row seems to use another delimiter or line ending.
func (f csvFormat) hint(raw []byte) string {
	raw = trimSpace(raw)
	if endsLinesInCR(raw) {
		return crHint
	}
	own := bytes.Count(raw, []byte(string(f.delimiter)))
	for _, other := range []string{";", ",", "\t", "|"} {
		if bytes.Count(raw, []byte(other)) > own {
			return fmt.Sprintf("; it seems to be separated by %q, but SOURCE_HTTP_CSV_DELIMITER is %q", other, string(f.delimiter))
		}
	}
	return ""
}

func (f csvFormat) header(names []string, raw []byte) (columns fields, err error) {
	hint := f.hint(raw)
	switch {
	case len(names) > maxColumns:
		return nil, fmt.Errorf("is %w: it has over %d columns", ErrTooLarge, maxColumns)
	case !utf8.Valid(raw):
		return nil, fmt.Errorf("is %w", errNotUTF8)
	case hint != "" && (len(names) == 1 || bytes.ContainsRune(trimSpace(raw), '\r')):
		return nil, errors.New("cannot be read" + hint)
	}
	text, seen := fieldTypeNamed("string"), map[string]bool{}
	for _, name := range names {
		column := field{name: strings.TrimSpace(name), kind: text}
		if i := f.fields.indexInAnyCase(column.name); i >= 0 {
			column = f.fields[i]
		}
		if seen[column.name] && column.name != "" {
			return nil, fmt.Errorf("names %q twice", column.name)
		}
		seen[column.name], columns = true, append(columns, column)
	}
	for _, declared := range f.fields {
		if !seen[declared.name] && !declared.nullable {
			return nil, fmt.Errorf("lacks %q, which is not nullable in SOURCE_HTTP_FIELDS%s", declared.name, hint)
		}
	}
	return columns, nil
}

func (f csvFormat) object(columns fields, cells []string, raw []byte) (object []byte, err error) {
	switch {
	case len(cells) != len(columns):
		return nil, fmt.Errorf("has %d cells for %d columns%s", len(cells), len(columns), f.hint(raw))
	case !utf8.Valid(raw):
		return nil, errNotUTF8
	}
	for i, column := range columns {
		// Spreadsheets leave empty columns at the end.
		if column.name == "" && cells[i] == "" {
			continue
		} else if column.name == "" {
			return nil, fmt.Errorf("has a value in column %d, which has no name", i+1)
		}
		object = append(jsontext.AppendString(append(object, ','), []byte(column.name)), ':')
		if object, err = column.appendCell(object, []byte(cells[i])); err != nil {
			return nil, err
		}
	}
	return jsontext.Enclose(object, 0, '{', '}'), nil
}
