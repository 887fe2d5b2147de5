package logsink_test

import (
	"context"
	"log"
	"log/slog"
	"os"

	"github.com/firehose/firehose/record"
	logsink "github.com/firehose/firehose/sink/log"
)

func Example() {
	// This handler leaves out the times, so that the output is always the same.
	handler := slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == "message_timestamp" || a.Key == "load_time" {
			return slog.Attr{}
		}
		return a
	}})
	sink := logsink.New(slog.New(handler))

	r := &record.Rendered{Record: record.Record{Topic: "orders", Offset: 41, Value: []byte("hello")}}
	if err := sink.Renderer(nil, false)(r); err != nil {
		log.Fatal(err)
	}
	if _, err := sink.Send(context.Background(), []*record.Rendered{r}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// level=INFO msg=record data=hello message_topic=orders message_partition=0 message_offset=41 message_headers=[]
}
