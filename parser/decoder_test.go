package parser_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/firehose/firehose/parser"
)

func TestAnAvroFileMayHaveCommentsAsInJava(t *testing.T) {
	path := filepath.Join(t.TempDir(), "order.avsc")
	const text = "/* The \"licence.\r\n */ {\"type\": \"enum\", // it's short\r\n" + `"name": "E", "doc": "\" http://a/*b*/", "symbols": ["A", /* "B", */ "C"]} // end`
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	decoder, err := parser.LoadAvro(path)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := decoder.AppendJSON(nil, []byte{2}); string(got) != `"C"` {
		t.Errorf("got %s, %v", got, err)
	}
	var schema struct{ Doc string }
	if err := json.Unmarshal([]byte(decoder.Texts()[0]), &schema); schema.Doc != `" http://a/*b*/` {
		t.Errorf("the doc is %q, %v", schema.Doc, err)
	}
}
