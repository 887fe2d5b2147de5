package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

// statsDValues returns the values that a worker has sent, by their series without the prefix and the
// group. It first waits until the values of one series add up to total.
func statsDValues(r *rig.Rig, worker *rig.Worker, series string, total int) (values map[string][]int) {
	r.Await(series, func() bool {
		values = map[string][]int{}
		for _, line := range worker.StatsD.Lines() {
			name, rest, _ := strings.Cut(strings.Replace(strings.TrimPrefix(line, "firehose_"), ",consumer_group_id="+r.Kafka.Group, "", 1), ":")
			text, _, _ := strings.Cut(rest, "|")
			n, _ := strconv.Atoi(text)
			values[name] = append(values[name], n)
		}
		return sumOf(values[series]) == total
	})
	return values
}

func sumOf(values []int) (sum int) {
	for _, n := range values {
		sum += n
	}
	return sum
}

// awaitCounts waits until the series that begin with one of the prefixes are exactly the wanted ones, with those sums.
func awaitCounts(t *testing.T, r *rig.Rig, worker *rig.Worker, want map[string]int, prefixes ...string) {
	t.Helper()
	var values map[string][]int
	for series, total := range want {
		values = statsDValues(r, worker, series, total)
	}
	got := map[string]int{}
	for series := range values {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(series, prefix) }) {
			got[series] = sumOf(values[series])
		}
	}
	equal(t, "the counts", got, want)
}

// The wanted values follow from Java Firehose's SinkWithRetry and SinkWithDlq.
func TestStatsDCountsARetriedRecordOnceAsJavaDoes(t *testing.T) {
	r := newRig(t)
	var failures atomic.Int32
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if id := request.IDs()[0]; id == 1 || id == 0 && failures.Add(1) <= 2 {
			return rig.Reply{Status: http.StatusInternalServerError}
		}
		return rig.OK
	})
	r.Kafka.Produce(orders(3)...)
	worker := r.Start(rig.PerRecord, newFileDLQ(t).env, exitAtEnd, rig.Env{"RETRY_MAX_ATTEMPTS": "3"})
	worker.WaitClean()
	awaitCounts(t, r, worker, map[string]int{
		"retry_messages_total,type=TOTAL,error_type=DEFAULT_ERROR":   2,
		"retry_messages_total,type=SUCCESS":                          1,
		"retry_messages_total,type=FAILURE,error_type=DEFAULT_ERROR": 1,
		"retry_attempts_total":                                       5,
		"dlq_messages_total,type=TOTAL,error_type=DEFAULT_ERROR":     1,
		"dlq_messages_total,type=SUCCESS":                            1,
		"dlq_retry_attempts_total":                                   1,
	}, "retry_messages", "retry_attempts", "dlq_", "error_event")
}

func TestStatsDCountsEachRecordOfASplitBatchOnce(t *testing.T) {
	r := newRig(t)
	r.Endpoint.Answer(refuse(map[int]int{5: http.StatusInternalServerError}))
	r.Kafka.Produce(orders(8)...)
	worker := r.Start(rig.Batched, exitAtEnd, rig.Env{"RETRY_MAX_ATTEMPTS": "6", "RETRY_EXPONENTIAL_BACKOFF_MAX_MS": "10", "SINK_HTTP_BATCH_SIZE": "8", "SINK_HTTP_BATCH_DURATION": "1s"})
	equal(t, "the balance", worker.WaitClean(), rig.Balance{Consumed: 8, Delivered: 7, Dropped: 1})
	awaitCounts(t, r, worker, map[string]int{
		"retry_messages_total,type=TOTAL,error_type=DEFAULT_ERROR":   8,
		"retry_messages_total,type=SUCCESS":                          7,
		"retry_messages_total,type=FAILURE,error_type=DEFAULT_ERROR": 1,
	}, "retry_messages", "sink_messages_drop")
}

func TestStatsDCountsADeadLetterOnceHoweverOftenItsWriteFails(t *testing.T) {
	r := newRig(t)
	_, env := kafkaDLQ(r) // the topic does not exist, so writes fail
	r.Kafka.Produce(values("\xff")...)
	worker := r.Start(rig.PerRecord, env, rig.Env{"DLQ_KAFKA_RETRY_BACKOFF_MS": "1", "DLQ_RETRY_MAX_ATTEMPTS": "2", "DLQ_RETRY_FAIL_AFTER_MAX_ATTEMPT_ENABLE": "true"})
	exitsWith(t, worker, 1)
	awaitCounts(t, r, worker, map[string]int{
		"dlq_messages_total,type=TOTAL,error_type=DESERIALIZATION_ERROR":   1,
		"dlq_messages_total,type=FAILURE,error_type=DESERIALIZATION_ERROR": 1,
		"dlq_retry_attempts_total":                                         3,
	}, "dlq_")
}

func TestStatsDTakesLatenciesBeforeEveryAttemptAndProcessTimeAcrossThem(t *testing.T) {
	r := newRig(t)
	r.Endpoint.Answer(failFirst(2, rig.Unavailable))
	records := orders(1)
	records[0].Timestamp = time.Now().Add(-time.Hour)
	r.Kafka.Produce(records...)
	worker := r.Start(rig.PerRecord, exitAtEnd, rig.Env{"RETRY_BACKOFF": "constant", "RETRY_EXPONENTIAL_BACKOFF_INITIAL_MS": "200"})
	worker.WaitClean()
	const latency, lifetime, process = "pipeline_end_latency_milliseconds", "pipeline_execution_lifetime_milliseconds", "source_kafka_partitions_process_milliseconds"
	var values map[string][]int
	r.Await("three latencies and one process time", func() bool {
		values = statsDValues(r, worker, "sink_messages_total,type=TOTAL", 3)
		return len(values[latency]) == 3 && len(values[lifetime]) == 3 && len(values[process]) == 1
	})
	if slices.Min(values[latency]) < 3_600_000 || values[process][0] < 200 {
		t.Errorf("latencies %v and process time %v, for a record that is an hour old and has waited for two retries", values[latency], values[process])
	}
}
