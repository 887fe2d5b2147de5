package dlq

import (
	"cmp"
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

// bookmarkMetadata is stored with each bookmark. The first release stored none, and also moved a plain
// replay's bookmark in a replay with a filter.
const bookmarkMetadata = "firehose-replay-2"

// consumerGroup returns the consumer group whose offsets are the bookmarks of a selection.
func (n BookmarkName) consumerGroup(id string) string {
	return cmp.Or(n.Group, "firehose") + "-replay-" + id
}

// loadBookmarks returns the offset at which to resume, for each partition that has one.
func loadBookmarks(admin sarama.ClusterAdmin, topic string, partitions []int32, name BookmarkName) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	for _, id := range slices.Compact([]string{name.OldID, name.ID}) {
		group := name.consumerGroup(id)
		response, err := admin.ListConsumerGroupOffsets(group, map[string][]int32{topic: partitions})
		if errors.Is(err, sarama.ErrGroupIDNotFound) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("group %s: %w", group, err)
		}
		for _, partition := range partitions {
			if saved := response.GetBlock(topic, partition); saved != nil && saved.Offset >= 0 && (id == name.ID || saved.Metadata == "") {
				offsets[partition] = saved.Offset
			}
		}
	}
	return offsets, nil
}

// KafkaReaders returns a reader for each partition of a topic.
func KafkaReaders(client sarama.Client, topic string, name BookmarkName) (readers []Reader, err error) {
	admin, err := sarama.NewClusterAdminFromClient(client)
	if err != nil {
		return nil, err
	}
	partitions, err := client.Partitions(topic)
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	bookmarks, err := loadBookmarks(admin, topic, partitions, name)
	if err != nil {
		return nil, err
	}
	for _, partition := range partitions {
		reader := Reader{Name: fmt.Sprintf("%s/%d", topic, partition)}
		if reader.First, reader.End, err = kafkaclient.Bounds(client, topic, partition); err != nil {
			return nil, err
		}
		// Ignore a bookmark past the end. It belongs to a deleted topic that had the same name.
		if reader.Bookmark = reader.First; bookmarks[partition] <= reader.End {
			reader.Bookmark = max(reader.First, bookmarks[partition])
		}
		reader.Read = func(ctx context.Context, from int64, visit func(*Stored) error) error {
			return kafkaclient.Browse(ctx, client, topic, partition, from, reader.End, func(r *record.Record) error { return visit(fromKafka(r)) })
		}
		reader.SaveBookmark = func(position int64) error {
			response, err := admin.AlterConsumerGroupOffsets(name.consumerGroup(name.ID), map[string]map[int32]sarama.OffsetAndMetadata{
				topic: {partition: {Offset: position, LeaderEpoch: -1, Metadata: bookmarkMetadata}},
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
	letter.Group, letter.Error, letter.Status = text(headerGroup), text(headerError), int(number(headerStatus))
	letter.Output = parseOutput(text(headerOutput))
	original := &letter.Record
	original.Topic, original.Partition, original.Offset = text(headerTopic), int32(number(headerPartition)), number(headerOffset)
	if produced, err := time.Parse(time.RFC3339Nano, text(headerTimestamp)); err == nil {
		original.Timestamp = produced
	}
	original.Headers = slices.DeleteFunc(slices.Clone(r.Headers), isDLQHeader)
	return letter
}
