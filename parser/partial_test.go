package parser_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/testing/testschema"
	"github.com/firehose/firehose/parser"
)

func shopWith(more testschema.Files) testschema.Files {
	files := maps.Clone(shopFiles)
	maps.Copy(files, more)
	return files
}

func orderWith(declarations string) testschema.Files {
	return testschema.Files{"shop/v1/order.proto": orderProto + declarations}
}

func TestWhatTheClassDoesNotUseNeedNotCompile(t *testing.T) {
	const unusedImport = `import "other.proto";`
	for name, c := range map[string]struct {
		files testschema.Files
		// problem is a part of what the schema reports, or "" if it has left out nothing that a record could hold.
		problem string
	}{
		"an rpc of a missing type": {orderWith(`import "google/api/httpbody.proto"; service S { rpc Get(Order) returns (google.api.HttpBody); }`), ""},
		"an option of a missing type": {orderWith(`import "google/protobuf/descriptor.proto"; import "gone.proto";
			extend google.protobuf.FieldOptions { gone.Rule rule = 5000; }`), ""},
		"a neighbour of a missing type": {orderWith(`import "gone.proto";
			message Reply { gone.A a = 1; map<string, gone.B> b = 2; oneof c { gone.C d = 3; } repeated gone.E e = 4 [packed = true]; }`), "unknown type gone.A"},
		"a neighbour in an import":       {testschema.Files{"common/v1/price.proto": priceProto + `message Tax { Rate rate = 1; }`}, "unknown type Rate"},
		"another file's missing import":  {testschema.Files{"other.proto": `import "gone.proto"; message M { optional Gone g = 1 [default = A]; }`}, "gone.proto"},
		"an extension of a missing type": {testschema.Files{"other.proto": `message M { extend Gone { optional int32 a = 1; optional int32 b = 2; } }`}, "Gone"},
		"a syntax error":                 {testschema.Files{"template.proto": "message {{.Name}} {}"}, "template.proto:1:"},
		"a syntax error in an import":    {testschema.Files{"shop/v1/order.proto": orderProto + unusedImport, "other.proto": "message"}, "other.proto:1:"},
		"an ambiguous import":            {testschema.Files{"shop/v1/order.proto": orderProto + unusedImport, "a/other.proto": "", "b/other.proto": ""}, "could be"},
		"an import cycle":                {testschema.Files{"a.proto": `import "b.proto";`, "b.proto": `import "a.proto";`}, "cycle"},
		"a name that is declared twice":  {testschema.Files{"a.proto": `message M {}`, "b.proto": `message M { optional bool b = 1; }`}, ""},
		"another version of its type":    {testschema.Files{"a/cost.proto": strings.ReplaceAll(priceProto, "cents", "euros")}, ""},
		"a copy of the class":            {testschema.Files{"build/order.proto": orderProto}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			schema, err := loadFrom(t, shopWith(c.files), ".")
			if err != nil {
				t.Fatal(err)
			}
			wantReadAs(t, classOf(t, schema, "com.example.shop.Order"), shopFiles.Encode(t, "shop.Order", orderJSON), orderJSON)
			if problems := schema.Problems(); c.problem == "" && len(problems) > 0 || c.problem != "" && (len(problems) == 0 || !strings.Contains(problems[0].Error(), c.problem)) {
				t.Errorf("the problems are %q, want %q", problems, c.problem)
			}
		})
	}
}

func TestAClassThatNeedsWhatDoesNotCompileIsRefusedWithTheCause(t *testing.T) {
	for name, c := range map[string]struct {
		files testschema.Files
		want  string
	}{
		"a type of its type is missing": {testschema.Files{"common/v1/price.proto": `package common; import "gone.proto"; message Price { map<int32, Gone> g = 1; }`},
			"price.proto:1:65: field common.Price.GEntry.value: unknown type Gone; it imports gone.proto, which was not found"},
		"its import has a syntax error": {testschema.Files{"common/v1/price.proto": "message"}, "price.proto:1:8: syntax error"},
		"its file has a syntax error":   {testschema.Files{"a.proto": "}", "shop/v1/order.proto": orderProto + "}"}, "order.proto:14:1: syntax error"},
		"it has two versions":           {testschema.Files{"old/order.proto": strings.ReplaceAll(orderProto, "sku", "code")}, "shop.Order has different fields in"},
	} {
		t.Run(name, func(t *testing.T) {
			files := shopWith(c.files)
			files["good.proto"] = "message Good {}"
			schema, err := loadFrom(t, files, ".")
			if err != nil {
				t.Fatal(err)
			}
			_, err = schema.Message("shop.Order")
			wantErrorWith(t, err, c.want)
		})
	}
}

func TestAnAnyHoldsTheTypesThatCompileAndNoOthers(t *testing.T) {
	schema, err := loadFrom(t, testschema.Files{
		"m.proto":      testschema.Text(`import "google/protobuf/any.proto"; message M { google.protobuf.Any any = 1; Part own = 2; } message Part { int32 own = 1; }`),
		"events.proto": testschema.Text(`message Good { Part part = 1; } message Part { int32 other = 1; } message Bad { Gone gone = 1; } message Via { Bad bad = 1; }`),
	}, ".")
	if err != nil {
		t.Fatal(err)
	}
	holding := func(name string) []byte {
		content := "\x0a" + string(rune(len(name))) + name + "\x12\x04\x0a\x02\x08\x07"
		return []byte("\x0a" + string(rune(len(content))) + content + "\x12\x02\x08\x07")
	}
	message := classOf(t, schema, "t.M")
	wantReadAs(t, message, holding("t.Good"), `{"any":{"@type":"t.Good","part":{"other":7}},"own":{"own":7}}`)
	for _, name := range []string{"t.Bad", "t.Via", "t.Part"} {
		_, err := message.AppendJSON(nil, holding(name))
		wantErrorWith(t, err, "t.M.any", "the schema lacks, "+name)
	}
}

func TestAnExtensionIsReadUnlessItIsInDoubt(t *testing.T) {
	schema, err := loadFrom(t, testschema.Files{
		"m.proto": `message M { extensions 1 to 9; }`,
		"a.proto": `import "m.proto"; message Bad { optional Gone g = 1; } extend M { optional int32 good = 1; optional Bad bad = 2; optional int32 first = 3; }`,
		"b.proto": `import "m.proto"; extend M { optional bool second = 3; }`,
	}, ".")
	if err != nil {
		t.Fatal(err)
	}
	wantReadAs(t, classOf(t, schema, "M"), []byte("\x08\x01\x12\x00\x18\x01"), `{"[good]":1}`)
	if problems := schema.Problems(); len(problems) != 3 {
		t.Errorf("the problems are %q, want one each for Bad, bad and the number 3", problems)
	}
}

func TestADescriptorSetMayLackWhatTheClassDoesNotUse(t *testing.T) {
	files := testschema.Files{
		"gone.proto": `message Gone { extensions 1 to 9; } enum E { A = 0; }`,
		"m.proto": `import "gone.proto"; message M { optional int32 n = 1; } message Other { optional Gone g = 1; optional E e = 2; }
			extend Gone { optional int32 added = 1; } service S { rpc Get(M) returns (Gone); }`,
	}
	set := string(files.Set(t, "m.proto"))
	source := `import "m.proto"; message Outer { optional M m = 1; }`
	for _, paths := range []string{"sets", "sets outer.proto"} {
		schema, err := loadFrom(t, testschema.Files{"sets/m.pb": set, "sets/model.bin": "weights", "outer.proto": source}, strings.Fields(paths)...)
		if err != nil {
			t.Fatal(err)
		}
		wantReadAs(t, classOf(t, schema, "M"), []byte("\x08\x01"), `{"n":1}`)
		if paths != "sets" {
			wantReadAs(t, classOf(t, schema, "Outer"), []byte("\x0a\x02\x08\x01"), `{"m":{"n":1}}`)
		}
		_, err = schema.Message("Other")
		wantErrorWith(t, err, "Other.g", "gone.proto", "--include_imports")
	}
}

func TestEdition2024IsReadAsProtocReadsIt(t *testing.T) {
	// protoc --encode wrote these bytes.
	const data = "\x08\x00\x1a\x02\x01\x02\x23\x0a\x01\x61\x10\x01\x24\x28\x01\x32\x02\x08\x01\x3a\x01\x6e\x42\x05\x0a\x01\x6b\x12\x00"
	const want = `{"explicit":0,"packed":[1,2],"group":{"local":"a","export":true},"kind":"KIND_PAID","at":"1970-01-01T00:00:01Z","oldName":"n","parts":{"k":{}}}`
	for _, file := range []string{"event.proto", "event.binpb"} {
		t.Run(file, func(t *testing.T) {
			schema, err := parser.LoadFiles(t.Context(), []string{"testdata/edition2024/" + file})
			if err != nil {
				t.Fatal(err)
			}
			event := classOf(t, schema, "events.Event")
			wantReadAs(t, event, []byte(data+"\x10\x00"), want) // A zero without presence is not printed.
			if encoded, err := event.FromJSON(nil, []byte(want)); string(encoded) != data {
				t.Errorf("encoded as %q, %v", encoded, err)
			}
		})
	}
}
