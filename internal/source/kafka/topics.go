package kafka

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/periodic"
	"github.com/firehose/firehose/record"
)

// topicsToSubscribe returns the topics that match now. The first time that the cluster answers, it
// also remembers their partitions.
func (s *Source) topicsToSubscribe() ([]string, error) {
	topics, err := kafkaclient.MatchingTopics(s.control, s.Topics)
	if s.ExitAtEnd && errors.Is(err, kafkaclient.ErrNoTopic) {
		s.stop(err)
	}
	if s.initial == nil && (err == nil || errors.Is(err, kafkaclient.ErrNoTopic)) {
		if err := s.rememberPartitions(topics); err != nil {
			return nil, err
		}
	}
	return topics, err
}

// initialTopic is a topic as it was when the process started.
type initialTopic struct {
	id         kafkaclient.TopicID
	partitions int32
}

func (s *Source) rememberPartitions(topics []string) (err error) {
	initial, layout := map[string]initialTopic{}, &kafkaclient.Layout{}
	if len(topics) > 0 {
		layout, err = kafkaclient.Describe(s.control, topics...)
		if err != nil {
			return err
		}
	}
	var ids []partitionID
	for _, topic := range topics {
		partitions, err := s.control.Partitions(topic)
		if err != nil {
			return err
		}
		initial[topic] = initialTopic{layout.TopicIDs[topic], int32(len(partitions))}
		for _, partition := range partitions {
			ids = append(ids, partitionID{Topic: topic, Partition: partition})
		}
	}
	if s.ExitAtEnd {
		s.ends, err = s.findEnds(ids)
		if err != nil {
			return err
		}
	}
	s.initial, s.endsAtStart = initial, s.endsOfUncommitted(ids)
	return nil
}

// endsOfUncommitted returns the present ends of the partitions in which the group has no offset. latest starts
// there, and not at the end that a partition has when it is assigned. Otherwise it would skip what arrives while
// a partition moves here from Java Firehose, which commits nothing in a quiet partition.
//
// It leaves out what the brokers do not answer, because one partition without a leader must not stop the others.
func (s *Source) endsOfUncommitted(ids []partitionID) map[partitionID]int64 {
	if s.Client.Config.Consumer.Offsets.Initial == sarama.OffsetOldest {
		return nil
	}
	committed, err := s.fetchCommitted(ids)
	// If the coordinator cannot tell, as for a group that it does not know, any partition may lack an offset.
	ids = slices.DeleteFunc(slices.Clone(ids), func(id partitionID) bool { return err == nil && committed[id].Offset >= 0 })
	ends := map[partitionID]int64{}
	for id, listed := range kafkaclient.ListOffsets(s.control, ids, sarama.OffsetNewest) {
		if listed.Err == nil {
			ends[id] = listed.Offset
		}
	}
	return ends
}

// hasHadEveryOffset reports whether the group has had an offset for every partition of its topics, now or earlier. A
// partition without one is then new. A missing offset alone does not show that: Java Firehose commits none in a quiet partition.
func (s *Source) hasHadEveryOffset() (bool, error) {
	if s.completeSubscription.Load() != 0 {
		return true, nil
	}
	var ids []partitionID
	for name, topic := range s.initial {
		for partition := range topic.partitions {
			ids = append(ids, partitionID{Topic: name, Partition: partition})
		}
	}
	committed, err := s.fetchCommitted(ids)
	if err != nil {
		return false, err
	}
	// A wider pattern adds topics that are not new, so a checkpoint speaks only for the pattern that it was written under.
	subscription := max(1, crc32.ChecksumIEEE([]byte(s.Topics.String())))
	hasAll, hadAll := true, false
	for _, stored := range committed {
		checkpoint, _ := parking.Decode(stored.Metadata) // it is zero after an error
		hasAll, hadAll = hasAll && stored.Offset >= 0, hadAll || checkpoint.Subscription == subscription
	}
	if hasAll || hadAll {
		s.completeSubscription.Store(subscription)
	}
	return hasAll || hadAll, nil
}

// watchTopics ends the session when the set of matching topics changes. Its requests also show when
// the cluster has recovered from a failure, which an idle consumer would not notice.
func (s *Source) watchTopics(ctx context.Context, subscribed []string, end context.CancelCauseFunc) {
	interval := s.Client.Config.Metadata.RefreshFrequency
	if _, isLiteral := s.Topics.LiteralPrefix(); isLiteral || interval == 0 {
		interval = 3 * time.Second // sarama itself watches for new partitions
	}
	for range periodic.Ticks(ctx.Done(), interval) {
		topics, err := kafkaclient.MatchingTopics(s.control, s.Topics)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			s.reportError(err)
		case !slices.Equal(topics, subscribed) && !s.ExitAtEnd:
			s.Log.Info("the matching topics changed", "topics", topics)
			end(errTopicsChanged)
		default:
			s.Health.Recovered(record.Broker, 3*time.Second)
		}
	}
}
