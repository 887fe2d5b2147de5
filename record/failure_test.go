package record_test

import (
	"io"
	"testing"

	"github.com/firehose/firehose/record"
)

func TestFailurePrintsWithFieldsLeftOut(t *testing.T) {
	for want, err := range map[string]error{
		"unclassified failure":       &record.Failure{},
		"unclassified failure: EOF":  &record.Failure{Err: io.EOF},
		"SINK_4XX_ERROR":             &record.Failure{Type: record.Sink4xxError},
		"INVALID_MESSAGE_ERROR":      record.Invalid(nil),
		"SINK_UNKNOWN_ERROR":         record.Classified(nil, record.SinkUnknownError),
		"DESERIALIZATION_ERROR: EOF": record.Undecodable(io.EOF),
	} {
		if got := err.Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
