package record_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/firehose/firehose/record"
)

// A caller reads the Failure in a sink's error to decide what to do next.
func Example() {
	err := fmt.Errorf("send order 7: %w", &record.Failure{
		Type: record.SinkRetryableError, Party: record.Endpoint,
		Status: 503, RetryAfter: 2 * time.Second, Err: errors.New("status 503"),
	})

	failure := record.Classified(err, record.SinkUnknownError)
	if failure.Type == record.SinkRetryableError {
		fmt.Printf("the %s answered %d: retry in %v\n", failure.Party, failure.Status, failure.RetryAfter)
	}
	fmt.Println(record.Classified(errors.New("disk full"), record.SinkUnknownError))
	// Output:
	// the endpoint answered 503: retry in 2s
	// SINK_UNKNOWN_ERROR: disk full
}

func ExampleRecord_Header() {
	r := record.Record{Headers: []record.Header{
		{Name: []byte("Tenant"), Value: []byte("first")},
		{Name: []byte("tenant"), Value: []byte("last")},
	}}
	value, found := r.Header("TENANT")
	fmt.Println(string(value), found)
	// Output: last true
}
