package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/client/kafkafetch"
	"github.com/firehose/firehose/internal/delivery/parking"
)

// errNoOffset follows the name of the option that forbids a reset.
var errNoOffset = errors.New("is none")

// findStart returns where reading starts. If the group has no valid offset, it commits the start at
// once. Otherwise, after a crash before the first commit, the next start would skip the records
// that were produced in between.
func (c *claim) findStart(ctx context.Context) (*parking.Checkpoint, error) {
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
	c.origin = parking.Origin{TopicID: topicID, Partition: c.Partition, Fingerprint: s.Fingerprint()}
	c.feed = newFeed(c.partitionID, topicID, layout)
	c.feed.highWatermark.Store(newest)
	c.stored = stored
	c.committed.Store(stored.Offset)
	c.epoch.Store(kafkaclient.NoEpoch)

	checkpoint, unusable := parking.Decode(stored.Metadata)
	if s.isStatic() && stored.Offset >= 0 && !checkpoint.HasStopped && c.earlierLeaseEnds.IsZero() {
		c.earlierLeaseEnds = time.Now().Add(s.leaseLength())
	}
	if unusable == nil {
		unusable = checkpoint.Verify(c.origin, stored.Offset)
	}
	if unusable == nil && checkpoint.High >= oldest && checkpoint.High <= newest {
		// The second reader reports the gap if the exceptions' records have been deleted.
		c.epoch.Store(stored.Epoch)
		if err := c.resolve(ctx, &checkpoint); err != nil {
			return nil, err
		}
		return &checkpoint, c.commitStart(checkpoint)
	}

	var truncated *kafkafetch.TruncatedError
	if unusable == nil && checkpoint.High > newest {
		truncated, err = c.findTruncation(ctx, checkpoint.High, stored.Epoch)
		if err != nil {
			return nil, err
		}
	}
	start, report, err := c.chooseStart(unusable, truncated, oldest, newest)
	if err != nil {
		return nil, err
	}
	checkpoint = parking.Checkpoint{Offset: start, High: start}
	if err := c.commitStart(checkpoint); err != nil {
		return nil, err
	}
	report()
	return &checkpoint, nil
}

// commitStart commits where the claim starts, if the group's commit would mislead the next owner after a crash:
// because it has another offset or none, or because it may say that a static member has stopped.
func (c *claim) commitStart(start parking.Checkpoint) error {
	if start.Offset == c.stored.Offset && !c.source.isStatic() {
		return nil
	}
	c.forced.Store(&forcedCommit{start, c.epoch.Load()})
	defer c.forced.Store(nil)
	_, err := c.source.requests.commit.ask(c)
	return err
}

// findTruncation is for a partition that now ends before its checkpoint does. It asks the leader at which
// offset the log was truncated, and returns nil if the leader cannot tell. In a longer partition, the
// main reader's first fetch detects a truncation.
func (c *claim) findTruncation(ctx context.Context, high int64, epoch int32) (*kafkafetch.TruncatedError, error) {
	if epoch == kafkaclient.NoEpoch {
		return nil, nil
	}
	fetcher := kafkafetch.NewFetcher(c.source.Client.Config)
	defer fetcher.Close()
	asked := kafkafetch.FetchPartition{PartitionID: c.partitionID, TopicID: c.origin.TopicID, Offset: high, MaxBytes: 1}
	err := fetcher.FetchAfterEpoch(ctx, c.feed.layout, asked, epoch).Err
	if truncated, ok := errors.AsType[*kafkafetch.TruncatedError](err); ok || errors.Is(err, sarama.ErrOffsetOutOfRange) {
		return truncated, nil
	}
	return nil, err
}

func (c *claim) bounds() (oldest, newest int64, err error) {
	oldest, err = c.source.requests.oldest.ask(c.partitionID)
	if err == nil {
		newest, err = c.source.requests.newest.ask(c.partitionID)
	}
	return oldest, newest, err
}

// isRecreated reports whether the topic has been deleted and created again since the process started.
func (c *claim) isRecreated() bool {
	first := c.source.initial[c.Topic].id
	return first != kafkaclient.TopicID{} && c.origin.TopicID != kafkaclient.TopicID{} && first != c.origin.TopicID
}

// chooseStart returns the offset at which to start without a checkpoint, and a function that logs the choice
// once it is committed. unusable says why the commit's metadata is not used, unless its offsets are the reason.
func (c *claim) chooseStart(unusable error, truncated *kafkafetch.TruncatedError, oldest, newest int64) (start int64, report func(), err error) {
	s, offset := c.source, c.stored.Offset
	log := s.Log.With("topic", c.Topic, "partition", c.Partition, "offset", offset)
	switch {
	case offset < 0:
		return c.chooseFirstStart(oldest, newest)
	// Another topic id alone does not show a recreation, because a mirror has one too.
	case errors.Is(unusable, parking.ErrOtherTopic) && (c.isRecreated() || offset > newest):
		return oldest, func() {
			log.Warn("the group's offset is from an earlier topic of this name; starting at the oldest record")
		}, nil
	case truncated != nil:
		return max(oldest, min(offset, truncated.Offset)), func() { log.Error(truncationMessage, "truncated_at", truncated.Offset) }, nil
	case offset < oldest:
		return oldest, func() { c.reportGap(offset, oldest) }, nil
	case offset <= newest:
		return offset, func() {
			if unusable != nil && !errors.Is(unusable, parking.ErrNoCheckpoint) {
				log.Warn("ignoring the commit's metadata, so records after its offset may be sent again", "reason", unusable.Error())
			}
		}, nil
	case c.isCreatedSinceStart() || s.Client.Config.Consumer.Offsets.Initial == sarama.OffsetOldest && !s.Client.RequireOffset:
		start = oldest
	case s.Client.RequireOffset:
		return 0, nil, fmt.Errorf("topic %s, partition %d ends at offset %d, before the group's offset %d, and %s %w",
			c.Topic, c.Partition, newest, offset, s.Names.Of("kafka.OffsetReset"), errNoOffset)
	default:
		start = newest
	}
	return start, func() {
		log.Error("the group's offset is past the end of the partition; starting where AUTO_OFFSET_RESET says", "start", start)
	}, nil
}

// isCreatedSinceStart reports whether the partition did not exist when the process started.
func (c *claim) isCreatedSinceStart() bool {
	return c.Partition >= c.source.initial[c.Topic].partitions || c.isRecreated()
}

// chooseFirstStart is chooseStart for a partition in which the group has no offset. If the partition is
// newer than the group, it is read from its oldest record, so that none of its records is skipped.
func (c *claim) chooseFirstStart(oldest, newest int64) (start int64, report func(), err error) {
	s := c.source
	latest := newest
	if end, isKnown := s.endsAtStart[c.partitionID]; isKnown {
		latest = min(end, newest)
	}
	isNew, err := s.requests.hadEveryOffset.ask(struct{}{})
	switch {
	case err != nil:
		return 0, nil, err
	case isNew || c.isCreatedSinceStart():
		return oldest, func() {}, nil
	case s.Client.RequireOffset:
		return 0, nil, fmt.Errorf("topic %s, partition %d has no committed offset, and %s %w", c.Topic, c.Partition, s.Names.Of("kafka.OffsetReset"), errNoOffset)
	case s.Client.Config.Consumer.Offsets.Initial == sarama.OffsetOldest || latest <= oldest:
		return oldest, func() {}, nil
	}
	return latest, func() {
		s.Log.Warn("the group has no offset here and AUTO_OFFSET_RESET is latest, so the existing records are skipped; "+
			"to send them, stop the workers and run: firehose rewind --to earliest --execute --topic "+c.Topic,
			"topic", c.Topic, "partition", c.Partition, "skipped", latest-oldest)
	}, nil
}
