package kafkaclient

import (
	"math"
	"slices"
	"strings"

	"github.com/IBM/sarama"
)

var (
	acks = Property{Name: "ACKS", Default: "all",
		Meaning: "Use all, or its other name -1. The values 0 and 1 could lose a settled record, so the worker logs a warning and uses all instead"}
	idempotence = Property{Name: "ENABLE_IDEMPOTENCE", Default: "true",
		Meaning: "Set it to false if the cluster denies idempotent writes. A retried request may then write its records twice"}
	producerRetries = Property{Name: "RETRIES", Default: "5",
		Meaning: "How many times the Kafka client retries a failed write. The value is limited to the range 1 to 10. After that, the worker's own retries apply"}
	compression = Property{Name: "COMPRESSION_TYPE", Default: "none",
		Meaning: "none, gzip, snappy, lz4 or zstd"}
	linger = Property{Name: "LINGER_MS", Default: "1",
		Meaning: "How long a request waits for more records before it is sent"}
	batchSize = Property{Name: "BATCH_SIZE", Default: "65536",
		Meaning: "A request is sent before LINGER_MS has passed once it has this many bytes"}
	maxRequestSize = Property{Name: "MAX_REQUEST_SIZE", Default: "1048576",
		Meaning: "The maximum size of a record, and of a request, in bytes before compression. Raising it does not make batches larger. A value above 99 MiB counts as 99 MiB"}
	partitioner = Property{Name: "PARTITIONER_CLASS", Default: "DefaultPartitioner",
		Meaning: "DefaultPartitioner chooses the same partition for a key as Java's producer. RoundRobinPartitioner and UniformStickyPartitioner ignore keys"}
	ignoreKeys = Property{Name: "PARTITIONER_IGNORE_KEYS", Default: "false",
		Meaning: "Whether the default partitioner ignores keys"}
	producerRequestTimeout = Property{Name: "REQUEST_TIMEOUT_MS", Default: "30000",
		Meaning: "The longest wait for the replicas to acknowledge a write"}
	producerMetadataAge = Property{Name: "METADATA_MAX_AGE_MS", Default: "300000",
		Meaning: "How often to look for new partitions"}
)

var producerNames = propertyNames{
	supported: []Property{
		acks, idempotence, producerRetries, compression, linger, batchSize, maxRequestSize,
		partitioner, ignoreKeys, producerRequestTimeout, producerMetadataAge,
	},
	ignored: strings.Fields(`
		BROKERS TOPIC KEY_SERIALIZER VALUE_SERIALIZER BUFFER_MEMORY MAX_BLOCK_MS DELIVERY_TIMEOUT_MS
		MAX_IN_FLIGHT_REQUESTS_PER_CONNECTION METADATA_MAX_IDLE_MS TRANSACTION_TIMEOUT_MS CLIENT_RACK
		PARTITIONER_ADAPTIVE_PARTITIONING_ENABLE PARTITIONER_AVAILABILITY_TIMEOUT_MS`),
	warned: map[string]string{
		"COMPRESSION_GZIP_LEVEL": "the codec's default level is used",
		"COMPRESSION_LZ4_LEVEL":  "the codec's default level is used",
		"COMPRESSION_ZSTD_LEVEL": "the codec's default level is used",
	},
	refused: map[string]string{"TRANSACTIONAL_ID": "records are not written in transactions"},
}

// ProducerProperties lists the properties that [Producer] supports.
func ProducerProperties() []Property {
	return slices.Concat(producerNames.supported, sharedNames.supported)
}

// maxProducerRetries is small because sarama's retries cannot be interrupted.
const maxProducerRetries = 10

// maxRequestBytes leaves room below the 100 MiB that sarama can encode, and that a broker reads by default.
const maxRequestBytes = 99 << 20

// Producer returns the settings of a producer whose success means that all
// in-sync replicas have the record. Files and errors are as for [Consumer].
func Producer(prefix string, properties map[string]string) (*Settings, error) {
	r := &reader{prefix: prefix, values: properties}
	checkNames(r, producerNames, sharedNames)
	config := newConfig(r)
	config.Metadata.RefreshFrequency = r.millis(producerMetadataAge, 1)
	// With more than one request in flight, a retried batch could be written after a later one.
	config.Net.MaxOpenRequests = 1

	producer := &config.Producer
	producer.Return.Successes = true
	producer.RequiredAcks = sarama.WaitForAll
	if !choose(r, acks, []choice[bool]{{"all", true}, {"-1", true}, {"1", false}, {"0", false}}) {
		r.warn(acks, "raised to all, since a record is settled once it is written")
	}
	producer.Idempotent = r.flag(idempotence)
	producer.Retry.Max = int(min(max(r.number(producerRetries, 0, math.MaxInt32), 1), maxProducerRetries))
	producer.Retry.Backoff = config.Metadata.Retry.Backoff
	// These settings apply to the request for a producer id, which sarama would otherwise try 50 times.
	producer.Transaction.Retry.Max, producer.Transaction.Retry.Backoff = producer.Retry.Max, producer.Retry.Backoff
	producer.Timeout = r.millis(producerRequestTimeout, 1)
	config.Net.WriteTimeout = producer.Timeout
	config.Net.ReadTimeout = producer.Timeout + answerMargin

	producer.Partitioner = choosePartitioner(r)
	producer.MaxMessageBytes = int(min(r.size(maxRequestSize, 1), maxRequestBytes))
	producer.Compression = choose(r, compression, []choice[sarama.CompressionCodec]{
		{"none", sarama.CompressionNone}, {"gzip", sarama.CompressionGZIP}, {"snappy", sarama.CompressionSnappy},
		{"lz4", sarama.CompressionLZ4}, {"zstd", sarama.CompressionZSTD},
	})
	// With a size but no wait, sarama would never send a batch that is smaller than the size.
	if wait, size := r.millis(linger, 0), r.size(batchSize, 0); wait > 0 && size > 0 {
		producer.Flush.Frequency, producer.Flush.Bytes = wait, int(size)
	}
	return finish(r, Settings{Config: config})
}

func choosePartitioner(r *reader) sarama.PartitionerConstructor {
	partitioners := []choice[sarama.PartitionerConstructor]{
		{"DefaultPartitioner", newStickyPartitioner(!r.flag(ignoreKeys))},
		{"RoundRobinPartitioner", sarama.NewRoundRobinPartitioner},
		{"UniformStickyPartitioner", newStickyPartitioner(false)},
	}
	class := trimPackage(trimPackage(r.text(partitioner), "org.apache.kafka.clients.producer"), "internals")
	chosen, found := lookUp(partitioners, class)
	if !found {
		r.refuse(partitioner, "must be one of %s", words(partitioners))
	}
	return chosen
}
