package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/record"
)

func send(t *testing.T, brokers []string, properties props, messages ...*sarama.ProducerMessage) error {
	t.Helper()
	config := must(Producer(testPrefix, with(props{"RETRY_BACKOFF_MS": "1"}, properties))).Config
	producer := NewLazyProducer(brokers, config)
	return errors.Join(producer.Send(t.Context(), messages), producer.Close())
}

func read(t *testing.T, brokers []string, count int) (records []*kgo.Record) {
	t.Helper()
	client := must(kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(testTopic)))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatal(err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

func TestProducerNeverSettlesForFewerAcks(t *testing.T) {
	settings := must(Producer(testPrefix, props{"ACKS": "1", "RETRIES": "2147483647", "BUFFER_MEMORY": "33554432"}))
	if p := settings.Config.Producer; p.RequiredAcks != sarama.WaitForAll || !p.Idempotent || p.Retry.Max != maxProducerRetries {
		t.Errorf("acks %d, idempotent %t, retries %d", p.RequiredAcks, p.Idempotent, p.Retry.Max)
	}
	wantWords(t, strings.Join(settings.Warnings, "\n"), `KAFKA_ACKS="1": raised to all`)

	_, err := Producer(testPrefix, props{"TRANSACTIONAL_ID": "a", "COMPRESSION_TYPE": "brotli", "PARTITIONER_CLASS": "com.example.Ours"})
	wantError(t, err, "KAFKA_TRANSACTIONAL_ID", "none, gzip, snappy, lz4, zstd", "DefaultPartitioner, RoundRobinPartitioner")
}

func TestKeysLandWhereJavaPutsThemInEveryCodec(t *testing.T) {
	const count = 20
	javas := kgo.StickyKeyPartitioner(nil).ForTopic(testTopic)
	for code, codec := range []string{"none", "GZIP", "snappy", "lz4", "zstd"} {
		brokers := startBroker(t)
		var messages Messages
		for i := range count {
			messages.Add(testTopic, fmt.Appendf(nil, "key-%d", i), []byte("value"), nil)
		}
		if err := send(t, brokers, props{"COMPRESSION_TYPE": codec, "LINGER_MS": "5"}, messages.List...); err != nil {
			t.Fatal(err)
		}
		for _, r := range read(t, brokers, count) {
			if want := javas.Partition(r, 4); int(r.Partition) != want || int(r.Attrs.CompressionType()) != code {
				t.Errorf("%s: %s is in partition %d with codec %d, want %d and %d", codec, r.Key, r.Partition, r.Attrs.CompressionType(), want, code)
			}
		}
	}
}

func TestMessageIsACopyThatKeepsNullAndEmptyApart(t *testing.T) {
	brokers := startBroker(t)
	reused := []byte("abc")
	message := newMessage(testTopic, []byte{}, nil, []record.Header{{Name: reused[:1], Value: reused[1:]}, {Name: reused[2:]}})
	clear(reused)
	if err := send(t, brokers, nil, message); err != nil {
		t.Fatal(err)
	}
	got := read(t, brokers, 1)[0]
	wantHeaders := []kgo.RecordHeader{{Key: "a", Value: []byte("bc")}, {Key: "c"}}
	if got.Key == nil || len(got.Key) > 0 || got.Value != nil || !reflect.DeepEqual(got.Headers, wantHeaders) {
		t.Errorf("key %#v, value %#v, headers %q", got.Key, got.Value, got.Headers)
	}
}

func TestFailedSendSaysWhatToCheck(t *testing.T) {
	brokers := startBroker(t)
	wantError(t, send(t, brokers, nil, newMessage("absent", nil, []byte("a"), nil)), "topics are not created on sight")
	wantError(t, send(t, brokers, props{"MAX_REQUEST_SIZE": "100"}, newMessage(testTopic, nil, make([]byte, 200), nil)), "MAX_REQUEST_SIZE")

	closed := must(net.Listen("tcp", "127.0.0.1:0"))
	_ = closed.Close()
	wantError(t, send(t, []string{closed.Addr().String()}, nil, newMessage(testTopic, nil, nil, nil)), "nothing listens there")
}

func TestSendToASilentBrokerEndsWithItsContext(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	producer := NewLazyProducer([]string{silent.Addr().String()}, must(Producer(testPrefix, props{"RETRY_BACKOFF_MS": "1"})).Config)
	defer producer.Close()
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := producer.Send(ctx, []*sarama.ProducerMessage{newMessage(testTopic, nil, nil, nil)}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func newMessage(topic string, key, value []byte, headers []record.Header) *sarama.ProducerMessage {
	var messages Messages
	messages.Add(topic, key, value, headers)
	return messages.List[0]
}

func TestRecordsWithoutAKeyGoInRunsToEveryPartition(t *testing.T) {
	const count = 160
	brokers := startBroker(t)
	var messages Messages
	for range count {
		messages.Add(testTopic, nil, make([]byte, stickyBytes/20), nil)
	}
	if err := send(t, brokers, nil, messages.List...); err != nil {
		t.Fatal(err)
	}
	runs, used := 0, map[int32]bool{}
	for i, message := range messages.List {
		if used[message.Partition] = true; i == 0 || message.Partition != messages.List[i-1].Partition {
			runs++
		}
	}
	if runs != 8 || len(used) != 4 {
		t.Errorf("%d runs in %d partitions, want 8 in 4", runs, len(used))
	}
}
