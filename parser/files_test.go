package parser_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/firehose/firehose/internal/testing/testschema"
	"github.com/firehose/firehose/parser"
)

const (
	orderProto = `syntax = "proto3";
package shop;
import "common/v1/price.proto";
import "google/protobuf/timestamp.proto";
option java_package = "com.example.shop";
// An order, in a café.
message Order {
  message Item { string sku = 1; }
  string id = 1;
  common.Price price = 2;
  google.protobuf.Timestamp at = 3;
  map<string, Item> items = 4;
}
`
	priceProto = "syntax = \"proto3\";\npackage common;\nmessage Price { int32 cents = 1; }\n"
	orderJSON  = `{"id":"a","price":{"cents":5},"at":"2024-01-02T03:04:05Z","items":{"k":{"sku":"s"}}}`
)

var shopFiles = testschema.Files{"shop/v1/order.proto": orderProto, "common/v1/price.proto": priceProto}

func loadFrom(t *testing.T, files testschema.Files, paths ...string) (*parser.Schema, error) {
	t.Helper()
	folder := files.Write(t)
	var full []string
	for _, path := range paths {
		full = append(full, filepath.Join(folder, path))
	}
	return parser.LoadFiles(t.Context(), full)
}

func wantReadAs(t *testing.T, message *parser.Message, data []byte, want string) {
	t.Helper()
	if got, err := message.AppendJSON(nil, data); err != nil || string(got) != want {
		t.Errorf("read %s, %v; want %s", got, err, want)
	}
}

func classOf(t *testing.T, schema *parser.Schema, class string) *parser.Message {
	t.Helper()
	message, err := schema.Message(class)
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func wantErrorWith(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestEveryLayoutOfFilesGivesTheSameSchema(t *testing.T) {
	whole, order, price := string(shopFiles.Set(t)), string(shopFiles.Set(t, "shop/v1/order.proto")), string(shopFiles.Set(t, "common/v1/price.proto"))
	saved := func(save func(string) string) testschema.Files {
		return testschema.Files{"shop/v1/order.proto": save(orderProto), "common/v1/price.proto": save(priceProto)}
	}
	utf16 := func(text string) string {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return text
	}
	for name, c := range map[string]struct {
		files testschema.Files
		paths string
	}{
		"a folder":                    {shopFiles, "."},
		"one file, imports above it":  {shopFiles, "shop/v1/order.proto"},
		"the same files twice":        {shopFiles, ". shop shop/v1/order.proto common/v1/price.proto"},
		"two roots":                   {testschema.Files{"a/order.proto": orderProto, "b/common/v1/price.proto": priceProto}, "a b"},
		"flat, as in a ConfigMap":     {testschema.Files{"order.proto": orderProto, "price.proto": priceProto}, "."},
		"among other files":           {testschema.Files{"order.PROTO": orderProto, "price.proto": priceProto, "._order.proto": "\x00", "README.md": "#"}, "."},
		"an own copy of a well-known": {testschema.Files{"order.proto": orderProto, "price.proto": priceProto, "x/google/protobuf/timestamp.proto": "old"}, "."},
		"BOM and CRLF":                {saved(func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") }), "."},
		"UTF-16":                      {saved(utf16), "."},
		"a descriptor set":            {testschema.Files{"schema": whole}, "schema"},
		"a set with imports last":     {testschema.Files{"a.pb": order + price}, "a.pb"},
		"a folder of sets":            {testschema.Files{"a.desc": order, "b.binpb": price, "c.pb": whole}, "."},
		"a source that imports a set": {testschema.Files{"order.proto": orderProto, "deps.desc": price}, "order.proto deps.desc"},
	} {
		t.Run(name, func(t *testing.T) {
			schema, err := loadFrom(t, c.files, strings.Fields(c.paths)...)
			if err != nil {
				t.Fatal(err)
			}
			wantReadAs(t, classOf(t, schema, "shop.Order"), shopFiles.Encode(t, "shop.Order", orderJSON), orderJSON)
		})
	}
}

func TestAKubernetesVolumeIsReadOnce(t *testing.T) {
	folder := testschema.Files{"..2024/order.proto": orderProto, "..2024/price.proto": priceProto}.Write(t)
	for link, target := range map[string]string{"..data": "..2024", "order.proto": "..data/order.proto", "price.proto": "..data/price.proto", "loop": "."} {
		if err := os.Symlink(target, filepath.Join(folder, link)); err != nil {
			t.Fatal(err)
		}
	}
	schema, err := parser.LoadFiles(t.Context(), []string{" " + folder + "/ "})
	if err != nil {
		t.Fatal(err)
	}
	wantReadAs(t, classOf(t, schema, "shop.Order"), shopFiles.Encode(t, "shop.Order", orderJSON), orderJSON)
}

func TestEverySyntaxIsRead(t *testing.T) {
	for name, c := range map[string]struct{ text, json string }{
		"proto2":    {`syntax = "proto2"; message M { required int32 n = 1 [default = 7]; optional group G = 2 { optional string s = 3; } }`, `{"n":0}`},
		"no syntax": {`message M { optional int32 n = 1; }`, `{"n":0}`},
		"proto3":    {`syntax = "proto3"; message M { optional int32 n = 1; repeated int32 r = 2; }`, `{"n":0,"r":[1,2]}`},
		"editions": {`edition = "2023"; option features.message_encoding = DELIMITED;
			message M { int32 n = 1; M inner = 2; int32 implicit = 3 [features.field_presence = IMPLICIT]; }`, `{"n":0,"inner":{"implicit":1}}`},
	} {
		source := testschema.Files{"m.proto": c.text}
		for form, files := range map[string]testschema.Files{"source": source, "set": {"m.desc": string(source.Set(t))}} {
			t.Run(name+" "+form, func(t *testing.T) {
				schema, err := loadFrom(t, files, ".")
				if err != nil {
					t.Fatal(err)
				}
				wantReadAs(t, classOf(t, schema, "M"), source.Encode(t, "M", c.json), c.json)
			})
		}
	}
}

func TestImportsForOptionsAndCommonTypesNeedNoFiles(t *testing.T) {
	text := testschema.Text(`import "validate/validate.proto"; import "google/type/money.proto";
		option (scope).name = "x";
		message M { option (checked) = true; google.type.Money due = 1 [(validate.rules).message = {required: true}, json_name = "owed"]; }`)
	money := `syntax = "proto3"; package google.type; message Money { string own_name = 1; }`
	for name, c := range map[string]struct{ money, want string }{
		"built in":          {"", `{"due":{"currency_code":"EUR"}}`},
		"a namesake":        {testschema.Text("message Money {}"), `{"due":{"currency_code":"EUR"}}`},
		"an own copy of it": {money, `{"due":{"own_name":"EUR"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			schema, err := loadFrom(t, testschema.Files{"m.proto": text, "money.proto": c.money}, ".")
			if err != nil {
				t.Fatal(err)
			}
			message := classOf(t, schema, "t.M")
			wantReadAs(t, message, []byte("\x0a\x05\x0a\x03EUR"), c.want)
			if got := message.Descriptor().Fields().Get(0).JSONName(); got != "owed" {
				t.Errorf("the JSON name is %s: a standard option was dropped", got)
			}
		})
	}
}

func TestAnAnyMayHoldAWellKnownTypeThatIsNotImported(t *testing.T) {
	schema, err := parser.ParseDescriptorSet(testschema.Proto3(`import "google/protobuf/any.proto"; message M { google.protobuf.Any a = 1; }`).Set(t))
	if err != nil {
		t.Fatal(err)
	}
	const json = `{"a":{"@type":"type.googleapis.com/google.protobuf.Duration","value":"3s"}}`
	data, err := classOf(t, schema, "t.M").FromJSON(nil, []byte(json))
	if err != nil {
		t.Fatal(err)
	}
	wantReadAs(t, classOf(t, schema, "t.M"), data, json)
}

func TestBadFilesAreRefusedWithTheirCause(t *testing.T) {
	set := func(declarations string) string { return string(testschema.Proto3(declarations).Set(t)) }
	for name, c := range map[string]struct {
		files testschema.Files
		path  string
		want  []string
	}{
		"no such path":       {nil, "gone.proto", []string{"gone.proto", "no such file"}},
		"an empty folder":    {testschema.Files{"notes.txt": ""}, ".", []string{"holds no .proto file"}},
		"a syntax error":     {testschema.Proto3("message M { int32 n }"), ".", []string{"t.proto:3:", "syntax error"}},
		"a missing import":   {testschema.Files{"order.proto": orderProto}, ".", []string{"common.Price", "common/v1/price.proto", "add the folder"}},
		"an ambiguous one":   {testschema.Files{"order.proto": orderProto, "a/price.proto": priceProto, "b/price.proto": priceProto}, ".", []string{"a/price.proto or "}},
		"an import cycle":    {testschema.Files{"a.proto": `import "b.proto";`, "b.proto": `import "a.proto";`}, ".", []string{"cycle"}},
		"a set sans imports": {testschema.Files{"a.pb": string(shopFiles.Set(t, "shop/v1/order.proto"))}, ".", []string{"common/v1/price.proto", "--include_imports"}},
		"text as a set":      {testschema.Files{"order.txt": orderProto}, "order.txt", []string{"order.txt", "not a binary FileDescriptorSet"}},
		"no message":         {testschema.Files{"a.proto": ""}, ".", []string{"declare no message"}},
		"a later edition":    {testschema.Files{"a.proto": `edition = "2030";`}, ".", []string{"a.proto:1:11", "the editions are 2023 and 2024"}},
		"an empty set":       {testschema.Files{"a.pb": ""}, ".", []string{"0 bytes"}},
		"two versions":       {testschema.Files{"a.pb": set("message M {}"), "b.pb": set("message M { bool b = 1; }")}, ".", []string{"two different versions of t.proto"}},
		"endless nesting":    {testschema.Proto3(strings.Repeat("message M {", 5000) + strings.Repeat("}", 5000)), ".", []string{"nesting depth"}},
	} {
		t.Run(name, func(t *testing.T) {
			schema, err := loadFrom(t, c.files, c.path)
			if err == nil { // Other messages can be used.
				_, err = schema.Message("shop.Order")
			}
			wantErrorWith(t, err, c.want...)
		})
	}
}

func TestAFilePastTheLimitIsRefused(t *testing.T) {
	path := filepath.Join(testschema.Files{"big.desc": ""}.Write(t), "big.desc")
	if err := os.Truncate(path, 64<<20+1); err != nil {
		t.Fatal(err)
	}
	_, err := parser.LoadFiles(t.Context(), []string{path})
	wantErrorWith(t, err, "big.desc", "64 MiB")
}

func TestAClassIsFoundByEitherName(t *testing.T) {
	schema, err := parser.ParseDescriptorSet(shopFiles.Set(t))
	if err != nil {
		t.Fatal(err)
	}
	for class, want := range map[string]string{
		"shop.Order": "shop.Order", " .shop.Order ": "shop.Order", "com.example.shop.Order": "shop.Order",
		"com.example.shop.Order.Item": "shop.Order.Item", "google.protobuf.Timestamp": "google.protobuf.Timestamp",
	} {
		if got := classOf(t, schema, class); got != classOf(t, schema, want) || string(got.Descriptor().FullName()) != want {
			t.Errorf("%q is %s, want %s", class, got.Descriptor().FullName(), want)
		}
	}
	for class, nearest := range map[string]string{
		"Order": "shop.Order", "shop.order": "shop.Order", "shop.Ordr": "shop.Order", "com.example.Price": "common.Price",
		"com.example.shop.Order$Item": "com.example.shop.Order.Item", "com.example.shop.OrderProto.Order": "com.example.shop.Order",
	} {
		_, err := schema.Message(class)
		if err == nil || !strings.HasSuffix(err.Error(), "the nearest is "+nearest) {
			t.Errorf("%q: got %v, want a pointer to %s", class, err, nearest)
		}
	}
}

func TestAJavaNameOfTwoMessagesIsNotGuessed(t *testing.T) {
	schema, err := parser.ParseDescriptorSet(testschema.Files{
		"a.proto": `package a; option java_package = "com.x"; message M {}`,
		"b.proto": `package b; option java_package = "com.x"; message M {}`,
	}.Set(t))
	if err != nil {
		t.Fatal(err)
	}
	_, err = schema.Message("com.x.M")
	wantErrorWith(t, err, "a.M or b.M")
}
