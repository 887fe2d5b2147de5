package filter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/pipeline/rendering"
	"github.com/firehose/firehose/internal/testing/random"
	"github.com/firehose/firehose/record"
)

// agree compares a filter with one that means the same, but must read the whole record.
func agree(t *testing.T, narrow, whole Options, in Input, value func() []byte) {
	t.Helper()
	compile := func(f Options) (func(*record.Rendered) error, error) {
		f.Source, f.Format = "message", cmp.Or(narrow.Format, "protobuf")
		return Compile(f, in)
	}
	first, err := compile(narrow)
	if err != nil {
		t.Fatal(narrow, err)
	}
	second := must(compile(whole))
	for range 12 {
		r := &record.Rendered{Record: record.Record{Value: value()}}
		// CEL walks a map in any order, so which of several errors it gives is chance.
		got, want := first(r), second(r)
		if _, isFailure := errors.AsType[*record.Failure](got); isFailure != errors.As(want, new(*record.Failure)) || (got == nil) != (want == nil) {
			t.Fatalf("%s%s on %q: got %v, want %v", narrow.CEL, narrow.JSONSchema, r.Value, got, want)
		}
	}
}

// wholeCEL reads all of the message, and its scalars through the library.
func wholeCEL(expression string) Options {
	return celFilter("[message].all(message, " + expression + ")")
}

func TestCELGivesTheSameForTheMembersThatItReads(t *testing.T) {
	expressions := random.Grammar{
		"name":  random.Names,
		"value": {"message.<name>", "message.<name>", "x", "x.<name>", "<value>.<name>", `<value>["<name>"]`, "<value>[0]", "<value>.?<name>.orValue(x)", "dyn(<test> ? <value> : <value>)", "dyn([<value>])", `dyn({"a": <value>})`, ".message.<name>"},
		"test": {
			"has(<value>.<name>)", "<value> == 1", "<value> == <value>", "size(<value>) > 1", `"a" in <value>`, "<value>.?<name>.hasValue()", "!(<test>)", "(<test> || <test>)", "(<test> && <test>)",
			"<value>.exists(x, <test>)", "<value>.all(message, <test>)", "<value>.filter(x, <test>) == <value>", "size(<value>.map(x, <value>)) == 2", "type(<value>) == map",
		},
	}
	for seed := range 250 {
		dice := random.New(seed)
		f := celFilter(dice.Expand(expressions, "[message.c].all(x, <test>)", 1+seed%3))
		f.Format = "json"
		agree(t, f, wholeCEL(f.CEL), Input{}, dice.JSON)
	}
}

func TestAComparedMemberThatIsMissingFailsOnlyWhereItDecides(t *testing.T) {
	const value = `{"a":{"b":1,"b":2},"a.b":3,"text":"x"}`
	for expression, want := range map[string]string{
		"message.a.b == 2": kept, "message.a.c == 2 || message.a.b > 1": kept, "message.a.c == 2 && message.a.b < 1": filtered,
		"message.a.c != 2": invalid, "message.text.b == 2": invalid, "has(message.a.c) == false": kept, `message.a == {"b": 2}`: kept,
	} {
		expectOnJSON(t, want, celFilter(expression), value)
	}
	_, err := outcome(Options{Engine: "cel", CEL: "message.c.b == 1", Format: "json"}, Input{}, record.Record{Value: []byte(value)})
	if err == nil || !strings.Contains(err.Error(), "no such key: c; test for it first") {
		t.Errorf("the error does not name the missing member: %v", err)
	}
}

var orders = random.Grammar{
	"field": {
		`{"total":5}`, `{"status":"PAID"}`, `{"voucher":"v"}`, `{"card":{"expiry_year":2030}}`, `{"card":{"last_four":"1"}}`, `{"priority":0}`, `{"address":{}}`, `{"address":{"city":"a"}}`,
		`{"address":{"street":"s","geo":{"lat":1}}}`, `{"items":[{"sku":"a"}]}`, `{"items":[{"sku":"b","quantity":2}]}`, `{"labels":{"a":"b"}}`, `{"labels":{"c":"d"}}`, `{"extra":{"a":{"b":1},"c":2}}`,
		`{"nickname":"n"}`, `{"created_at":"2024-03-05T14:07:09Z"}`, `{"addresses":{"a":{"city":"a"}}}`, `{"tags":["a"]}`, `{"hint":{"a":1}}`,
	},
}

// randomOrder joins encoded fields, so some of them occur twice, or replace another member of their oneof.
func randomOrder(dice random.Dice) (value []byte) {
	for range 1 + dice.IntN(14) {
		value = append(value, encode(order, dice.Pick(orders["field"]...))...)
	}
	if dice.IntN(12) == 0 {
		const updatedAtWithNegativeNanos = "\xba\x02\x06\x10\xff\xff\xff\xff\x0f"
		value = append(value, updatedAtWithNegativeNanos...)
	}
	return value
}

func TestCELGivesTheSameForTheFieldsThatItReads(t *testing.T) {
	for seed, expression := range []string{
		`message.total > 1.0 && message.status == Status.PAID`, `message.voucher == "v"`, `has(message.card)`, `message.card.expiry_year > 0`, `has(message.priority)`, `has(message.address)`,
		`has(message.address.geo)`, `message.address == Address{city: "a"}`, `message.?address.?city.hasValue()`, `optional.ofNonZeroValue(message.address).hasValue()`, `has(message.items)`,
		`size(message.items) > 1`, `message.items.exists(i, i.quantity > 1)`, `message.items.exists(i, i == Order.Item{sku: "a"})`, `message.items[0].sku == "a"`, `message.labels.a == "b"`,
		`has(message.labels)`, `size(message.labels) == 2`, `message.labels.all(k, k == "a")`, `message.extra.a.b == 1`, `has(message.extra)`, `message.nickname == null`, `message.hint.a == 1`,
		`message.created_at.getFullYear() > 2000`, `message.addresses["a"].city == "a"`, `"a" in message.tags`, `dyn(message).address.city == "a"`,
		`(message.gift ? message.voucher : message.address.city) == "a"`, `message.address.geo.lat in [1.0]`, `message.address.street.startsWith("s")`, `type(message.points) == uint && message.signature == b""`,
		`message.items.exists(i, i.sku == message.address.city)`, `message.?address.optMap(message, message.city == "a").orValue(false)`, `message.status > 1 || has(message.address.city)`,
	} {
		dice := random.New(seed)
		for range 3 {
			agree(t, celFilter(expression), wholeCEL(expression), Input{Message: order}, func() []byte { return randomOrder(dice) })
		}
	}
}

func TestJSONSchemaGivesTheSameForWhatItReads(t *testing.T) {
	ofJSON := random.Grammar{
		"name": random.Names,
		"schema": {
			`{"required":["<name>"]}`, `{"properties":{"<name>":<schema>}}`, `{"properties":{"<name>":<schema>}}`, `{"properties":{"<name>":<schema>}}`, `{"type":"object"}`, `{"minimum":1}`, `{"const":{}}`,
			`{"enum":[1,{},[]]}`, `{"minProperties":2}`, `{"maxItems":1}`, `{"uniqueItems":true}`, `{"items":<schema>}`, `{"contains":<schema>}`, `{"not":<schema>}`, `{"anyOf":[<schema>,<schema>]}`,
			`{"oneOf":[<schema>,<schema>]}`, `{"if":<schema>,"then":<schema>,"else":<schema>}`, `{"properties":{"a":<schema>},"additionalProperties":false}`, `{"additionalProperties":<schema>}`,
			`{"patternProperties":{"[ab]":<schema>}}`, `{"propertyNames":{"pattern":"[abc]"}}`, `{"dependencies":{"a":["b"],"c":<schema>}}`, `{"dependentRequired":{"<name>":["<name>"]}}`,
			`{"dependentSchemas":{"<name>":<schema>}}`, `{"prefixItems":[<schema>],"unevaluatedItems":false}`, `{"allOf":[<schema>],"unevaluatedProperties":false}`, `{"$ref":"#/definitions/d"}`,
		},
	}
	ofOrder := maps.Clone(ofJSON)
	ofOrder["name"] = strings.Fields("total address city geo items sku labels a extra voucher card")
	for seed := range 700 {
		dice := random.New(seed)
		grammar, format, in, value := ofJSON, "json", Input{}, dice.JSON
		if seed%3 == 0 {
			grammar, format, in, value = ofOrder, "protobuf", Input{Message: order}, func() []byte { return randomOrder(dice) }
		}
		draft := dice.Pick("http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema")
		start := dice.Expand(grammar, `{"$schema":"`+draft+`","definitions":{"d":{"properties":{"<name>":<schema>}}},"allOf":[<schema>`, 1+seed%4)
		f := schema(start + `]}`)
		f.Format = format
		agree(t, f, schema(start+`],"not":{"const":"never"}}`), in, value)
	}
}

func TestFiltersEndWhenTheRecordsTimeIsUsedUp(t *testing.T) {
	long := `{"list":[` + strings.Repeat("1,", 50_000) + `1]}`
	deep := strings.Repeat("[", 60) + "1" + strings.Repeat("]", 60)
	for _, c := range []struct {
		filter Options
		value  string
	}{
		{celFilter(`!message.list.exists(a, message.list.map(b, a + b).size() == 0)`), long},
		{schema(`{"type":"array","anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`), deep},
	} {
		c.filter.Source, c.filter.Format = "message", "json"
		r := &record.Rendered{Record: record.Record{Value: []byte(c.value)}}
		r.Rendering = rendering.Begin()
		err := must(Compile(c.filter, Input{}))(r)
		r.Rendering.End()
		if !errors.Is(err, rendering.ErrTooSlow) {
			t.Errorf("%s: got %v", fmt.Sprint(c.filter.CEL, c.filter.JSONSchema), err)
		}
	}
}
