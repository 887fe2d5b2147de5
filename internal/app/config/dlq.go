package config

// DLQ holds the settings of the dead-letter queue.
type DLQ struct {
	Enable       bool    `envconfig:"SINK_ENABLE" java:"true" default:"false" desc:"Write records that cannot be delivered to a dead-letter queue (DLQ)."`
	Writer       string  `envconfig:"WRITER_TYPE" java:"true" default:"log" words:"log,kafka,file,blob_storage" desc:"Where dead letters are written. log only logs them. Required with DLQ_SINK_ENABLE=true, unless ERROR_TYPES_FOR_DLQ is the only other setting for the DLQ."`
	Brokers      List    `envconfig:"KAFKA_BROKERS" java:"true" when:"WRITER_TYPE=kafka" desc:"The brokers' addresses as host:port, separated by commas. Required with DLQ_WRITER_TYPE=kafka."`
	Topic        string  `envconfig:"KAFKA_TOPIC" java:"true" default:"firehose-retry-topic" when:"WRITER_TYPE=kafka" desc:"The topic for dead letters. It must already exist."`
	FilePath     string  `envconfig:"FILE_PATH" when:"WRITER_TYPE=file" desc:"The file for dead letters, written as one JSON object per line. Required with DLQ_WRITER_TYPE=file."`
	MaxAttempts  int     `envconfig:"RETRY_MAX_ATTEMPTS" java:"true" default:"2147483647" when:"RETRY_FAIL_AFTER_MAX_ATTEMPT_ENABLE=true" desc:"The maximum number of retries of a failed write to the DLQ. It applies only with DLQ_RETRY_FAIL_AFTER_MAX_ATTEMPT_ENABLE=true."`
	FailAfterMax bool    `envconfig:"RETRY_FAIL_AFTER_MAX_ATTEMPT_ENABLE" java:"true" default:"false" desc:"Stop the worker when a write still fails after DLQ_RETRY_MAX_ATTEMPTS retries. If false, the worker retries until the write succeeds."`
	Blob         BlobDLQ `when:"WRITER_TYPE=blob_storage"`
}
