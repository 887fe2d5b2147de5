// Package config turns a map of environment variables into settings. Each
// setting is declared once, as a field below Settings, and docs/reference/settings.md is generated from
// these declarations.
//
// Besides envconfig's tags, a field may have:
//
//	words     the allowed values, which are matched in any letter case
//	template  allows a template besides the words
//	url       marks a URL template that is read like SINK_HTTP_SERVICE_URL
//	min, max  the bounds of a number
//	java      marks a setting that Java Firehose also has; ${NAME} and %% are replaced in its value
//	file      allows NAME_FILE, which gives the text in a file
//	process   marks a setting that is the same for all routes
//	when      the condition under which the setting has an effect; otherwise it is named in a warning (see conditions.go)
//	also      another condition under which it has an effect, whatever the when tags say
//	needs     one comparison, without which the setting is refused
//	decides   whether the setting can change a Kafka record's key or its destination, or changes nothing of them.
//	          It is required, because a checkpoint that was made under another value could skip records.
//
// A field of struct type is a group of settings. Its prefix tag is put before the name of each
// setting in the group, and its when and decides tags apply to each. A map with the tag
// properties collects the variables with that prefix for a Kafka client.
package config

import "cmp"

// Settings are the settings of a worker, or of one of its routes.
type Settings struct {
	Pipeline    Pipeline    `title:"Source and sink"`
	Kafka       Kafka       `title:"Kafka source" prefix:"SOURCE_KAFKA_" when:"SOURCE_TYPE=kafka"`
	Schema      Schema      `title:"Schema"`
	Filter      Filter      `title:"Filters" prefix:"FILTER_" when:"ENGINE!=no_op" decides:"nothing"`
	Transform   Transform   `title:"Transform" prefix:"TRANSFORM_"`
	HTTP        HTTPSink    `title:"HTTP sink" prefix:"SINK_HTTP_" when:"httpSink"`
	V2          HTTPV2Sink  `title:"httpv2 sink" when:"notEcho SINK_TYPE=httpv2"`
	Response    Response    `title:"Response topic" prefix:"RESPONSE_KAFKA_" when:"httpSink TOPIC" decides:"nothing"`
	KafkaSink   KafkaSink   `title:"Kafka sink" prefix:"SINK_KAFKA_" when:"notEcho SINK_TYPE=kafka" decides:"nothing"`
	Retry       Retry       `title:"Retries and failures" decides:"nothing"`
	DLQ         DLQ         `title:"Dead letters" prefix:"DLQ_" when:"SINK_ENABLE=true" decides:"nothing"`
	Inbound     Inbound     `title:"HTTP and file sources" prefix:"SOURCE_HTTP_" when:"SOURCE_TYPE!=kafka" decides:"nothing"`
	Poll        Poll        `title:"Poll source" prefix:"SOURCE_HTTP_POLL_" when:"SOURCE_TYPE=http_poll" decides:"nothing"`
	State       State       `title:"State of the poll and file sources" prefix:"SOURCE_STATE_" when:"SOURCE_TYPE=http_poll,file" decides:"nothing"`
	Application Application `title:"The process" decides:"nothing"`

	// Route is the route's name. It is empty if these are the settings of the whole worker.
	Route string
	// These hold the properties of the Kafka clients. A key is the variable's name without its prefix.
	ConsumerProperties map[string]string `properties:"SOURCE_KAFKA_CONSUMER_CONFIG_" when:"SOURCE_TYPE=kafka"`
	ProducerProperties map[string]string `properties:"SINK_KAFKA_PRODUCER_CONFIG_" when:"notEcho SINK_TYPE=kafka"`
	DLQProperties      map[string]string `properties:"DLQ_KAFKA_" when:"DLQ_SINK_ENABLE=true DLQ_WRITER_TYPE=kafka"`
	StateProperties    map[string]string `properties:"SOURCE_STATE_KAFKA_PRODUCER_CONFIG_" when:"SOURCE_TYPE=http_poll,file SOURCE_STATE_KAFKA_TOPIC SOURCE_STATE_KAFKA_BROKERS"`
	// Warnings describe settings that are allowed but may not do what the user intended.
	Warnings []string
	// Misspelt has those of the warnings that are about a name which is not a setting.
	Misspelt []string

	// TextFiles maps the name of each program or template that was given as a file to that file's path.
	// The setting is empty until SetText is called.
	TextFiles map[string]string

	// fields are the settings in the order of their declaration, and declared has them by name.
	fields, properties []*field
	declared           map[string]*field
	// given maps the name of each setting that is set to the variable that set it.
	given map[string]string
	// givenProperties is like given, for the properties of the Kafka clients.
	givenProperties map[string]string
	// forOtherSink is like given, for the unset settings that have a variable with the other HTTP sink's prefix.
	forOtherSink map[string]string
	// awaitChoice has the variables that are refused until a choice is made. They need no warning besides.
	awaitChoice []string
	// missing has the variables that are refused for being unset.
	missing []string
}

// Pipeline chooses the source and the sink.
type Pipeline struct {
	Source   string `envconfig:"SOURCE_TYPE" default:"kafka" words:"kafka,http,http_poll,file" process:"true" decides:"nothing" desc:"Where records come from."`
	FilePath string `envconfig:"SOURCE_FILE_PATH" when:"SOURCE_TYPE=file" decides:"nothing" desc:"The file that the file source reads. Use - for standard input."`
	Sink     string `envconfig:"SINK_TYPE" java:"true" words:"http,httpv2,log,kafka" when:"notEcho" decides:"destination" desc:"Where records are sent. Required, except with SOURCE_HTTP_REPLY=echo."`
}

// Kafka holds the settings of the Kafka source.
type Kafka struct {
	Brokers        List   `envconfig:"BROKERS" java:"true" decides:"nothing" desc:"The brokers' addresses as host:port, separated by commas. Required."`
	Topic          string `envconfig:"TOPIC" java:"true" decides:"nothing" desc:"The topics to read, as a regular expression that must match a topic's whole name. Required."`
	Group          string `envconfig:"CONSUMER_GROUP_ID" java:"true" also:"always" decides:"nothing" desc:"The consumer group. Required."`
	Mode           string `envconfig:"CONSUMER_MODE" java:"true" default:"sync" words:"sync,async" also:"always" decides:"key" desc:"With async, SINK_HTTP_ORDERING defaults to none instead of key."`
	MaxPollRecords int    `envconfig:"CONSUMER_CONFIG_MAX_POLL_RECORDS" java:"true" default:"500" min:"1" also:"always" decides:"nothing" desc:"The default of SINK_HTTP_BATCH_SIZE, and the largest batch of the Kafka and log sinks."`
}

// Filter holds the settings that choose which records are sent.
type Filter struct {
	Engine          string `envconfig:"ENGINE" java:"true" default:"no_op" words:"no_op,json,timestamp,jexl,cel" desc:"The kind of filter. no_op keeps every record."`
	Source          string `envconfig:"DATA_SOURCE" java:"true" default:"message" words:"message,key" desc:"Whether the filter reads the record's value (message) or its key."`
	Class           string `envconfig:"SCHEMA_PROTO_CLASS" java:"true" desc:"The protobuf message type that the filter decodes. By default, it is the input's class."`
	DropUndecodable bool   `envconfig:"DROP_DESERIALIZATION_ERROR" java:"true" default:"false" desc:"If true, a record that the filter cannot decode is filtered out instead of failing."`
	JEXL            string `envconfig:"JEXL_EXPRESSION" java:"true" when:"ENGINE=jexl" desc:"A JEXL expression. The filter keeps the records for which it is true."`
	CEL             string `envconfig:"CEL_EXPRESSION" when:"ENGINE=cel" desc:"A CEL expression that can use the variables message, key, headers and envelope. The filter keeps the records for which it is true."`
	JSONSchema      string `envconfig:"JSON_SCHEMA" java:"true" when:"ENGINE=json" desc:"A JSON Schema. The filter keeps the records that are valid under it."`
	Format          string `envconfig:"ESB_MESSAGE_FORMAT" java:"true" words:"json,protobuf" desc:"The encoding of the data that the filter reads. By default, it is the input's encoding."`
	TimestampField  string `envconfig:"TIMESTAMP_PROTO_FIELD_NAME" java:"true" default:"event_timestamp" when:"ENGINE=timestamp" desc:"The field that the timestamp filter reads."`
	PastSeconds     int    `envconfig:"TIMESTAMP_PAST_WINDOW_SECONDS" java:"true" default:"604800" when:"ENGINE=timestamp" desc:"The timestamp filter keeps a record only if its time is at most this many seconds in the past."`
	FutureSeconds   int    `envconfig:"TIMESTAMP_FUTURE_WINDOW_SECONDS" java:"true" default:"604800" when:"ENGINE=timestamp" desc:"The timestamp filter keeps a record only if its time is at most this many seconds in the future."`
}

// Transform holds the settings that reshape a record.
type Transform struct {
	JQ string `envconfig:"JQ" file:"true" decides:"destination" desc:"A jq program that runs after the filter. Each of its outputs is sent in place of the record."`
}

// KafkaSink holds the settings of the Kafka sink.
type KafkaSink struct {
	Brokers List   `envconfig:"BROKERS" desc:"The brokers' addresses as host:port, separated by commas. Required."`
	Topic   string `envconfig:"TOPIC" desc:"The topic to write to. It must already exist. Required."`
	Key     string `envconfig:"KEY" desc:"A template for the record's key. By default, a record keeps the key that it has."`
	Format  string `envconfig:"DATA_FORMAT" default:"raw" words:"raw,proto" desc:"raw writes the value unchanged. proto encodes a JSON value as the message type INPUT_SCHEMA_PROTO_CLASS."`
}

// Retry holds the settings that decide what happens after a failure.
type Retry struct {
	Backoff      string     `envconfig:"RETRY_BACKOFF" default:"exponential" words:"exponential,linear,constant" desc:"How the wait between retries grows."`
	Initial      Millis     `envconfig:"RETRY_EXPONENTIAL_BACKOFF_INITIAL_MS" java:"true" default:"10" desc:"The wait before the first retry. Despite the name, this also applies to linear and constant backoff."`
	Rate         float64    `envconfig:"RETRY_EXPONENTIAL_BACKOFF_RATE" java:"true" default:"2" min:"1" when:"RETRY_BACKOFF=exponential" desc:"With exponential backoff, each wait is the previous one multiplied by this factor."`
	Max          Millis     `envconfig:"RETRY_EXPONENTIAL_BACKOFF_MAX_MS" java:"true" default:"60000" desc:"The longest wait between retries."`
	Jitter       bool       `envconfig:"RETRY_JITTER_ENABLE" default:"true" desc:"Vary each wait at random by up to 20%."`
	MaxAttempts  int        `envconfig:"RETRY_MAX_ATTEMPTS" java:"true" default:"2147483647" desc:"The maximum number of retries after the first attempt. Failures that are blamed on the destination or on another record of the batch do not count. The default means that retries never end."`
	MaxAge       Millis     `envconfig:"RETRY_MAX_AGE_MS" desc:"A failing record that is older than this, by its timestamp, has no attempts left. That also applies to records that wait for an open circuit breaker. By default, there is no limit."`
	FailAfterMax bool       `envconfig:"RETRY_FAIL_AFTER_MAX_ATTEMPTS_ENABLE" java:"true" default:"false" desc:"Stop the worker when a request still fails after RETRY_MAX_ATTEMPTS retries."`
	ForFailing   ErrorTypes `envconfig:"ERROR_TYPES_FOR_FAILING" java:"true" desc:"The error types that stop the worker."`
	ForRetry     ErrorTypes `envconfig:"ERROR_TYPES_FOR_RETRY" java:"true" desc:"The error types that are retried."`
	ForDLQ       ErrorTypes `envconfig:"ERROR_TYPES_FOR_DLQ" java:"true" when:"DLQ_SINK_ENABLE=true" desc:"The error types whose records go to the DLQ."`
}

// InboundTopic returns the topic name given to records that do not come from Kafka.
func (s *Settings) InboundTopic() string { return cmp.Or(s.Route, s.Pipeline.Source) }

// IsSet reports whether the user gave a setting.
func (s *Settings) IsSet(name string) bool { return s.given[name] != "" }

// Variable returns the name of the variable that set a setting. If the setting is
// unset, it returns the name that the setting has with the sink type in use.
func (s *Settings) Variable(name string) string {
	if variable := s.given[name]; variable != "" {
		return variable
	}
	return s.spelling(name)
}
