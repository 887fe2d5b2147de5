package httpsink_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/firehose/firehose/record"
	httpsink "github.com/firehose/firehose/sink/http"
	"github.com/firehose/firehose/template"
)

// This example sends a JSON record to a URL that holds one of its fields.
func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Println(r.Method, r.URL, string(body))
	}))
	defer server.Close()

	spec := template.Spec{URL: server.URL + "/orders/{$.number}", Format: template.FormatMessage}
	plan, err := template.Compile(spec, template.Input{JSON: true})
	if err != nil {
		log.Fatal(err)
	}
	sink := httpsink.New(httpsink.Options{})
	render, err := sink.Renderer(plan)
	if err != nil {
		log.Fatal(err)
	}

	r := &record.Rendered{Record: record.Record{Value: []byte(`{"number": 7, "customer": "ann"}`)}}
	if err := render(r); err != nil {
		log.Fatal(err)
	}
	fmt.Println(sink.Send(context.Background(), []*record.Rendered{r}))
	// Output:
	// PUT /orders/7 {"number":7,"customer":"ann"}
	// 200 <nil>
}
