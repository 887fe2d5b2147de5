package format

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// fieldType is a type that SOURCE_HTTP_FIELDS can name.
type fieldType struct {
	name, description string
	// accepts reports whether a compact JSON value, which is not null, has this type.
	accepts func(value []byte) bool
	// fromText appends a CSV cell as JSON. The result is then checked with accepts.
	fromText func(dst, cell []byte) ([]byte, bool)
}

var fieldTypes = []fieldType{
	{"string", "a string", jsontext.IsString, stringCell},
	{"bool", "true or false", isBool, boolCell},
	{"int32", "a whole number of 32 bits, in plain digits", isInteger(32), integerCell},
	{"int64", "a whole number of 64 bits, in plain digits", isInteger(64), integerCell},
	{"float", "a number in the range of 32 bits, written as 1234.5", isFloat(32), numberCell},
	{"double", "a number, written as 1234.5", isFloat(64), numberCell},
	{"bytes", "a string of base64", isBase64, stringCell},
	{"timestamp", "a time with its zone, written as 2024-03-05T14:07:09Z", isTimestamp, timestampCell},
	{"json", "JSON", func([]byte) bool { return true }, jsonCell},
}

func fieldTypeNamed(name string) *fieldType {
	for i := range fieldTypes {
		if strings.EqualFold(fieldTypes[i].name, strings.TrimSpace(name)) {
			return &fieldTypes[i]
		}
	}
	return nil
}

func fieldTypeNames() string {
	var names []string
	for _, kind := range fieldTypes {
		names = append(names, kind.name)
	}
	return strings.Join(names, ", ")
}

func isBool(value []byte) bool { return value[0] == 't' || value[0] == 'f' }

func isInteger(bits int) func([]byte) bool {
	return func(value []byte) bool {
		_, err := strconv.ParseInt(string(value), 10, bits)
		return err == nil
	}
}

func isFloat(bits int) func([]byte) bool {
	return func(value []byte) bool {
		_, err := strconv.ParseFloat(string(value), bits)
		return err == nil
	}
}

func isBase64(value []byte) bool {
	_, err := decodeBase64(jsontext.Text(value))
	return err == nil && jsontext.IsString(value)
}

func isTimestamp(value []byte) bool {
	_, ok := jsontext.ParseTime(jsontext.Text(value))
	return ok
}

func stringCell(dst, cell []byte) ([]byte, bool) { return jsontext.AppendString(dst, cell), true }

func boolCell(dst, cell []byte) ([]byte, bool) {
	truth, err := strconv.ParseBool(strings.ToLower(string(cell)))
	return strconv.AppendBool(dst, truth), err == nil
}

// integerCell also accepts 12.0, which is how data frame libraries write integers. It refuses 12.000,
// which could mean twelve thousand.
func integerCell(dst, cell []byte) ([]byte, bool) {
	n, err := strconv.ParseInt(strings.TrimSuffix(string(cell), ".0"), 10, 64)
	return strconv.AppendInt(dst, n, 10), err == nil
}

// numberCell leaves a number unchanged if it is valid JSON already.
func numberCell(dst, cell []byte) ([]byte, bool) {
	f, err := strconv.ParseFloat(string(cell), 64)
	// ParseFloat also accepts NaN, Inf and hexadecimal, which JSON does not.
	if err != nil || len(bytes.Trim(cell, "0123456789+-.eE")) > 0 {
		return dst, false
	}
	if json.Valid(cell) {
		return append(dst, cell...), true
	}
	return strconv.AppendFloat(dst, f, 'g', -1, 64), true
}

func timestampCell(dst, cell []byte) ([]byte, bool) {
	moment, ok := jsontext.ParseTime(cell)
	return appendTime(dst, moment, time.RFC3339Nano), ok
}

func appendTime(dst []byte, moment time.Time, layout string) []byte {
	return append(moment.AppendFormat(append(dst, '"'), layout), '"')
}

func jsonCell(dst, cell []byte) ([]byte, bool) {
	dst, err := jsontext.AppendCompact(dst, cell)
	return dst, err == nil
}
