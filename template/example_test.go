package template_test

import (
	"fmt"
	"log"

	"github.com/firehose/firehose/record"
	"github.com/firehose/firehose/template"
)

// This example puts the fields of a JSON record into a URL, a header and a body.
// For protobuf records, set Input.Value to a message type from package parser.
func Example() {
	plan, err := template.Compile(template.Spec{
		URL:     "https://api.example.com/customers/{$.customer}",
		Headers: []template.Pair{{Name: "X-Offset", Value: "{$._offset_}"}},
		Body:    `{"order": "$.number", "skus": "$.items[*].sku"}`,
	}, template.Input{JSON: true})
	if err != nil {
		log.Fatal(err)
	}

	r := record.Record{Offset: 41, Value: []byte(`{"number":7,"customer":"ann lee","items":[{"sku":"a"},{"sku":"b"}]}`)}
	var request template.Request
	if err := plan.Render(&r, &request); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n%s%s\n", request.URL, request.Headers, request.Body)
	// Output:
	// https://api.example.com/customers/ann%20lee
	// X-Offset:41
	// {"order":7,"skus":["a","b"]}
}
