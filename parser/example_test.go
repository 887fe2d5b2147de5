package parser_test

import (
	"context"
	"fmt"
	"log"

	"github.com/firehose/firehose/parser"
)

// This example loads a .proto file, and converts a record from JSON to protobuf and back.
func Example() {
	// The file declares: message Order { int32 number = 1; string customer_name = 2; }
	schema, err := parser.LoadFiles(context.Background(), []string{"testdata/order.proto"})
	if err != nil {
		log.Fatal(err)
	}
	order, err := schema.Message("shop.Order")
	if err != nil {
		log.Fatal(err)
	}

	data, err := order.FromJSON(nil, []byte(`{"number": 7, "customerName": "ann"}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("% x\n", data)

	text, err := order.AppendJSON(nil, data)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(text))
	// Output:
	// 08 07 12 03 61 6e 6e
	// {"number":7,"customer_name":"ann"}
}
