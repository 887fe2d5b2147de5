package kafkaclient

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/record"
)

// idleCheck is how long Browse waits for a record before it looks for transaction markers.
const idleCheck = 500 * time.Millisecond

// Browse calls visit for each record of a partition with an offset from next to end-1. It uses no
// consumer group. The record is valid only during the call.
func Browse(ctx context.Context, client sarama.Client, topic string, partition int32, next, end int64, visit func(*record.Record) error) error {
	if next >= end {
		return nil
	}
	reader, err := sarama.NewConsumerFromClient(client)
	if err != nil {
		return err
	}
	consumer, err := reader.ConsumePartition(topic, partition, next)
	if err != nil {
		return err
	}
	defer consumer.Close()
	idle := time.NewTimer(idleCheck)
	defer idle.Stop()
	for r := new(record.Record); next < end; idle.Reset(idleCheck) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case failure, open := <-consumer.Errors():
			if open {
				return failure.Err
			}
			return sarama.ErrClosedClient
		case <-idle.C:
			next = SkipMarkers(client, topic, partition, next)
		case message, open := <-consumer.Messages():
			if !open {
				return FirstError(consumer)
			}
			if next = message.Offset + 1; message.Offset < end {
				SetRecord(r, message)
				if err := visit(r); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Latest returns the newest records of the matching topics, the oldest first.
func Latest(ctx context.Context, client sarama.Client, pattern *regexp.Regexp, count int) (latest []record.Record, err error) {
	topics, err := MatchingTopics(client, pattern)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		partitions, _ := client.Partitions(topic) // this reads the metadata that MatchingTopics has just fetched
		for _, partition := range partitions {
			oldest, end, err := Bounds(client, topic, partition)
			if err == nil {
				// Read twice as many offsets as records are wanted, because each transaction marker
				// uses an offset too.
				err = Browse(ctx, client, topic, partition, max(oldest, end-2*int64(count)), end, func(r *record.Record) error {
					latest = append(latest, *r)
					r.Headers = nil // otherwise the next record would overwrite the copy's headers
					return nil
				})
			}
			if err != nil {
				return nil, err
			}
			slices.SortStableFunc(latest, func(a, b record.Record) int { return a.Timestamp.Compare(b.Timestamp) })
			latest = slices.Delete(latest, 0, max(0, len(latest)-count))
		}
	}
	return latest, nil
}

// FirstError returns the error for which a partition consumer has stopped.
func FirstError(consumer sarama.PartitionConsumer) error {
	if failure, open := <-consumer.Errors(); open {
		return failure.Err
	}
	return sarama.ErrClosedClient
}

// SetRecord fills r from the message, without copying its bytes. It reuses r's slice of headers.
func SetRecord(r *record.Record, message *sarama.ConsumerMessage) {
	headers := r.Headers[:0]
	for _, h := range message.Headers {
		headers = append(headers, record.Header{Name: h.Key, Value: h.Value})
	}
	*r = record.Record{
		Topic: message.Topic, Partition: message.Partition, Offset: message.Offset, Timestamp: message.Timestamp,
		Key: message.Key, Value: message.Value, Headers: headers,
	}
}
