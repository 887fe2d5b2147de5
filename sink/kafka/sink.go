// Package kafkasink writes records to a Kafka topic. It makes one attempt and
// classifies the outcome; retrying is its caller's job.
package kafkasink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/parser"
	"github.com/firehose/firehose/record"
	"github.com/firehose/firehose/template"
)

// Sink is a Kafka sink. It is safe in parallel.
type Sink struct {
	topic    string
	maxBytes int
	producer *kafkaclient.LazyProducer
}

// New returns a sink that connects at its first record. The configuration must
// suit a sarama.SyncProducer, and decides what a success promises.
func New(brokers []string, topic string, config *sarama.Config) *Sink {
	return &Sink{topic: topic, maxBytes: config.Producer.MaxMessageBytes, producer: kafkaclient.NewLazyProducer(brokers, config)}
}

// A rendered record's Label is a byte of these flags, and then its key.
const (
	// encoded says that Body replaces the value.
	encoded byte = 1 << iota
	// written says that an earlier attempt has stored the record.
	written
)

var requests = sync.Pool{New: func() any { return new(template.Request) }}

// Renderer returns a function that renders records for this sink, and is safe
// in parallel. With a nil key plan a record keeps its own key. With a class,
// values are JSON to be encoded as that message. A tombstone stays one.
func (s *Sink) Renderer(key *template.Plan, class *parser.Message) func(*record.Rendered) error {
	return func(r *record.Rendered) (err error) {
		if r.Label, err = appendKey(append(r.Label, 0), key, &r.Record); err != nil {
			return err
		}
		if class != nil && r.Value != nil {
			r.Label[0] = encoded
			if r.Body, err = class.FromJSON(r.Body, r.Value); err != nil {
				return record.Invalid(fmt.Errorf("not a %s: %w", class.Descriptor().FullName(), err))
			}
		}
		if size := sizeOf(r); size > s.maxBytes {
			return record.Invalid(fmt.Errorf("the record takes %d bytes, and SINK_KAFKA_PRODUCER_CONFIG_MAX_REQUEST_SIZE is %d", size, s.maxBytes))
		}
		return nil
	}
}

func appendKey(dst []byte, plan *template.Plan, r *record.Record) ([]byte, error) {
	if plan == nil {
		return append(dst, r.Key...), nil
	}
	out := requests.Get().(*template.Request)
	defer requests.Put(out)
	err := plan.Render(r, out)
	return append(dst, out.Key...), err
}

// keyOf is nil for an empty key, which would send every such record to one partition.
func keyOf(r *record.Rendered) []byte {
	if len(r.Label) == 1 {
		return nil
	}
	return r.Label[1:]
}

func valueOf(r *record.Rendered) []byte {
	if r.Label[0]&encoded != 0 {
		return r.Body
	}
	return r.Value
}

// sizeOf counts as sarama's ProducerMessage.ByteSize does.
func sizeOf(r *record.Rendered) int {
	const recordBatchVersion = 2
	size := new(sarama.ProducerMessage).ByteSize(recordBatchVersion) + len(keyOf(r)) + len(valueOf(r))
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value) + 2*binary.MaxVarintLen32
	}
	return size
}

var spareMessages = sync.Pool{New: func() any { return new(kafkaclient.Messages) }}

// Send writes the batch. Its error is a *record.Failure. If the same records
// are sent again, those that were written in order are not written twice.
func (s *Sink) Send(ctx context.Context, batch []*record.Rendered) (status int, err error) {
	messages := spareMessages.Get().(*kafkaclient.Messages)
	for _, r := range batch {
		if r.Label[0]&written == 0 {
			messages.Add(s.topic, keyOf(r), valueOf(r), r.Headers)
		}
	}
	if err = s.producer.Send(ctx, messages.List); err == nil {
		messages.Reset()
		spareMessages.Put(messages)
		return 0, nil
	}
	if partial, ok := errors.AsType[*kafkaclient.WriteError](err); ok {
		markWritten(batch, messages.List, partial.Failed)
	}
	failure := &record.Failure{Type: record.SinkRetryableError, Party: record.Broker, Err: fmt.Errorf("topic %s: %w", s.topic, err)}
	if slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		failure.Type, failure.Split = record.SinkNonRetryableError, true
	}
	return 0, failure
}

// refusals are a broker's verdicts on a record. Any other error may pass.
var refusals = []error{
	sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge, sarama.ErrInvalidRecord, sarama.ErrInvalidTimestamp,
}

// markWritten keeps one partition's trouble from duplicating the others' records
// at each retry. A record behind a failed one is written again, to come last.
func markWritten(batch []*record.Rendered, messages []*sarama.ProducerMessage, failures sarama.ProducerErrors) {
	failed := make(map[*sarama.ProducerMessage]bool, len(failures))
	for _, failure := range failures {
		failed[failure.Msg] = true
	}
	heldUp := map[string]bool{}
	for _, r := range batch {
		if r.Label[0]&written != 0 {
			continue
		}
		if key := string(keyOf(r)); failed[messages[0]] {
			heldUp[key] = key != ""
		} else if !heldUp[key] {
			r.Label[0] |= written
		}
		messages = messages[1:]
	}
}

// Close waits for the writes under way, and disconnects.
func (s *Sink) Close() error { return s.producer.Close() }
