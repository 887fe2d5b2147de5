package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
)

var errNoOffset = errors.New("SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET is none")

// findStart returns where reading starts. If the group has no valid offset, it commits the start at
// once. Otherwise, after a crash before the first commit, the next start would skip the records
// that were produced in between.
func (c *claim) findStart(ctx context.Context) (*delivery.Checkpoint, error) {
	s := c.source
	layout, err := s.requests.layout.ask(c.Topic)
	if err != nil {
		return nil, err
	}
	topicID, exists := layout.TopicIDs[c.Topic]
	if !exists {
		return nil, fmt.Errorf("topic %s: %w", c.Topic, sarama.ErrUnknownTopicOrPartition)
	}
	stored, err := s.requests.committed.ask(c.partitionID)
	if err != nil {
		return nil, err
	}
	oldest, newest, err := c.bounds()
	if err != nil {
		return nil, err
	}
	c.origin = delivery.Origin{TopicID: topicID, Partition: c.Partition, Fingerprint: s.Fingerprint()}
	c.feed = newFeed(c.partitionID, topicID, layout)
	c.feed.highWatermark.Store(newest)
	c.stored = stored
	c.committed.Store(stored.Offset)
	c.epoch.Store(kafkaclient.NoEpoch)

	truncated, err := c.findTruncation(ctx, stored, newest)
	if err != nil {
		return nil, err
	}
	usable := stored
	if truncated != nil {
		usable = storedOffset{Offset: min(stored.Offset, truncated.Offset)}
		s.Log.Error(truncationMessage, "topic", c.Topic, "partition", c.Partition, "offset", stored.Offset, "truncated_at", truncated.Offset)
	}
	start, err := c.chooseStart(usable, oldest, newest)
	if err != nil || start.Offset == stored.Offset && stored.Offset >= 0 && !c.isFromOtherTopic(stored) {
		return start, err
	}
	c.force(start.Offset)
	defer c.forced.Store(nil)
	if _, err := s.requests.commit.ask(c); err != nil {
		return nil, err
	}
	switch log := s.Log.With("topic", c.Topic, "partition", c.Partition, "offset", stored.Offset, "start", start.Offset); {
	case stored.Offset < 0 || truncated != nil:
	case c.isFromOtherTopic(stored):
		log.Warn("the group's offset is from an earlier topic of this name; starting at the oldest record")
	case stored.Offset > newest:
		log.Error("the group's offset is past the end of the partition; starting where AUTO_OFFSET_RESET says")
	default:
		c.reportGap(stored.Offset, oldest)
	}
	return start, nil
}

// findTruncation is for a partition that now ends before its checkpoint does. It asks the leader at which
// offset the log was truncated, and returns nil if the leader cannot tell. In a longer partition, the
// main reader's first fetch detects a truncation.
func (c *claim) findTruncation(ctx context.Context, stored storedOffset, newest int64) (*kafkaclient.TruncatedError, error) {
	checkpoint, _ := delivery.DecodeCheckpoint(stored.Metadata, c.origin, stored.Offset) // chooseStart reports unusable metadata
	if checkpoint == nil || checkpoint.High <= newest || stored.Epoch == kafkaclient.NoEpoch {
		return nil, nil
	}
	fetcher := kafkaclient.NewFetcher(c.source.Client.Config)
	defer fetcher.Close()
	asked := kafkaclient.FetchPartition{PartitionID: c.partitionID, TopicID: c.origin.TopicID, Offset: checkpoint.High, MaxBytes: 1}
	err := fetcher.FetchAfterEpoch(ctx, c.feed.layout, asked, stored.Epoch).Err
	if truncated, ok := errors.AsType[*kafkaclient.TruncatedError](err); ok || errors.Is(err, sarama.ErrOffsetOutOfRange) {
		return truncated, nil
	}
	return nil, err
}

func (c *claim) bounds() (oldest, newest int64, err error) {
	if oldest, err = c.source.requests.oldest.ask(c.partitionID); err == nil {
		newest, err = c.source.requests.newest.ask(c.partitionID)
	}
	return oldest, newest, err
}

// isRecreated reports whether the topic has been deleted and created again since the process started.
func (c *claim) isRecreated() bool {
	first := c.source.initial[c.Topic].id
	return first != kafkaclient.TopicID{} && c.origin.TopicID != kafkaclient.TopicID{} && first != c.origin.TopicID
}

func (c *claim) isFromOtherTopic(stored storedOffset) bool {
	_, err := delivery.DecodeCheckpoint(stored.Metadata, c.origin, stored.Offset)
	return errors.Is(err, delivery.ErrOtherTopic)
}

func (c *claim) chooseStart(stored storedOffset, oldest, newest int64) (*delivery.Checkpoint, error) {
	s := c.source
	at := func(offset int64) *delivery.Checkpoint { return &delivery.Checkpoint{Offset: offset, High: offset} }
	checkpoint, err := delivery.DecodeCheckpoint(stored.Metadata, c.origin, stored.Offset)
	// A partition that was created after the worker started is read from its oldest record, so that
	// none of its records is skipped.
	isNew := c.Partition >= s.initial[c.Topic].partitions || c.isRecreated()
	switch {
	case errors.Is(err, delivery.ErrOtherTopic):
		return at(oldest), nil
	case err == nil && checkpoint.High >= oldest && checkpoint.High <= newest:
		// The second reader reports the gap if the exceptions' records have been deleted.
		c.epoch.Store(stored.Epoch)
		return checkpoint, nil
	case stored.Offset >= oldest && stored.Offset <= newest:
		if err != nil && !errors.Is(err, delivery.ErrNoCheckpoint) {
			s.Log.Warn("ignoring the commit's metadata, so records after its offset may be sent again",
				"topic", c.Topic, "partition", c.Partition, "offset", stored.Offset, "reason", err.Error())
		}
		return at(stored.Offset), nil
	case stored.Offset >= 0 && stored.Offset < oldest || isNew:
		return at(oldest), nil
	case s.Client.RequireOffset && stored.Offset < 0:
		return nil, fmt.Errorf("topic %s, partition %d has no committed offset, and %w", c.Topic, c.Partition, errNoOffset)
	case s.Client.RequireOffset:
		return nil, fmt.Errorf("topic %s, partition %d ends at offset %d, before the group's offset %d, and %w", c.Topic, c.Partition, newest, stored.Offset, errNoOffset)
	case s.Client.Config.Consumer.Offsets.Initial == sarama.OffsetOldest:
		return at(oldest), nil
	}
	return at(newest), nil
}
