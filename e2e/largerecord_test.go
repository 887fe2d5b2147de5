package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
)

func letterOffsets(r *rig.Rig, topic string) (offsets []int) {
	for _, letter := range r.Kafka.Read(topic) {
		offset, _ := strconv.Atoi(headerOf(letter, "firehose-offset"))
		offsets = append(offsets, offset)
	}
	slices.Sort(offsets)
	return offsets
}

func TestLargeDeadLetterWaitsAloneAndStatusNamesItsLimit(t *testing.T) {
	markLong(t)
	t.Parallel()
	for name, c := range map[string]struct{ ourLimit, topicLimit, advice string }{
		"over our limit":         {"20000", "1000000", "DLQ_KAFKA_MAX_REQUEST_SIZE is 20000"},
		"over the topic's limit": {"1000000", "20000", "raise the topic's max.message.bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			topic, env := kafkaDLQ(r)
			r.Kafka.CreateTopic(topic, 1, map[string]string{"max.message.bytes": c.topicLimit})
			// None of the records can be decoded, so they go to the DLQ together.
			var records []*kgo.Record
			var all []int
			for i := range 20 {
				records, all = append(records, &kgo.Record{Key: []byte(strconv.Itoa(i)), Value: []byte("\xff")}), append(all, i)
			}
			records[10].Value = []byte(strings.Repeat("\xff", 30_000))
			r.Kafka.Produce(records...)
			worker := r.Start(rig.PerRecord, env, rig.Env{"DLQ_KAFKA_MAX_REQUEST_SIZE": c.ourLimit})
			r.Await("a repeated write", func() bool { return metric(t, worker, `firehose_dlq_failures_total{route=""}`) >= 2 })
			contains(t, awaitCause(r, worker, "dlq").Summary, "Offset 10 ", c.advice)
			equal(t, "the balance", worker.Stop(), rig.Balance{Consumed: 20, DeadLettered: 19, Abandoned: 1})
			equal(t, "the stored letters", letterOffsets(r, topic), slices.Delete(all, 10, 11))
			equal(t, "the commit", r.Kafka.Committed(0), 10)

			r.Kafka.CreateTopic(topic+"-large", 1, nil)
			r.Start(rig.PerRecord, env, exitAtEnd, rig.Env{"DLQ_KAFKA_TOPIC": topic + "-large"}).WaitClean()
			equal(t, "the letters stored under higher limits", letterOffsets(r, topic+"-large"), []int{10})
		})
	}
}

func TestKafkaSinkDeadLettersOnlyTheRecordThatTheTopicRefuses(t *testing.T) {
	r, dlq := newRig(t), newFileDLQ(t)
	target := r.Kafka.Topic + "-out"
	r.Kafka.CreateTopic(target, 1, map[string]string{"max.message.bytes": "20000"})
	var records []*kgo.Record
	for i := range 50 {
		records = append(records, &kgo.Record{Key: []byte(strconv.Itoa(i)), Value: []byte("1")})
	}
	records[10].Value = []byte(strings.Repeat("1", 30_000))
	deliver(r, records, dlq.env, rig.Env{"INPUT_SCHEMA_DATA_TYPE": "json", "SINK_TYPE": "kafka", "SINK_KAFKA_BROKERS": r.Kafka.Brokers, "SINK_KAFKA_TOPIC": target})
	equal(t, "the written values", valuesOf(r.Kafka.Read(target)), slices.Repeat([]string{"1"}, 49))
	equal(t, "the dead letters", mapped(dlq.letters(), deadLetter.offsetAndType), []string{"10 SINK_NON_RETRYABLE_ERROR"})
	contains(t, dlq.letters()[0].Error, "max.message.bytes")
}
