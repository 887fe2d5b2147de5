package e2e

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
)

var fromLatest = rig.Env{"SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET": "latest"}

func TestStartOffsetIsCommittedBeforeTheFirstRecord(t *testing.T) {
	markLong(t)
	r := newRig(t)
	r.Kafka.Produce(orders(5)...)
	worker := r.Start(rig.PerRecord, fromLatest, shortSession)
	worker.AwaitOutput("partition assigned")
	worker.Kill()
	r.Produce(rig.Orders{First: 5, Count: 5}.Records()...)
	r.Start(rig.PerRecord, fromLatest)
	r.Finish()
}

func TestLaterPartitionsAndTopicsAreReadFromTheirStart(t *testing.T) {
	r := newRig(t)
	r.Start(rig.PerRecord, fromLatest, rig.Env{
		"SOURCE_KAFKA_TOPIC": r.Kafka.Topic + "(-eu)?", "SOURCE_KAFKA_CONSUMER_CONFIG_METADATA_MAX_AGE_MS": "500",
	}).AwaitOutput("partition assigned")
	_, err := r.Kafka.Admin.CreatePartitions(t.Context(), 1, r.Kafka.Topic)
	rig.Must(t, err)
	r.Await("the new partition", func() bool {
		return r.Kafka.Client().ProduceSync(t.Context(), rig.Order(9, 9, 1, "")).FirstErr() == nil
	})
	r.AwaitArrived(1)
	for id, suffix := range []string{"-eu-not-matching", "-eu"} {
		order := rig.Order(id, id, 0, "")
		order.Topic = r.Kafka.Topic + suffix
		r.Kafka.CreateTopic(order.Topic, 1, nil)
		r.Kafka.Produce(order)
	}
	r.AwaitArrived(2)
	equal(t, "the bodies", bodies(r.Endpoint.Accepted()), []string{`{"id":"order-9"}`, `{"id":"order-1"}`})
}

func TestExpiredOffsetResumesAtTheOldestAndReportsTheGap(t *testing.T) {
	r := newRig(t)
	deliver(r, orders(2), rig.PerRecord)
	r.Kafka.Produce(rig.Orders{First: 2, Count: 8}.Records()...)
	deleteBefore(t, r, 7)
	worker := r.Start(rig.PerRecord, fromLatest, exitAtEnd)
	equal(t, "delivered", worker.WaitClean().Delivered, 3)
	contains(t, worker.Output(), "offset out of range", `"gap":5`)
}

func TestOffsetPastTheEndFollowsTheResetPolicy(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string][]int{"earliest": {0, 1, 2, 3}, "latest": {3}, "none": nil} {
		t.Run(policy, func(t *testing.T) {
			r := newRig(t)
			r.Kafka.Produce(rig.Orders{Count: 3, Keys: 1}.Records()...)
			r.Kafka.Commit(0, 50, "")
			worker := r.Start(rig.PerRecord, rig.Env{"SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET": policy})
			if policy == "none" {
				exitsWith(t, worker, 1, "ends at offset 3", "offset 50", "AUTO_OFFSET_RESET")
				equal(t, "the commit", r.Kafka.Committed(0), 50)
			} else {
				worker.AwaitOutput("past the end of the partition")
				r.Kafka.Produce(rig.Order(3, 0, 0, ""))
				r.Await("the commit", func() bool { return r.Kafka.Committed(0) == 4 })
			}
			equal(t, "the orders", acceptedIDs(r), want)
		})
	}
}

// The new topic is longer than the old one before the worker sees it, so the worker's offset is valid there too.
func TestRecreatedTopicIsReadFromItsStartUnderEveryResetPolicy(t *testing.T) {
	markLong(t)
	t.Parallel()
	for _, policy := range []string{"earliest", "latest", "none"} {
		t.Run(policy, func(t *testing.T) {
			r := newRig(t)
			r.Kafka.Commit(0, 0, "")
			r.Kafka.Produce(orders(100)...)
			proxy := rig.NewBrokerProxy(t, r.Kafka)
			worker := r.Start(rig.PerRecord, proxy.Env(), rig.Env{"SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET": policy})
			r.Await("the commit", func() bool { return r.Kafka.Committed(0) == 100 })
			restore := proxy.Cut()
			_, err := r.Kafka.Admin.DeleteTopic(t.Context(), r.Kafka.Topic)
			rig.Must(t, err)
			r.Await("the topic to be created again", func() bool {
				_, err := r.Kafka.Admin.CreateTopic(t.Context(), 1, -1, nil, r.Kafka.Topic)
				return err == nil
			})
			// A broker that has not heard of the deletion yet would put the new records into the old topic.
			admin := kadm.NewClient(r.Kafka.Client())
			r.Await("the leader to have the new topic", func() bool {
				ends, err := admin.ListEndOffsets(t.Context(), r.Kafka.Topic)
				end, found := ends.Lookup(r.Kafka.Topic, 0)
				return err == nil && found && end.Err == nil && end.Offset == 0
			})
			records := rig.Orders{First: 100, Count: 300}.Records()
			r.Kafka.ProduceWith(r.Kafka.Client(), records...)
			equal(t, "the offset of the first new record", records[0].Offset, 0)
			restore()
			r.Await("the commit", func() bool { return r.Kafka.Committed(0) == 300 })
			worker.Stop()
			equal(t, "the orders, and the duplicates", []int{r.Ledger.Arrived(), r.Ledger.Duplicates()}, []int{400, 0})
		})
	}
}

func TestAbortedTransactionsAreNotDeliveredAndDoNotBlockTheCommit(t *testing.T) {
	r := newRig(t)
	producer := r.Kafka.Client(kgo.TransactionalID(r.Kafka.Topic))
	for id, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		rig.Must(t, producer.BeginTransaction())
		r.Kafka.ProduceWith(producer, rig.Order(id, 0, 0, ""))
		rig.Must(t, producer.EndTransaction(t.Context(), outcome))
	}
	r.Start(rig.PerRecord)
	r.Await("the commit to pass the last marker", func() bool { return r.Kafka.Committed(0) == 6 })
	equal(t, "the bodies", bodies(r.Endpoint.Accepted()), []string{`{"id":"order-1"}`})
}

func TestCompactedGapsDoNotBlockTheCommit(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Config{EmbeddedBrokers: 1})
	r.Kafka.Topic = "compacted"
	r.Kafka.CreateTopic("compacted", 1, map[string]string{"cleanup.policy": "compact"})
	for id, key := range []int{0, 1, 1, 1, 2, 2, 3} {
		order := rig.Order(id, key, 0, "")
		order.Topic = "compacted"
		r.Kafka.Produce(order)
	}
	r.Kafka.Fake.Compact()
	balance := r.Start(rig.PerRecord, exitAtEnd, rig.Env{"SOURCE_KAFKA_TOPIC": "compacted"}).WaitClean()
	equal(t, "delivered, and the commit", []int64{int64(balance.Delivered), r.Kafka.Committed(0)}, []int64{4, 7})
}

func TestEveryCodecIsRead(t *testing.T) {
	r := newRig(t)
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		records := rig.Orders{First: 50 * i, Count: 50, Note: strings.Repeat("x", 200)}.Records()
		r.Kafka.ProduceWith(r.Kafka.Client(kgo.ProducerBatchCompression(codec)), records...)
		r.Ledger.Expect(records...)
	}
	r.Start(rig.Batched)
	r.Finish()
}

func TestBatchThatInflatesPastTheLimitStopsTheWorker(t *testing.T) {
	markLong(t)
	t.Parallel()
	r := rig.New(t, rig.Config{EmbeddedBrokers: 1})
	r.Kafka.Produce(orders(3)...)
	large := r.Kafka.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(90<<20))
	r.Kafka.ProduceWith(large, &kgo.Record{Value: make([]byte, 80<<20)})
	exitsWith(t, r.Start(rig.Batched), 1, "offset 3", "inflates")
	equal(t, "the commit", r.Kafka.Committed(0), 3)
}

func TestRecordLargerThanTheBufferIsDeliveredBeforeMoreAreTaken(t *testing.T) {
	r := newRig(t)
	r.Produce(rig.Order(0, 0, 0, ""), rig.Order(1, 1, 0, strings.Repeat("x", 500_000)), rig.Order(2, 2, 0, ""))
	release := make(chan struct{})
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply { return request.Hold(release) })
	worker := r.Start(rig.Batched, rig.Env{"APPLICATION_BUFFER_MAX_BYTES": "65536"})
	r.Await("the large record to be taken", func() bool { return worker.Balance().Consumed >= 2 })
	equal(t, "records taken", worker.Balance().Consumed, 2)
	close(release)
	r.Finish()
}

func TestStuckPartitionDoesNotStarveTheOthers(t *testing.T) {
	markLong(t)
	t.Parallel()
	r := rig.New(t, rig.Config{Partitions: 2})
	r.Produce(rig.Orders{Count: 2000, Keys: 2, Partitions: 2, Note: strings.Repeat("x", 1000)}.Records()...)
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if request.IDs()[0]%2 == 0 {
			return rig.Unavailable
		}
		return rig.OK
	})
	r.Start(rig.PerRecord, rig.Env{"APPLICATION_BUFFER_MAX_BYTES": "131072", "RETRY_EXPONENTIAL_BACKOFF_MAX_MS": "100", "SOURCE_KAFKA_CONSUMER_CONFIG_FETCH_MAX_WAIT_MS": "20"})
	r.AwaitArrived(1000)
	r.Endpoint.Answer(always(rig.OK))
	r.Finish()
}
