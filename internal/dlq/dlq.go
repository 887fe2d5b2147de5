// Package dlq stores the records that could not be delivered, and reads them
// back. Both stored formats are promised to stay readable.
package dlq

import (
	"context"
	"encoding/base64"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/record"
)

// The headers that a dead letter gains in Kafka.
const (
	headerErrorType = "firehose-error-type"
	headerError     = "firehose-error"
	headerStatus    = "firehose-status"
	headerAttempts  = "firehose-attempts"
	headerTopic     = "firehose-topic"
	headerPartition = "firehose-partition"
	headerOffset    = "firehose-offset"
	headerTimestamp = "firehose-timestamp"
)

func isOurHeader(h record.Header) bool {
	return slices.Contains([]string{
		headerErrorType, headerError, headerStatus, headerAttempts, headerTopic, headerPartition, headerOffset, headerTimestamp,
	}, string(h.Name))
}

// cause is the failure's text, short enough not to make a letter too large.
func cause(failure *record.Failure) string {
	const maxLength = 1024
	text := failure.Err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxLength)], "?")
}

// Kafka writes dead letters to a topic.
type Kafka struct {
	topic    string
	producer *kafkaclient.LazyProducer
}

// NewKafka returns a DLQ that connects at its first letter.
func NewKafka(brokers []string, topic string, config *sarama.Config) *Kafka {
	return &Kafka{topic: topic, producer: kafkaclient.NewLazyProducer(brokers, config)}
}

// Write implements delivery.DLQ.
func (k *Kafka) Write(ctx context.Context, letters []delivery.Letter) error {
	var messages kafkaclient.Messages
	for _, letter := range letters {
		r := letter.Record
		// A record that was a dead letter before is described anew.
		headers := slices.DeleteFunc(slices.Clone(r.Headers), isOurHeader)
		for _, h := range [...][2]string{
			{headerErrorType, string(letter.Failure.Type)},
			{headerError, cause(letter.Failure)},
			{headerStatus, strconv.Itoa(letter.Failure.Status)},
			{headerAttempts, strconv.Itoa(letter.Attempts)},
			{headerTopic, r.Topic},
			{headerPartition, strconv.Itoa(int(r.Partition))},
			{headerOffset, strconv.FormatInt(r.Offset, 10)},
			{headerTimestamp, r.Timestamp.UTC().Format(time.RFC3339Nano)},
		} {
			headers = append(headers, record.Header{Name: []byte(h[0]), Value: []byte(h[1])})
		}
		messages.Add(k.topic, r.Key, r.Value, headers)
	}
	return k.producer.Send(ctx, messages.List)
}

// Close disconnects.
func (k *Kafka) Close() error { return k.producer.Close() }

// Log writes dead letters to a log, where nothing can read them back.
type Log struct{ Logger *slog.Logger }

// Write implements delivery.DLQ. Keys and values go as base64, so that a log loses no byte of them.
func (l Log) Write(ctx context.Context, letters []delivery.Letter) error {
	for _, letter := range letters {
		r := letter.Record
		l.Logger.WarnContext(ctx, "dead letter", "topic", r.Topic, "partition", r.Partition, "offset", r.Offset,
			"error_type", string(letter.Failure.Type), "error", cause(letter.Failure), "status", letter.Failure.Status, "attempts", letter.Attempts,
			"key", base64.StdEncoding.EncodeToString(r.Key), "value", base64.StdEncoding.EncodeToString(r.Value))
	}
	return nil
}
