package format

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

var errNotUTF8 = errors.New("not UTF-8; save the text as UTF-8")

// mayStartBOM reports whether a byte-order mark can start with c.
func mayStartBOM(c byte) bool { return c == 0xEF || c >= 0xFE }

// asText wraps a reader so that it gets its input in UTF-8, without a byte-order mark.
func asText(read reader) reader {
	return func(in input, emit func(Row) bool) error {
		source := in.buffered()
		first, err := source.Peek(1)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// Use the decoder only if there may be a byte-order mark. It waits for three bytes, which
		// would delay a shorter first line.
		if in.Reader = source; mayStartBOM(first[0]) {
			in.Reader = transform.NewReader(source, unicode.BOMOverride(transform.Nop))
		}
		return read(in, emit)
	}
}

// bodyText returns a body in UTF-8, without a byte-order mark.
func bodyText(body []byte) []byte {
	if len(body) > 0 && mayStartBOM(body[0]) {
		if text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body); err == nil {
			return text
		}
	}
	return body
}

func trimSpace(text []byte) []byte { return bytes.Trim(text, " \t\r\n") }

func stringBody(body []byte) (Row, bool) {
	return converter(stringValue).row(bodyText(body), "record", 1), true
}

func stringValue(text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return nil, errNotUTF8
	}
	return text, nil
}

func stringElement(element []byte) ([]byte, error) {
	if !jsontext.IsString(element) {
		return nil, errors.New("not a JSON string, which an element must be with SOURCE_HTTP_FORMAT=string")
	}
	if !utf8.Valid(element) {
		return nil, errNotUTF8
	}
	return jsontext.Text(element), nil
}

const crHint = "; its lines end in CR alone, so save it with LF or CRLF"

func endsLinesInCR(text []byte) bool {
	return bytes.ContainsRune(text, '\r') && !bytes.ContainsRune(text, '\n')
}
