package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
)

func TestARequestIsNotRepeatedWhileItsResponseCannotBeStored(t *testing.T) {
	markLong(t)
	t.Parallel()
	r := rig.New(t, rig.Config{EmbeddedBrokers: 1}) // it does not create a missing topic
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply { return jsonReply("to " + string(request.Body)) })
	r.Kafka.Produce(keyed("a=1", "a=2")...)
	worker := r.Start(jsonInput, rig.Env{"RESPONSE_KAFKA_TOPIC": r.Kafka.Topic + "-responses", "RESPONSE_KAFKA_RETRIES": "1"})
	r.Await("the status page to name the cause", func() bool {
		_, page := worker.Admin("/status")
		return strings.Contains(page, "The worker has waited for the response topic")
	})
	equal(t, "the requests so far", r.Endpoint.Received(), 1)
	equal(t, "the record is committed", r.Kafka.Committed(0) > 0, false)
	topic, _ := createResponseTopic(r)
	r.Await("the commit", func() bool { return r.Kafka.Committed(0) == 2 })
	equal(t, "the requests", bodies(r.Endpoint.Requests()), []string{"1", "2"})
	equal(t, "the responses", valuesOf(r.Kafka.Read(topic)), []string{"to 1", "to 2"})
	contains(t, worker.Output(), "is back")
	equal(t, "the balance", worker.Stop(), rig.Balance{Consumed: 2, Delivered: 2})
}

func TestAResponseThatWasCutIsMarked(t *testing.T) {
	for limit, env := range map[int]rig.Env{1_000_000: nil, 2000: {"RESPONSE_KAFKA_MAX_BODY_BYTES": "2000"}, 3000: {"RESPONSE_KAFKA_MAX_REQUEST_SIZE": "3000"}} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			r := newRig(t)
			topic, responses := createResponseTopic(r)
			r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
				return []rig.Reply{jsonReply(strings.Repeat("x", 2_000_000)), rig.Unavailable, {Status: http.StatusNoContent}}[min(request.Number, 3)-1]
			})
			deliver(r, values("1", "2"), jsonInput, responses, env)
			stored := r.Kafka.Read(topic)
			equal(t, "the responses", mapped(stored, func(r *kgo.Record) string {
				return fmt.Sprintf("%s %q %v %v", headerOf(r, "firehose-status"), headerOf(r, "firehose-truncated"), r.Key == nil, r.Value == nil)
			}), []string{`200 "true" true false`, `204 "" true false`})
			if size := len(stored[0].Value); size > limit || size < limit-300 {
				t.Errorf("%d bytes are stored", size)
			}
		})
	}
}

func TestABatchsResponseListsItsRecords(t *testing.T) {
	r := newRig(t)
	topic, responses := createResponseTopic(r)
	deliver(r, keyed("a=[1,2]", "b=[3]"), throughJQ(".[]"), responses, fullBatch(3))
	equal(t, "the responses", mapped(r.Kafka.Read(topic), func(r *kgo.Record) string {
		return string(r.Key) + " " + headerOf(r, "firehose-output") + " " + headerOf(r, "firehose-batch")
	}), []string{fmt.Sprintf("a 1/2 %s/0/0#1,%[1]s/0/0#2,%[1]s/0/1", r.Kafka.Topic)})
}

func TestAStopCommitsNoRecordWhoseResponseIsNotStored(t *testing.T) {
	markLong(t)
	t.Parallel()
	r := rig.New(t, rig.Config{EmbeddedBrokers: 1})
	r.Kafka.Produce(values("1")...)
	worker := r.Start(jsonInput, rig.Env{"RESPONSE_KAFKA_TOPIC": "missing", "RESPONSE_KAFKA_RETRIES": "1", "APPLICATION_SHUTDOWN_TIMEOUT_MS": "6000"})
	worker.AwaitOutput("waiting for the response_topic")
	equal(t, "the balance", worker.Stop(), rig.Balance{Consumed: 1, Abandoned: 1})
	equal(t, "the record is committed", r.Kafka.Committed(0) > 0, false)
}

func TestAResponseThatItsTopicRefusesMakesADeadLetter(t *testing.T) {
	r := newRig(t)
	dlq, topic := newFileDLQ(t), r.Kafka.Topic+"-small"
	r.Kafka.CreateTopic(topic, 1, map[string]string{"max.message.bytes": "1000"})
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply { return jsonReply(strings.Repeat(string(request.Body), 200)) })
	requests := deliver(r, values("1234567890", "1"), jsonInput, dlq.env, rig.Env{"RESPONSE_KAFKA_TOPIC": topic})
	equal(t, "the requests", bodies(requests), []string{"1234567890", "1"})
	equal(t, "the responses", valuesOf(r.Kafka.Read(topic)), []string{strings.Repeat("1", 200)})
	equal(t, "the letters", mapped(dlq.letters(), deadLetter.offsetAndType), []string{"0 SINK_NON_RETRYABLE_ERROR"})
	contains(t, dlq.letters()[0].Error, "the endpoint has accepted the record")
}
