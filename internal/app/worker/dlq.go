package worker

import (
	"context"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/dlq"
)

// deadLetterGroup returns the consumer group that a worker writes into its dead letters. Only a Kafka source has one.
func deadLetterGroup(s *config.Settings) string {
	if s.Pipeline.Source != "kafka" {
		return ""
	}
	return s.Kafka.Group
}

// newDLQ returns the route's DLQ, or nil if it has none.
func (w *Worker) newDLQ(r *route) (delivery.DLQ, error) {
	s := r.settings
	switch {
	case !s.DLQ.Enable || w.options.SkipDLQ:
		return nil, nil
	case s.DLQ.Writer == "kafka":
		client, err := kafkaclient.Producer(config.DLQPrefix, s.DLQProperties)
		if err != nil {
			return nil, err
		}
		w.warn(client.Warnings...)
		topic := dlq.NewKafka(s.DLQ.Brokers, s.DLQ.Topic, deadLetterGroup(s), client.Config)
		w.onClose(func() { _ = topic.Close() }) // every write has finished, so an error here loses nothing
		r.checks = append(r.checks, topicCheck("DLQ", s.DLQ.Brokers, s.DLQ.Topic, client))
		return w.telemetry.ObserveDLQ(topic), nil
	case s.DLQ.Writer == "blob_storage":
		blob, err := w.newBlobDLQ(r)
		return w.telemetry.ObserveDLQ(blob), err
	case s.DLQ.Writer == "file" && s.DLQ.FilePath != "":
		file, err := dlq.NewFile(s.DLQ.FilePath, deadLetterGroup(s))
		r.checks = append(r.checks, Check{Name: "DLQ", Local: true, Try: func(ctx context.Context) (string, error) {
			return s.DLQ.FilePath + " can be written", file.Write(ctx, nil)
		}})
		return w.telemetry.ObserveDLQ(file), withSetting(s.Variable("DLQ_FILE_PATH"), err)
	}
	return w.telemetry.ObserveDLQ(dlq.Log{Logger: w.options.Log}), nil
}
