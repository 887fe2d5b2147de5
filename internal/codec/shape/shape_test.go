package shape_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/codec/avro"
	"github.com/firehose/firehose/internal/codec/shape"
)

func pathsOf(s *shape.Shape) string {
	var paths []string
	for path, kind := range s.Paths("$") {
		paths = append(paths, path+" "+kind)
	}
	return strings.Join(paths, ", ")
}

func TestPathsAndMembersOfARecursiveSchemaWithUnions(t *testing.T) {
	plan, err := avro.Compile(`{"type":"record","name":"Node","fields":[{"name":"next","type":["null","Node"]},
		{"name":"a b","type":["int",{"type":"record","name":"Leaf","fields":[{"name":"x","type":{"type":"int","logicalType":"date"}}]},"Node"]},
		{"name":"by","type":{"type":"map","values":{"type":"array","items":"Leaf"}}}]}`)
	if err != nil {
		t.Fatal(err)
	}
	const want = "$.next Node, $['a b'] int or Leaf or Node, $['a b'].x date, $.by map, $.by.* array, $.by.*[*] Leaf, $.by.*[*].x date"
	if got := pathsOf(plan.Shape()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for path, want := range map[string][]string{"next/a b": {"x", "next", "a b", "by"}, "by/any/": {"x"}, "a b/x": nil} {
		if got, complete := plan.Shape().Members(strings.Split(path, "/")); !complete || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", path, got, complete)
		}
	}
	if _, complete := plan.Shape().Members([]string{"by"}); complete {
		t.Error("a map's keys are taken as known")
	}
}

func TestAJSONSchemaOfConnectMakesValuesReadable(t *testing.T) {
	const decimal = `{"type":"number","title":"org.apache.kafka.connect.data.Decimal","connect.type":"bytes","connect.parameters":{"scale":"2"}}`
	s := shape.OfJSONSchema([]byte(`{"properties":{"total":{"oneOf":[{"type":"null"},`+decimal+`]},"days":{"items":{"$ref":"types.json#/definitions/a~1day"}},`+
		`"child":{"$ref":"#"},"loop":{"$ref":"#/properties/loop"},"lost":{"$ref":"other.json"}}}`),
		map[string][]byte{"types.json": []byte(`{"definitions":{"a/day":{"type":"integer","title":"io.debezium.time.Date"}}}`)})
	for value, want := range map[string]string{
		`{"total":"+wU=","days":[0,null],"child":{"total":"AQ=="},"other":1}`: `{"total":-12.75,"days":["1970-01-01",null],"child":{"total":0.01},"other":1}`,
		// Records are not validated, so a value of another form must stay as it is.
		`{"total":1.50,"days":["x",1.5],"child":7,"loop":1,"lost":2}`: `{"total":1.50,"days":["x",1.5],"child":7,"loop":1,"lost":2}`,
		`{"total":"not base64"}`: `{"total":"not base64"}`,
	} {
		if got := s.AppendReadable(nil, []byte(value)); string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
