package kafka

import (
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testengine"
	"github.com/firehose/firehose/record"
)

// refuseCommitsAbove makes the broker refuse a request with more metadata than that in all, as
// Kafka does if the request does not fit one record batch of its offsets topic.
func refuseCommitsAbove(broker *rig.Kafka, limit int) (refusals *atomic.Int64) {
	refusals = new(atomic.Int64)
	broker.Fake.ControlKey(int16(kmsg.OffsetCommit), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.Fake.KeepControl()
		commit, size := request.(*kmsg.OffsetCommitRequest), 0
		response := commit.ResponseKind().(*kmsg.OffsetCommitResponse)
		for _, topic := range commit.Topics {
			refused := kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
			for _, p := range topic.Partitions {
				size += len(*p.Metadata)
				refused.Partitions = append(refused.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.InvalidCommitOffsetSize.Code})
			}
			response.Topics = append(response.Topics, refused)
		}
		if size <= limit {
			return nil, nil, false
		}
		refusals.Add(1)
		return response, nil, true
	})
	return refusals
}

func TestCheckpointsThatAreTooLargeTogetherAreStillCommitted(t *testing.T) {
	t.Parallel()
	const partitions = 24
	for limit, keepsMetadata := range map[int]bool{200: true, 10: false} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			t.Parallel()
			broker := rig.NewKafka(t, rig.Config{EmbeddedBrokers: 1, Partitions: partitions})
			r := run(t, newSource(t, broker, nil), testengine.Options{})
			rig.Await(t, "the partitions", func() bool { return len(r.Status().Partitions) == partitions })
			refusals := refuseCommitsAbove(broker, limit)
			var records []*kgo.Record
			for partition := range int32(partitions) {
				records = append(records, &kgo.Record{Partition: partition, Value: []byte("v")})
			}
			broker.Produce(records...)
			rig.Await(t, "the regular commits", func() bool {
				return !slices.ContainsFunc(r.Status().Partitions, func(p health.Partition) bool { return p.Committed != 1 })
			})
			rig.Must(t, r.shutDown())
			for partition := range int32(partitions) {
				if offset, metadata := broker.Committed(partition), broker.Metadata(partition); offset != 1 || keepsMetadata && metadata == "" {
					t.Errorf("partition %d has offset %d and metadata %q", partition, offset, metadata)
				}
			}
			if refusals.Load() == 0 {
				t.Error("no commit was refused")
			}
		})
	}
}

// Without metadata, a commit does not say which topic it belongs to.
func TestRecreatedTopicIsReadFromItsStartWhenTheBrokerTakesNoMetadata(t *testing.T) {
	t.Parallel()
	broker := newBroker(t, 3)
	source := newSource(t, broker, nil)
	source.metadataLimit = 0
	r := run(t, source, failingAt(2, new(atomic.Bool)))
	awaitCommitted(t, broker, 2)

	// The source's fetches wait until the new topic is longer than the old one.
	created := make(chan struct{})
	var isFetchHeld atomic.Bool
	broker.Fake.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		isFetchHeld.Store(true)
		broker.Fake.DropControl()
		broker.Fake.SleepControl(func() { <-created })
		return nil, nil, false
	})
	rig.Await(t, "a fetch", isFetchHeld.Load)
	_, err := broker.Admin.DeleteTopic(t.Context(), broker.Topic)
	rig.Must(t, err)
	broker.CreateTopic(broker.Topic, 1, nil)
	producer := broker.Client()
	for i := range 5 {
		broker.ProduceWith(producer, &kgo.Record{Key: []byte(strconv.Itoa(i)), Value: []byte("new")})
	}
	// A commit that was late has stored the old offset for the new topic.
	source.commitMu.Lock()
	source.currentClaims()[0].stored = storedOffset{Offset: -1}
	source.commitMu.Unlock()
	awaitCommitted(t, broker, 2)
	close(created)

	rig.Await(t, "the last record of the new topic", func() bool {
		return slices.ContainsFunc(r.engine.Delivered(), func(r record.Record) bool { return r.Offset == 4 })
	})
	rig.Must(t, r.shutDown())
	r.expectDelivered(0, 0, 1, 1, 3, 4)
}

func TestPartitionsOfSeveralTopicsShareAFetch(t *testing.T) {
	t.Parallel()
	const partitions = 3
	broker := rig.NewKafka(t, rig.Config{EmbeddedBrokers: 1, Partitions: partitions})
	broker.CreateTopic(broker.Topic+"-other", partitions, nil)
	r := run(t, newSource(t, broker, nil), testengine.Options{})
	for range 2 {
		for partition := range int32(partitions) {
			broker.Produce(&kgo.Record{Partition: partition}, &kgo.Record{Topic: broker.Topic + "-other", Partition: partition})
		}
	}
	r.awaitDelivered(4 * partitions)
	r.expectDelivered(0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1)
}
