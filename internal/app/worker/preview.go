package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/client/redact"
	"github.com/firehose/firehose/record"
)

// LatestRecords reads the newest records of the source's topics, without joining the group.
func (w *Worker) LatestRecords(ctx context.Context, count int) ([]record.Record, error) {
	s := w.options.Settings
	settings, err := kafkaclient.Consumer(config.ConsumerPrefix, s.ConsumerProperties)
	if err != nil {
		return nil, &SettingsError{err}
	}
	client, err := sarama.NewClient(s.Kafka.Brokers, settings.Config)
	if err != nil {
		return nil, kafkaclient.Explain(err)
	}
	defer client.Close()
	topics, _ := s.Kafka.TopicPattern() // config.Load has already reported an invalid pattern
	records, err := kafkaclient.Latest(ctx, client, topics, count)
	return records, kafkaclient.Explain(err)
}

// RecordFromJSON builds a record from JSON, encoded as the source would deliver it. Options.TakesJSON
// must be set, and the schemas must be loaded.
func (w *Worker) RecordFromJSON(key, value []byte) (r record.Record, err error) {
	s, classes := w.routes[0].settings, w.routes[0].plans.Classes()
	r = record.Record{Topic: s.Kafka.Topic, Timestamp: time.Now(), Key: key, Value: bytes.TrimSpace(value)}
	if s.Pipeline.Source != "kafka" {
		r.Topic = s.InboundTopic()
	}
	if classes.Key != nil && len(key) > 0 {
		if r.Key, err = classes.Key.FromJSON(nil, key); err != nil {
			return r, fmt.Errorf("--key is not a %s: %w", classes.Key.Descriptor().FullName(), err)
		}
	}
	switch {
	case s.Schema.DataType == "json":
	case classes.Value == nil:
		return r, errors.New("--record is encoded as INPUT_SCHEMA_PROTO_CLASS, which must be set and come from Stencil or INPUT_SCHEMA_PROTO_PATH")
	default:
		if r.Value, err = classes.Value.FromJSON(nil, r.Value); err != nil {
			return r, fmt.Errorf("--record is not a %s: %w", classes.Value.Descriptor().FullName(), err)
		}
	}
	return r, nil
}

// Preview renders the records and passes their requests to the sink, one at a time. printer must be
// Options.Intercept. Before each request, Preview prints which records the request contains. It returns
// an error if any record cannot be rendered.
func (w *Worker) Preview(ctx context.Context, records []record.Record, printer *httpclient.Printer) error {
	route := w.routes[0]
	var batch []*record.Rendered
	var size, failed int
	printRecord := func(r *record.Record, text string) {
		_, _ = fmt.Fprintf(printer.Out, "# %s/%d offset %d%s\n", r.Topic, r.Partition, r.Offset, text)
	}
	flush := func() (err error) {
		for _, r := range batch {
			if len(r.Destination) > 0 {
				printRecord(&r.Record, fmt.Sprintf(", for the destination %q", r.Destination))
			} else {
				printRecord(&r.Record, "")
			}
		}
		if len(batch) > 0 {
			printer.Configured = redact.Configured{Templates: templatesOf(route.settings)}
			if file := route.output.destinations; file != nil {
				endpoint := file.endpoint(batch[0].Destination)
				printer.Configured.URL, printer.Configured.Header = endpoint.URL, endpoint.Header
			}
			_, err = route.output.sink.Send(ctx, batch)
		}
		batch, size = nil, 0
		return err
	}
	for _, r := range records {
		rendered := &record.Rendered{Record: r}
		err := route.plans.Render(ctx, rendered)
		switch {
		case errors.Is(err, record.ErrUnavailable):
			return err
		case errors.Is(err, record.ErrFiltered), errors.Is(err, record.ErrSkipped):
			printRecord(&r, " is "+err.Error()+"\n")
			continue
		case err != nil:
			failed++
			printRecord(&r, " cannot be sent: "+err.Error()+"\n")
			continue
		}
		if file := route.output.destinations; file != nil && file.endpoint(rendered.Destination) == nil {
			printRecord(&r, fmt.Sprintf(" waits, because the destination %q is not in %s\n", rendered.Destination, file.path))
			continue
		}
		limit := route.output.batch
		fits := len(batch) > 0 && len(batch) < limit.Records && limit.HasRoom(size, rendered) &&
			!rendered.Alone && !batch[0].Alone && bytes.Equal(batch[0].Target, rendered.Target) && bytes.Equal(batch[0].Destination, rendered.Destination)
		if !fits {
			if err := flush(); err != nil {
				return err
			}
		}
		batch, size = append(batch, rendered), size+len(rendered.Body)+1
	}
	if err := flush(); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%d of %d records cannot be sent", failed, len(records))
}
