package dlq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/record"
)

// KafkaReaders returns a reader for each partition of a topic. Their bookmarks are stored as the group's offsets.
func KafkaReaders(client sarama.Client, topic, group string) (readers []Reader, err error) {
	admin, err := sarama.NewClusterAdminFromClient(client)
	if err != nil {
		return nil, err
	}
	partitions, err := client.Partitions(topic)
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	bookmarks, err := admin.ListConsumerGroupOffsets(group, map[string][]int32{topic: partitions})
	if err != nil && !errors.Is(err, sarama.ErrGroupIDNotFound) {
		return nil, fmt.Errorf("group %s: %w", group, err)
	}
	for _, partition := range partitions {
		reader := Reader{Name: fmt.Sprintf("%s/%d", topic, partition)}
		if reader.First, reader.End, err = kafkaclient.Bounds(client, topic, partition); err != nil {
			return nil, err
		}
		reader.Bookmark = reader.First
		if bookmarks != nil {
			// Ignore a bookmark past the end. It belongs to a deleted topic that had the same name.
			if saved := bookmarks.GetBlock(topic, partition); saved != nil && saved.Offset <= reader.End {
				reader.Bookmark = max(reader.First, saved.Offset)
			}
		}
		reader.Read = func(ctx context.Context, from int64, visit func(*Stored) error) error {
			return kafkaclient.Browse(ctx, client, topic, partition, from, reader.End, func(r *record.Record) error { return visit(fromKafka(r)) })
		}
		reader.SaveBookmark = func(position int64) error {
			response, err := admin.AlterConsumerGroupOffsets(group, map[string]map[int32]sarama.OffsetAndMetadata{
				topic: {partition: {Offset: position, LeaderEpoch: -1}},
			}, nil)
			if err == nil && response.Errors[topic][partition] != sarama.ErrNoError {
				return response.Errors[topic][partition]
			}
			return err
		}
		readers = append(readers, reader)
	}
	return readers, nil
}

func fromKafka(r *record.Record) *Stored {
	text := func(name string) string {
		value, _ := r.Header(name)
		return string(value)
	}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(text(name), 10, 64)
		return n
	}
	letter := &Stored{Record: *r, Time: r.Timestamp, Position: r.Offset, Type: record.ErrorType(text(headerErrorType))}
	if letter.Type == "" {
		return letter
	}
	letter.Error, letter.Status = text(headerError), int(number(headerStatus))
	original := &letter.Record
	original.Topic, original.Partition, original.Offset = text(headerTopic), int32(number(headerPartition)), number(headerOffset)
	if produced, err := time.Parse(time.RFC3339Nano, text(headerTimestamp)); err == nil {
		original.Timestamp = produced
	}
	original.Headers = slices.DeleteFunc(slices.Clone(r.Headers), isDLQHeader)
	return letter
}
