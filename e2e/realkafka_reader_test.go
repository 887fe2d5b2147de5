//go:build realkafka

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
)

// Most tests here have a stuck key, so that the second reader meets the same log as the main one.
// A recreated topic and deleted parked records are in tests without this tag, which also run on the shared cluster.

func TestStuckKeysRebalanceAndHealWithoutLossOrRepeats(t *testing.T) {
	t.Parallel()
	for _, assignor := range []string{"CooperativeStickyAssignor", "RangeAssignor"} {
		t.Run(assignor, func(t *testing.T) {
			r := newRigWithBacklog(t, rig.Config{Cluster: sharedCluster(t)}, 8000)
			r.Env = rig.Merge(r.Env, quickParking, rig.Env{"SOURCE_KAFKA_CONSUMER_CONFIG_PARTITION_ASSIGNMENT_STRATEGY": "org.apache.kafka.clients.consumer." + assignor})
			isStuck := func(id int) bool { return id%40 < 4 } // one key in each partition
			r.Endpoint.Answer(failWhere(isStuck))
			first := r.Start(clientID("first"))
			awaitAllBut(r, 8000, isStuck)
			awaitParked(r, first)
			stop := keepProducing(t, r, 8000)
			second := r.Start(clientID("second"))
			awaitMembers(r, 2, 4)
			awaitParked(r, second)
			first.Stop()
			awaitStatus(r, second, "all the stuck keys", func(s status) bool { return s.StuckKeyCount == 4 })
			awaitMore(r, 100)
			stop()
			finishWithoutRepeats(t, r)
		})
	}
}

func TestBothReadersDecodeEveryCodec(t *testing.T) {
	r := newRealRig(t)
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		records := tenantOrders(1000*i, 1000, 1)
		r.Kafka.ProduceWith(r.Kafka.Client(kgo.ProducerBatchCompression(codec)), records...)
		r.Ledger.Expect(records...)
	}
	// With this setting the broker compresses, with Java's libraries. Their framing differs from that of Go's.
	for i, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		setTopicConfig(t, r, "compression.type", codec)
		r.Produce(tenantOrders(4000+1000*i, 1000, 1)...)
	}
	r.Endpoint.Answer(failWhere(hasTenant3))
	worker := r.Start(quickParking)
	awaitAllBut(r, 8000, hasTenant3)
	awaitParked(r, worker)
	finishWithoutRepeats(t, r)
	var codecs []int
	for _, record := range r.Kafka.Read(r.Kafka.Topic) {
		codecs = append(codecs, int(record.Attrs.CompressionType()))
	}
	equal(t, "the codecs in the log", slices.Compact(slices.DeleteFunc(codecs, func(c int) bool { return c == 0 })), []int{1, 2, 3, 4, 1, 2, 3, 4})
}

func setTopicConfig(t *testing.T, r *rig.Rig, name, value string) {
	t.Helper()
	_, err := r.Kafka.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, r.Kafka.Topic)
	rig.Must(t, err)
	awaitSetting(r, name+"-"+value, func() bool {
		topics, err := r.Kafka.Admin.DescribeTopicConfigs(t.Context(), r.Kafka.Topic)
		return err == nil && slices.ContainsFunc(topics[0].Configs, func(c kadm.Config) bool { return c.Key == name && c.MaybeValue() == value })
	})
}

// awaitSetting waits until the broker uses a changed setting. A broker reports a new value a moment before it uses
// that value. So this function then creates an extra topic, named after label, and waits for it: a broker applies
// metadata changes in order. With several brokers, this is certain only for the leader of the extra topic.
func awaitSetting(r *rig.Rig, label string, isReported func() bool) {
	r.Await("the broker to report "+label, isReported)
	r.Kafka.CreateTopic(r.Kafka.Topic+"-"+label, 1, nil)
}

func TestBothReadersLeaveOutAbortedAndOpenTransactions(t *testing.T) {
	r := newRealRig(t)
	producers := mapped([]string{"-a", "-b"}, func(name string) *kgo.Client {
		return r.Kafka.Client(kgo.TransactionalID(r.Kafka.Topic+name), kgo.TransactionTimeout(5*time.Minute), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	})
	next := 0
	write := func(producer *kgo.Client) []*kgo.Record {
		records := tenantOrders(next, 200, 1)
		r.Kafka.ProduceWith(producer, records...)
		next += len(records)
		return records
	}
	// The two producers' transactions overlap, and take turns at being aborted.
	for round := range 8 {
		kept, aborted := producers[round%2], producers[1-round%2]
		rig.Must(t, kept.BeginTransaction())
		rig.Must(t, aborted.BeginTransaction())
		for range 2 {
			write(aborted)
			r.Ledger.Expect(write(kept)...)
		}
		rig.Must(t, kept.EndTransaction(t.Context(), kgo.TryCommit))
		rig.Must(t, aborted.EndTransaction(t.Context(), kgo.TryAbort))
	}
	rig.Must(t, producers[0].BeginTransaction())
	open := write(producers[0])
	r.Ledger.Expect(write(r.Kafka.Client())...)

	r.Endpoint.Answer(failWhere(hasTenant3))
	// Small fetches begin and end in the middle of transactions.
	r.Env = rig.Merge(r.Env, quickParking, rig.Env{"SOURCE_KAFKA_CONSUMER_CONFIG_MAX_PARTITION_FETCH_BYTES": "10000"})
	worker := r.Start()
	r.AwaitArrived(2400)
	awaitParked(r, worker)
	worker.Stop()
	r.Endpoint.Answer(always(rig.OK))
	r.Start()
	r.Await("the commit to reach the open transaction", func() bool { return r.Kafka.Committed(0) == open[0].Offset })
	equal(t, "the orders before the open transaction", r.Ledger.Arrived(), 3200)
	r.Ledger.Expect(open...)
	rig.Must(t, producers[0].EndTransaction(t.Context(), kgo.TryCommit))
	finishWithoutRepeats(t, r)
}

// Compaction removes most of what is parked, including the very record that the checkpoint starts at.
func TestCompactionOfParkedRecordsLeavesTheirKeysNewest(t *testing.T) {
	r := newRealRig(t)
	records := tenantOrders(0, 4000, 1)
	r.Produce(records...)
	r.Endpoint.Answer(failWhere(hasTenant3))
	worker := r.Start(quickParking)
	awaitAllBut(r, 4000, hasTenant3)
	awaitParked(r, worker)
	worker.Stop()
	for name, value := range map[string]string{"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.0", "segment.ms": "100"} {
		setTopicConfig(t, r, name, value)
	}
	r.Produce(rig.Order(4000, 1000, 0, "")) // this closes the segment, which the cleaner may then compact
	r.Await("compaction", func() bool { return len(r.Kafka.Read(r.Kafka.Topic)) == tenantKeys+1 })
	r.Ledger.Exempt(idsWhere(4000-tenantKeys, hasTenant3)...)
	r.Endpoint.Answer(always(rig.OK))
	equal(t, "delivered", r.Start(quickParking, exitAtEnd).WaitClean().Delivered, tenantKeys/tenants+1)
	finishWithoutRepeats(t, r)

	before := r.Endpoint.Received()
	r.Start(quickParking, exitAtEnd, rig.Env{"SOURCE_KAFKA_CONSUMER_GROUP_ID": r.Kafka.Group + "-new"}).WaitClean()
	ids := mapped(r.Endpoint.Requests()[before:], func(request *rig.Request) int { return request.IDs()[0] })
	slices.Sort(ids)
	equal(t, "what a new group gets", ids, idsWhere(4001, func(id int) bool { return id >= 4000-tenantKeys }))
}

func TestRecordsDeletedAheadOfARunningWorkerAreReported(t *testing.T) {
	r := newRealRig(t)
	r.Produce(tenantOrders(0, 100, 1)...)
	r.Kafka.Commit(0, 0, "")
	proxy := rig.NewBrokerProxy(t, r.Kafka)
	worker := r.Start(rig.PerRecord, proxy.Env(), fromLatest, rig.Env{
		"SOURCE_KAFKA_CONSUMER_CONFIG_SESSION_TIMEOUT_MS": "120000", "SOURCE_KAFKA_CONSUMER_CONFIG_FETCH_MAX_WAIT_MS": "20",
	})
	r.Finish()
	restore := proxy.Cut()
	time.Sleep(time.Second) // the fetch that waits at the broker must end without the new records
	r.Kafka.Produce(tenantOrders(100, 200, 1)...)
	r.Produce(tenantOrders(300, 100, 1)...)
	deleteBefore(t, r, 300)
	restore()
	finishWithoutRepeats(t, r)
	equal(t, "expired offsets", metric(t, worker, "firehose_offsets_expired_total"), 200)
}

func TestFetchQuotaSlowsBothReadersAndLosesNothing(t *testing.T) {
	r := newRealRig(t)
	const bytesPerSecond, count, size = 100_000, 1000, 1500
	name := r.Kafka.Group
	altered, err := r.Kafka.Admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &name}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: bytesPerSecond}},
	}})
	rig.Must(t, err)
	rig.Must(t, altered[0].Err)
	awaitSetting(r, "quota", func() bool {
		quotas, err := r.Kafka.Admin.DescribeClientQuotas(t.Context(), true, []kadm.DescribeClientQuotaComponent{{Type: "client-id", MatchName: &name}})
		return err == nil && len(quotas) == 1
	})
	records := rig.Orders{Count: count, Keys: 4, Note: strings.Repeat("x", size)}.Records()
	r.Kafka.ProduceWith(r.Kafka.Client(kgo.ProducerBatchMaxBytes(20_000)), records...)
	r.Ledger.Expect(records...)
	isStuck := func(id int) bool { return id >= 600 && hasTenant3(id) }
	r.Endpoint.Answer(failWhere(isStuck))
	worker := r.Start(quickParking, clientID(name), rig.Env{"APPLICATION_BUFFER_MAX_BYTES": "131072"})
	awaitAllBut(r, count, isStuck)
	awaitParked(r, worker)
	finishWithoutRepeats(t, r)
	equal(t, "assignments", strings.Count(worker.Output(), "partition assigned"), 1)
	// The broker allows a burst of ten seconds' worth. The two readers fetch twenty seconds' worth.
	requests := r.Endpoint.Requests()
	if took := requests[len(requests)-1].At.Sub(requests[0].At); took < 5*time.Second {
		t.Errorf("the records came in %v, so the quota has not applied", took)
	}
}
