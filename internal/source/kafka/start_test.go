package kafka

import (
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testengine"
)

func offsetOf(broker *rig.Kafka, offset int64) (offsets kadm.Offsets) {
	offsets.AddOffset(broker.Topic, 0, offset, -1)
	return offsets
}

func TestAStartNeitherSkipsNorRepeatsRecords(t *testing.T) {
	t.Parallel()
	const none = -1
	// The partition has offsets 0 to 4 at the start. Offset 5 is produced afterwards.
	for name, c := range map[string]struct {
		reset                    string
		committed, deletedBefore int64
		want                     []int64
		wantGaps                 int64
	}{
		"earliest without an offset": {reset: "earliest", committed: none, want: []int64{0, 1, 2, 3, 4, 5}},
		"latest without an offset":   {reset: "latest", committed: none, want: []int64{5}},
		"an offset wins over latest": {reset: "latest", committed: 3, want: []int64{3, 4, 5}},
		"an offset at the end":       {reset: "earliest", committed: 5, want: []int64{5}},
		"an offset that was deleted": {reset: "latest", committed: 1, deletedBefore: 3, want: []int64{3, 4, 5}, wantGaps: 2},
		"earliest past the end":      {reset: "earliest", committed: 99, want: []int64{0, 1, 2, 3, 4, 5}},
		"latest past the end":        {reset: "latest", committed: 99, want: []int64{5}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := newBroker(t, 5)
			if c.committed != none {
				rig.Must(t, broker.Admin.CommitAllOffsets(t.Context(), broker.Group, offsetOf(broker, c.committed)))
			}
			deleted, err := broker.Admin.DeleteRecords(t.Context(), offsetOf(broker, c.deletedBefore))
			rig.Must(t, errors.Join(err, deleted.Error()))

			r := run(t, newSource(t, broker, map[string]string{"AUTO_OFFSET_RESET": c.reset}), testengine.Options{})
			r.awaitPartition()
			produce(broker, 1)
			rig.Await(t, "offset 6 to be committed", func() bool { return broker.Committed(0) == 6 })
			r.expectDelivered(c.want...)
			if gaps := r.Status().Gaps; gaps != c.wantGaps {
				t.Errorf("%d offsets are reported as deleted, want %d", gaps, c.wantGaps)
			}
		})
	}
}

// onLog calls a function for each log line that contains the text.
type onLog struct {
	text string
	call func()
}

func (o onLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), o.text) {
		o.call()
	}
	return len(line), nil
}

func TestASlowLogDoesNotBlockTheStatus(t *testing.T) {
	t.Parallel()
	source := newSource(t, newBroker(t, 0), nil)
	var isLogging atomic.Bool
	source.Log = slog.New(slog.NewTextHandler(onLog{"partition assigned", func() {
		isLogging.Store(true)
		<-t.Context().Done()
	}}, nil))
	run(t, source, testengine.Options{})
	rig.Await(t, "the log call", isLogging.Load)

	var partitions atomic.Int32
	go func() { partitions.Store(int32(len(source.Status().Partitions))) }()
	rig.Await(t, "the status to list the partition", func() bool { return partitions.Load() == 1 })
}

// With latest and no stored offset, a restart would start at the new end of the partition.
func TestACrashBeforeTheFirstRecordCannotSkipRecords(t *testing.T) {
	t.Parallel()
	broker := newBroker(t, 5)
	r := run(t, newSource(t, broker, map[string]string{"AUTO_OFFSET_RESET": "latest"}), testengine.Options{})
	r.awaitPartition()
	expectCommitted(t, broker, 5)
}

func TestResetNoneDoesNotGuessAStart(t *testing.T) {
	t.Parallel()
	broker := newBroker(t, 2)
	r := run(t, newSource(t, broker, map[string]string{"AUTO_OFFSET_RESET": "none"}), testengine.Options{})
	if err := r.wait(); !errors.Is(err, errNoOffset) {
		t.Errorf("Run returned %v, want %v", err, errNoOffset)
	}
	r.expectDelivered()
	expectCommitted(t, broker, -1)
}

func TestLatestDoesNotSkipTheFirstRecordsOfANewTopic(t *testing.T) {
	t.Parallel()
	broker := newBroker(t, 0)
	source := newSource(t, broker, map[string]string{"AUTO_OFFSET_RESET": "latest", "METADATA_MAX_AGE_MS": "50"})
	// The source waits in this log call, so the record exists before the topic is assigned.
	produced := make(chan struct{})
	source.Log = slog.New(slog.NewTextHandler(onLog{"the matching topics changed", func() {
		select {
		case <-produced:
		case <-t.Context().Done():
		}
	}}, nil))
	r := run(t, source, testengine.Options{})
	r.awaitPartition()

	topic := broker.Topic + "-new"
	broker.CreateTopic(topic, 1, nil)
	broker.Produce(&kgo.Record{Topic: topic, Value: []byte("first")})
	close(produced)
	r.awaitDelivered(1)
	r.expectDelivered(0)
}

// Java Firehose commits nothing in a quiet partition, so during a switch such a partition has no offset and no reader.
func TestLatestDoesNotSkipWhatArrivesBeforeThePartitionIsAssigned(t *testing.T) {
	t.Parallel()
	broker := newBroker(t, 3)
	source := newSource(t, broker, map[string]string{"AUTO_OFFSET_RESET": "latest"})
	source.Log = slog.New(slog.NewTextHandler(onLog{"joined the group", func() { produce(broker, 2) }}, nil))
	r := run(t, source, testengine.Options{})
	rig.Await(t, "offset 5 to be committed", func() bool { return broker.Committed(0) == 5 })
	r.expectDelivered(3, 4)
}

func TestLatestDoesNotSkipWhatWasCreatedWhileTheWorkerWasStopped(t *testing.T) {
	t.Parallel()
	latest := map[string]string{"AUTO_OFFSET_RESET": "latest"}
	for name, create := range map[string]func(*testing.T, *rig.Kafka){
		"a partition": func(t *testing.T, broker *rig.Kafka) {
			_, err := broker.Admin.CreatePartitions(t.Context(), 1, broker.Topic)
			rig.Must(t, err)
			broker.ProduceWith(broker.Client(), &kgo.Record{Partition: 1, Value: []byte("new")})
		},
		"a topic": func(_ *testing.T, broker *rig.Kafka) {
			broker.CreateTopic(broker.Topic+"-new", 1, nil)
			broker.Produce(&kgo.Record{Topic: broker.Topic + "-new", Value: []byte("new")})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := newBroker(t, 3)
			first := run(t, newSource(t, broker, latest), testengine.Options{})
			first.awaitPartition()
			rig.Must(t, first.shutDown())
			create(t, broker)
			second := run(t, newSource(t, broker, latest), testengine.Options{})
			second.awaitDelivered(1)
			second.expectDelivered(0)
		})
	}
}

func TestLatestSkipsOldRecordsWithoutAnOffsetAndSaysHowToGetThem(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(*testing.T, *rig.Kafka){
		"a topic that Java Firehose found quiet": func(_ *testing.T, broker *rig.Kafka) { broker.Commit(0, 0, "") },
		"a topic that a wider pattern adds": func(t *testing.T, broker *rig.Kafka) {
			source := newSource(t, broker, nil)
			source.Topics = regexp.MustCompile("^" + broker.Topic + "$")
			first := run(t, source, testengine.Options{})
			first.awaitPartition()
			rig.Must(t, first.shutDown())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := newBroker(t, 0)
			old := broker.Topic + "-old"
			broker.CreateTopic(old, 1, nil)
			broker.Produce(&kgo.Record{Topic: old}, &kgo.Record{Topic: old})
			begin(t, broker)
			source := newSource(t, broker, map[string]string{"AUTO_OFFSET_RESET": "latest"})
			var isLogged atomic.Bool
			source.Log = slog.New(slog.NewTextHandler(onLog{
				`firehose rewind --to earliest --execute --topic orders-old" topic=orders-old partition=0 skipped=2`, func() { isLogged.Store(true) },
			}, nil))
			r := run(t, source, testengine.Options{})
			rig.Await(t, "the log line", isLogged.Load)
			broker.Produce(&kgo.Record{Topic: old, Value: []byte("new")})
			r.awaitDelivered(1)
			r.expectDelivered(2)
		})
	}
}

func TestCheckpointOfAnotherTopicIDKeepsAnOffsetThatIsInRange(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		offset int64
		want   []int64
	}{
		"a mirror":                 {3, []int64{3, 4}},
		"a shorter, new partition": {9, []int64{0, 1, 2, 3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := newBroker(t, 5)
			// The mirror's offsets may differ, so the checkpoint's High must not be believed.
			copied := parking.Checkpoint{Origin: parking.Origin{TopicID: [16]byte{7}, Fingerprint: 1}, Offset: c.offset, High: c.offset + 1}
			metadata := copied.Encode(defaultMetadataLimit)
			broker.Commit(0, c.offset, metadata)
			r := run(t, newSource(t, broker, map[string]string{"AUTO_OFFSET_RESET": "latest"}), testengine.Options{})
			rig.Await(t, "the end to be committed", func() bool { return broker.Committed(0) == 5 })
			r.expectDelivered(c.want...)
		})
	}
}

func TestANewGroupDoesNotAskForAllOffsetsOnceForEachPartition(t *testing.T) {
	const partitions = 100
	broker := rig.NewKafka(t, rig.Config{EmbeddedBrokers: 1, Partitions: partitions})
	var askedForAll atomic.Int32
	broker.Fake.ControlKey(int16(kmsg.OffsetFetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.Fake.KeepControl()
		// A request for one partition has well under 200 bytes, and each further one adds four.
		if len(request.AppendTo(nil)) >= 4*partitions {
			askedForAll.Add(1)
			time.Sleep(10 * time.Millisecond) // as a distant broker would, so that the other claims catch up
		}
		return nil, nil, false
	})
	r := run(t, newSource(t, broker, nil), testengine.Options{})
	rig.Await(t, "all partitions to be assigned", func() bool { return len(r.Status().Partitions) == partitions })
	if asked := askedForAll.Load(); asked == 0 || asked >= partitions/2 {
		t.Errorf("the offsets of all %d partitions were asked for %d times", partitions, asked)
	}
}
