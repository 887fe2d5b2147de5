// Package config turns a map of environment variables into settings. Each
// setting is declared once, in this file, and docs/settings.md is generated from
// these declarations.
//
// Besides envconfig's tags, a field may have:
//
//	words     the allowed values, which are matched in any letter case
//	min, max  the bounds of a number
//	java      marks a setting that Java Firehose also has; ${NAME} and %% are replaced in its value
//	v2default the default with SINK_TYPE=httpv2
//
// A field of struct type is a group of settings. Its prefix tag is put before
// the name of each setting in the group.
package config

import (
	"cmp"
	"strings"
	"time"
)

// Settings are the settings of a worker, or of one of its routes.
type Settings struct {
	Pipeline    Pipeline    `title:"Source and sink"`
	Kafka       Kafka       `title:"Kafka source" prefix:"SOURCE_KAFKA_"`
	Schema      Schema      `title:"Schema"`
	Filter      Filter      `title:"Filters" prefix:"FILTER_"`
	Transform   Transform   `title:"Transform" prefix:"TRANSFORM_"`
	HTTP        HTTPSink    `title:"HTTP sink" prefix:"SINK_HTTP_"`
	V2          HTTPV2Sink  `title:"httpv2 sink"`
	KafkaSink   KafkaSink   `title:"Kafka sink" prefix:"SINK_KAFKA_"`
	Retry       Retry       `title:"Retries and failures"`
	DLQ         DLQ         `title:"Dead letters" prefix:"DLQ_"`
	Inbound     Inbound     `title:"HTTP and file sources" prefix:"SOURCE_HTTP_"`
	Poll        Poll        `title:"Poll source" prefix:"SOURCE_HTTP_POLL_"`
	Application Application `title:"The process"`

	// Route is the route's name. It is empty if these are the settings of the whole worker.
	Route string
	// These hold the properties of the Kafka clients. A key is the variable's name without its prefix.
	ConsumerProperties, ProducerProperties, DLQProperties map[string]string
	// Warnings describe settings that are allowed but may not do what the user intended.
	Warnings []string

	// TextFiles maps the name of each program or template that was given as a file to that file's path.
	// The setting is empty until SetText is called.
	TextFiles map[string]string

	// given maps the name of each setting that is set to the variable that set it.
	given map[string]string
}

// Pipeline chooses the source and the sink.
type Pipeline struct {
	Source   string `envconfig:"SOURCE_TYPE" default:"kafka" words:"kafka,http,http_poll,file" desc:"Where records come from."`
	FilePath string `envconfig:"SOURCE_FILE_PATH" desc:"The file that the file source reads. Use - for standard input."`
	Sink     string `envconfig:"SINK_TYPE" java:"true" words:"http,httpv2,log,kafka" desc:"Where records are sent. Required, except with SOURCE_HTTP_REPLY=echo."`
}

// Kafka holds the settings of the Kafka source.
type Kafka struct {
	Brokers        List   `envconfig:"BROKERS" java:"true" desc:"The brokers' addresses as host:port, separated by commas. Required."`
	Topic          string `envconfig:"TOPIC" java:"true" desc:"The topics to read, as a regular expression that must match a topic's whole name. Required."`
	Group          string `envconfig:"CONSUMER_GROUP_ID" java:"true" desc:"The consumer group. Required."`
	Mode           string `envconfig:"CONSUMER_MODE" java:"true" default:"sync" words:"sync,async" desc:"With async, SINK_HTTP_ORDERING defaults to none instead of key."`
	MaxPollRecords int    `envconfig:"CONSUMER_CONFIG_MAX_POLL_RECORDS" java:"true" default:"500" min:"1" desc:"The default of SINK_HTTP_BATCH_SIZE, and the largest batch of the Kafka and log sinks."`
}

// Schema holds the settings that say how records are decoded.
type Schema struct {
	DataType     string    `envconfig:"INPUT_SCHEMA_DATA_TYPE" java:"true" default:"protobuf" words:"protobuf,json" desc:"The encoding of Kafka values. The other sources use SOURCE_HTTP_FORMAT instead."`
	Class        string    `envconfig:"INPUT_SCHEMA_PROTO_CLASS" java:"true" desc:"The protobuf message type of the value. Give its full proto name, or its name under java_package."`
	KeyClass     string    `envconfig:"INPUT_SCHEMA_PROTO_KEY_CLASS" desc:"The protobuf message type of the key, or the word string or bytes."`
	Paths        List      `envconfig:"INPUT_SCHEMA_PROTO_PATH" desc:"Descriptor sets, .proto files, or folders that hold them. They are used instead of a schema registry."`
	AllowUnknown bool      `envconfig:"INPUT_SCHEMA_PROTO_ALLOW_UNKNOWN_FIELDS_ENABLE" java:"true" default:"true" desc:"If false, a record that has fields which are not in the schema fails with UNKNOWN_FIELDS_ERROR."`
	Mapping      string    `envconfig:"INPUT_SCHEMA_PROTO_TO_COLUMN_MAPPING" java:"true" desc:"A JSON object that maps field numbers to the names of headers or query parameters."`
	ParserMode   string    `envconfig:"KAFKA_RECORD_PARSER_MODE" java:"true" default:"message" words:"message,key" desc:"Whether the fields in a URL are read from the record's value (message) or from its key. With the httpv2 and log sinks, this also applies to the body."`
	Stencil      Stencil   `prefix:"SCHEMA_REGISTRY_STENCIL_"`
	Confluent    Confluent `prefix:"SCHEMA_REGISTRY_CONFLUENT_"`
}

// Stencil holds the settings of the Stencil schema registry.
type Stencil struct {
	Enable      bool    `envconfig:"ENABLE" java:"true" default:"false" desc:"Load the schema from Stencil."`
	URL         URL     `envconfig:"URLS" java:"true" desc:"The URL of the schema in Stencil."`
	Strategy    string  `envconfig:"REFRESH_STRATEGY" java:"true" default:"VERSION_BASED_REFRESH" desc:"VERSION_BASED_REFRESH lists the versions at URL/versions and fetches the highest. Any other value, such as LONG_POLLING, fetches the URL itself."`
	AutoRefresh bool    `envconfig:"CACHE_AUTO_REFRESH" java:"true" default:"false" desc:"Fetch the schema again after the TTL, and when a record has unknown fields. With the httpv2 and log sinks, the default is true."`
	TTL         Millis  `envconfig:"CACHE_TTL_MS" java:"true" default:"900000" min:"1" desc:"The time between refreshes of the schema."`
	Timeout     Millis  `envconfig:"FETCH_TIMEOUT_MS" java:"true" default:"10000" min:"1" desc:"The timeout of one request to Stencil."`
	Retries     int     `envconfig:"FETCH_RETRIES" java:"true" default:"4" desc:"How many times a request is retried within one fetch. If the worker cannot continue without the schema, it repeats the whole fetch until it succeeds."`
	Backoff     Millis  `envconfig:"FETCH_BACKOFF_MIN_MS" java:"true" default:"100" desc:"The wait before the first retry of a request to Stencil."`
	Headers     Headers `envconfig:"FETCH_HEADERS" java:"true" desc:"Headers to send to Stencil."`
	Token       Secret  `envconfig:"FETCH_AUTH_BEARER_TOKEN" java:"true" desc:"A bearer token to send to Stencil."`
	TLS         TLS     `prefix:"TLS_"`
}

// Confluent holds the settings of Confluent's schema registry.
type Confluent struct {
	URL      URL    `envconfig:"URL" desc:"The URL of a Confluent schema registry. If it is set, records are read in Confluent's wire format."`
	Username string `envconfig:"USERNAME" desc:"The user name for Basic authentication with the registry."`
	Password Secret `envconfig:"PASSWORD" desc:"The password for Basic authentication with the registry."`
	TLS      TLS    `prefix:"TLS_"`
}

// Filter holds the settings that choose which records are sent.
type Filter struct {
	Engine          string `envconfig:"ENGINE" java:"true" default:"no_op" words:"no_op,json,timestamp,jexl,cel" desc:"The kind of filter. no_op keeps every record."`
	Source          string `envconfig:"DATA_SOURCE" java:"true" default:"message" words:"message,key" desc:"Whether the filter reads the record's value (message) or its key."`
	Class           string `envconfig:"SCHEMA_PROTO_CLASS" java:"true" desc:"The protobuf message type that the filter decodes. By default, it is the input's class."`
	DropUndecodable bool   `envconfig:"DROP_DESERIALIZATION_ERROR" java:"true" default:"false" desc:"If true, a record that the filter cannot decode is filtered out instead of failing."`
	JEXL            string `envconfig:"JEXL_EXPRESSION" java:"true" desc:"A JEXL expression. The filter keeps the records for which it is true."`
	CEL             string `envconfig:"CEL_EXPRESSION" desc:"A CEL expression that can use the variables message, key and headers. The filter keeps the records for which it is true."`
	JSONSchema      string `envconfig:"JSON_SCHEMA" java:"true" desc:"A JSON Schema. The filter keeps the records that are valid under it."`
	Format          string `envconfig:"ESB_MESSAGE_FORMAT" java:"true" words:"json,protobuf" desc:"The encoding of the data that the filter reads. By default, it is the input's encoding."`
	TimestampField  string `envconfig:"TIMESTAMP_PROTO_FIELD_NAME" java:"true" default:"event_timestamp" desc:"The field that the timestamp filter reads."`
	PastSeconds     int    `envconfig:"TIMESTAMP_PAST_WINDOW_SECONDS" java:"true" default:"604800" desc:"The timestamp filter keeps a record only if its time is at most this many seconds in the past."`
	FutureSeconds   int    `envconfig:"TIMESTAMP_FUTURE_WINDOW_SECONDS" java:"true" default:"604800" desc:"The timestamp filter keeps a record only if its time is at most this many seconds in the future."`
}

// Transform holds the settings that reshape a record.
type Transform struct {
	JQ string `envconfig:"JQ" file:"true" desc:"A jq program that runs after the filter. Each of its outputs is sent in place of the record."`
}

// HTTPSink holds the settings of the HTTP sink. With SINK_TYPE=httpv2, their
// names start with SINK_HTTPV2_. Settings that Java Firehose does not have are
// then also accepted with the prefix SINK_HTTP_.
type HTTPSink struct {
	URL              string       `envconfig:"SERVICE_URL" java:"url" desc:"The endpoint's URL. It may contain fields of the record. Required, except with SINK_HTTP_DESTINATIONS_FILE."`
	Destination      string       `envconfig:"DESTINATION" desc:"A template, such as {$.tenant}, that names a record's destination. Each destination has its own circuit breaker and limits, and a key keeps its order only within one. By default, the destination is the URL's host."`
	DestinationsFile string       `envconfig:"DESTINATIONS_FILE" desc:"A JSON file that gives each destination its url, and optionally headers, signing_secret, rate_limit and max_connections. It replaces SINK_HTTP_SERVICE_URL, and is read again when it changes."`
	EscapeURL        bool         `envconfig:"URL_ESCAPE_ENABLE" default:"true" desc:"Escape the fields that are put into the URL. Set it to false if a field holds a complete path or URL."`
	AllowedHosts     List         `envconfig:"ALLOWED_HOSTS" desc:"Patterns for the hosts that requests may go to. Required if the URL's host can come from a field."`
	Method           string       `envconfig:"REQUEST_METHOD" java:"true" default:"PUT" words:"PUT,POST,PATCH,DELETE" desc:"The HTTP method of the requests."`
	Timeout          Millis       `envconfig:"REQUEST_TIMEOUT_MS" java:"true" default:"10000" min:"1" desc:"The timeout of one attempt, from connecting to reading the response."`
	Connections      Connections  `envconfig:"MAX_CONNECTIONS" default:"10" desc:"The maximum number of requests in flight, to all destinations together: from 1 to 10000, or auto, which starts at 10 and adapts up to 512."`
	Adaptive         bool         `envconfig:"ADAPTIVE_CONCURRENCY_ENABLE" default:"true" desc:"Send a destination fewer requests at once after a 429, a 503 or a timeout, and more again after successes."`
	MaxAge           Millis       `envconfig:"CONNECTION_MAX_AGE_MS" default:"300000" desc:"The age at which connections are replaced, so that the worker follows DNS changes. With 0, they are never replaced."`
	Headers          Headers      `envconfig:"HEADERS" java:"true" desc:"Headers to send, as Name:value pairs separated by commas or as a JSON object. Values may contain fields of the record."`
	Forward          List         `envconfig:"FORWARD_HEADERS" desc:"The names of the record headers to send as HTTP headers, or * for all of them."`
	ForwardURL       bool         `envconfig:"FORWARD_TARGET_ENABLE" default:"false" desc:"Use the method of the inbound request, and add its path and query to the URL."`
	ContentType      string       `envconfig:"CONTENT_TYPE" desc:"The Content-Type of the requests. By default, it depends on the body format."`
	Format           string       `envconfig:"DATA_FORMAT" java:"true" default:"proto" words:"proto,json,message,raw,csv" desc:"The format of the request body. With a source other than Kafka, the default is raw."`
	Body             string       `envconfig:"JSON_BODY_TEMPLATE" file:"true" java:"true" desc:"A template for a JSON body. It may contain fields of the record."`
	ParseOption      string       `envconfig:"JSON_BODY_TEMPLATE_PARSE_OPTION" java:"true" desc:"How the body template evaluates paths, in particular missing ones: SUPPRESS_EXCEPTIONS, DEFAULT_PATH_LEAF_TO_NULL, ALWAYS_RETURN_LIST or REQUIRE_PROPERTIES."`
	Typecast         string       `envconfig:"SERIALIZER_JSON_TYPECAST" java:"true" desc:"A JSON list of type conversions to apply to the body. Each has a jsonPath and a type."`
	SimpleDates      bool         `envconfig:"SIMPLE_DATE_FORMAT_ENABLE" java:"true" default:"true" desc:"If true, the json format prints timestamps as simple dates, such as Mar 5, 2024 2:07:09 PM."`
	DateScope        string       `envconfig:"SIMPLE_DATE_FORMAT_SCOPE" default:"all" words:"all,root" desc:"Which timestamps are printed as simple dates: all of them, or only the top-level fields (root), as in Java Firehose."`
	CSVColumns       List         `envconfig:"CSV_COLUMNS" desc:"The paths of the fields that become CSV columns. By default, these are the top-level fields."`
	CSVHeader        bool         `envconfig:"CSV_HEADER_ENABLE" default:"true" desc:"Start each CSV body with a row of column names."`
	DeleteBody       bool         `envconfig:"DELETE_BODY_ENABLE" java:"true" default:"true" desc:"Whether a DELETE request has a body."`
	Tombstone        string       `envconfig:"TOMBSTONE" default:"skip" words:"skip,delete,fail" desc:"What to do with a record whose value is null. If this is unset, the proto format at a constant URL sends such a record instead of skipping it."`
	ParamSource      string       `envconfig:"PARAMETER_SOURCE" java:"true" default:"disabled" words:"disabled,none,message,key" desc:"Whether the fields of INPUT_SCHEMA_PROTO_TO_COLUMN_MAPPING are read from the record's value (message) or from its key. With disabled or none, they are not sent."`
	ParamPlace       string       `envconfig:"PARAMETER_PLACEMENT" java:"true" default:"header" words:"header,query" desc:"Whether the mapped fields are sent as headers or as query parameters."`
	ParamClass       string       `envconfig:"PARAMETER_SCHEMA_PROTO_CLASS" java:"true" desc:"The protobuf message type from which the mapped fields are read."`
	Mode             string       `envconfig:"REQUEST_MODE" default:"auto" words:"auto,single,batch" desc:"Whether a request holds one record or a batch. auto uses batches if any batch setting is given. With the http sink, it also uses them for the proto and json envelopes at a constant URL."`
	BatchFormat      string       `envconfig:"BATCH_FORMAT" default:"json_array" words:"json_array,ndjson" desc:"How the records of a batch are joined into one body."`
	BatchSize        int          `envconfig:"BATCH_SIZE" min:"1" desc:"The maximum number of records in a batch. By default, it is SOURCE_KAFKA_CONSUMER_CONFIG_MAX_POLL_RECORDS."`
	BatchBytes       int          `envconfig:"BATCH_MAX_BYTES" default:"10485760" min:"1" desc:"The maximum size of a batch's body, before compression. A larger record is sent in a request of its own."`
	BatchWait        Duration     `envconfig:"BATCH_DURATION" desc:"How long to wait for a batch to fill, such as 100ms. By default, the worker sends the records that it has without waiting."`
	Compression      string       `envconfig:"COMPRESSION" default:"none" words:"none,gzip,zstd" desc:"How request bodies are compressed."`
	Threshold        int          `envconfig:"COMPRESSION_THRESHOLD_BYTES" default:"1024" desc:"Bodies smaller than this are not compressed."`
	Ordering         string       `envconfig:"ORDERING" default:"key" words:"key,partition,none" desc:"Which records are delivered in order: those with the same key, those of the same partition, or none. This applies to every sink."`
	Success          StatusRanges `envconfig:"SUCCESS_STATUS_CODE_RANGES" default:"200-299" desc:"The statuses that count as success. A status listed here is a success even if another range also lists it."`
	Retry            StatusRanges `envconfig:"RETRY_STATUS_CODE_RANGES" java:"true" default:"400-600" desc:"The statuses after which a request is retried."`
	Split            StatusRanges `envconfig:"BATCH_SPLIT_STATUS_CODE_RANGES" default:"400,413,422" desc:"The statuses after which a batch is split in half, to find the record that the endpoint refuses."`
	Log              StatusRanges `envconfig:"REQUEST_LOG_STATUS_CODE_RANGES" java:"true" default:"400-499" v2default:"400-600" desc:"The statuses for which the request is logged, with its credentials masked."`
	Breaker          bool         `envconfig:"CIRCUIT_BREAKER_ENABLE" default:"true" desc:"While a destination is down, send it only one probe a second."`
	BreakerHold      Millis       `envconfig:"CIRCUIT_BREAKER_HOLD_MS" default:"300000" desc:"How long an open circuit breaker keeps back records that get a status outside the retry ranges, such as 404. After that, they go to the DLQ or are dropped. With 0, none is kept back."`
	RateLimit        float64      `envconfig:"RATE_LIMIT" desc:"The maximum number of requests per second from this worker. By default, there is no limit."`
	Idempotency      string       `envconfig:"IDEMPOTENCY_HEADER" desc:"The name of a header in which to send an idempotency key. The key is the same whenever the same records are sent."`
	Signing          Secret       `envconfig:"SIGNING_SECRET" desc:"The key with which requests are signed, following the Standard Webhooks specification."`
	Probe            string       `envconfig:"VALIDATION_METHOD" default:"none" words:"none,HEAD,GET,OPTIONS" desc:"The method of a request that checks at startup that the endpoint can be reached. A response with any status passes the check."`
	Client           Client
}

// Client holds the credentials and TLS settings of an HTTP client.
type Client struct {
	Version  string `envconfig:"VERSION" default:"auto" words:"auto,1.1,2" desc:"The version of HTTP. With auto, it is 2 if the server offers that in the TLS handshake. With 2, a URL without TLS is assumed to speak it too."`
	AuthType string `envconfig:"AUTH_TYPE" default:"none" words:"none,basic,bearer" desc:"The kind of credentials to send."`
	Username string `envconfig:"AUTH_USERNAME" desc:"The user name for Basic authentication."`
	Password Secret `envconfig:"AUTH_PASSWORD" desc:"The password for Basic authentication."`
	Token    Secret `envconfig:"AUTH_TOKEN" desc:"The token for bearer authentication."`
	TLS      TLS    `prefix:"TLS_"`
	OAuth2   OAuth2 `prefix:"OAUTH2_"`
}

// OAuth2 holds the settings of the client credentials grant.
type OAuth2 struct {
	Enable bool   `envconfig:"ENABLE" java:"true" default:"false" desc:"Get access tokens with the OAuth2 client credentials grant."`
	URL    URL    `envconfig:"ACCESS_TOKEN_URL" java:"true" desc:"The URL of the token endpoint. Required with OAuth2."`
	ID     string `envconfig:"CLIENT_NAME" java:"true" default:"client_name" desc:"The client id."`
	Secret Secret `envconfig:"CLIENT_SECRET" java:"true" default:"client_secret" desc:"The client secret."`
	Scope  string `envconfig:"SCOPE" java:"true" desc:"The scope to request, sent exactly as given. If SINK_HTTP_OAUTH2_SCOPE is unset, the http sink sends the word scope, as Java Firehose does. Set it to an empty value to send no scope."`
	Style  string `envconfig:"AUTH_STYLE" default:"body" words:"body,header" desc:"Whether the client id and secret are sent in the form body or in a Basic Authorization header."`
	Params Form   `envconfig:"PARAMS" desc:"Extra form fields for the token request, such as audience=x&resource=y."`
	TLS    TLS    `prefix:"TLS_"`
}

// TLS holds a client's TLS settings.
type TLS struct {
	CA         string `envconfig:"CA" desc:"The certificate of a private CA to trust, as a path or inline PEM."`
	Cert       string `envconfig:"CERT" desc:"A client certificate, as a path or inline PEM."`
	Key        Secret `envconfig:"KEY" desc:"The private key of the client certificate, as a path or inline PEM."`
	SkipVerify bool   `envconfig:"SKIP_VERIFY" default:"false" desc:"Do not verify the server's certificate, so that any server is trusted."`
	// These two allow what Java allows and Go does not.
	RSAKeyExchange bool `envconfig:"RSA_KEY_EXCHANGE_ENABLE" default:"false" desc:"Also offer cipher suites with RSA key exchange, for a server that has no others. They have no forward secrecy."`
	CommonName     bool `envconfig:"COMMON_NAME_ENABLE" default:"false" desc:"If the server's certificate has no DNS name or IP address as a subject alternative name, compare the host with its common name (CN). The other checks still apply."`
}

// HTTPV2Sink holds the settings that only SINK_TYPE=httpv2 has.
type HTTPV2Sink struct {
	BodyMode        string `envconfig:"SINK_HTTPV2_REQUEST_BODY_MODE" java:"true" default:"raw" words:"raw,json,message,templatized_json" desc:"The format of the request body."`
	HeadersTemplate string `envconfig:"SINK_HTTPV2_HEADERS_TEMPLATE" java:"true" desc:"A JSON object of headers. It may contain fields of the record."`
	HeadersSource   string `envconfig:"SINK_HTTPV2_HEADERS_PARAMETER_SOURCE" java:"true" default:"message" words:"message,key" desc:"Whether the fields in the headers template are read from the record's value (message) or from its key."`
	QueryTemplate   string `envconfig:"SINK_HTTPV2_QUERY_TEMPLATE" java:"true" desc:"A JSON object of query parameters. It may contain fields of the record."`
	QuerySource     string `envconfig:"SINK_HTTPV2_QUERY_PARAMETER_SOURCE" java:"true" default:"message" words:"message,key" desc:"Whether the fields in the query template are read from the record's value (message) or from its key."`
	Defaults        bool   `envconfig:"SINK_HTTPV2_DEFAULT_FIELD_VALUE_ENABLE" java:"true" default:"true" desc:"Whether a template that prints a message includes its unset fields, with their default values."`
	AddMetadata     bool   `envconfig:"SINK_ADD_METADATA_ENABLED" java:"true" default:"false" desc:"Add the record's metadata to raw and json bodies."`
	Metadata        List   `envconfig:"SINK_METADATA_COLUMNS_TYPES" java:"true" desc:"The metadata to add, as name=type pairs separated by commas."`
	JSONStrings     bool   `envconfig:"SINK_CONNECTOR_SCHEMA_JSON_PARSER_STRING_MODE_ENABLED" java:"true" default:"true" desc:"Convert the values in JSON input to strings."`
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
	Rate         float64    `envconfig:"RETRY_EXPONENTIAL_BACKOFF_RATE" java:"true" default:"2" min:"1" desc:"With exponential backoff, each wait is the previous one multiplied by this factor."`
	Max          Millis     `envconfig:"RETRY_EXPONENTIAL_BACKOFF_MAX_MS" java:"true" default:"60000" desc:"The longest wait between retries."`
	Jitter       bool       `envconfig:"RETRY_JITTER_ENABLE" default:"true" desc:"Vary each wait at random by up to 20%."`
	MaxAttempts  int        `envconfig:"RETRY_MAX_ATTEMPTS" java:"true" default:"2147483647" desc:"The maximum number of retries after the first attempt. The default means that retries never end."`
	MaxAge       Millis     `envconfig:"RETRY_MAX_AGE_MS" desc:"A failing record that is older than this, by its timestamp, has no attempts left. That also applies to records that wait for an open circuit breaker. By default, there is no limit."`
	FailAfterMax bool       `envconfig:"RETRY_FAIL_AFTER_MAX_ATTEMPTS_ENABLE" java:"true" default:"false" desc:"Stop the worker when a request still fails after RETRY_MAX_ATTEMPTS retries."`
	ForFailing   ErrorTypes `envconfig:"ERROR_TYPES_FOR_FAILING" java:"true" desc:"The error types that stop the worker."`
	ForRetry     ErrorTypes `envconfig:"ERROR_TYPES_FOR_RETRY" java:"true" desc:"The error types that are retried."`
	ForDLQ       ErrorTypes `envconfig:"ERROR_TYPES_FOR_DLQ" java:"true" desc:"The error types whose records go to the DLQ."`
}

// DLQ holds the settings of the dead-letter queue.
type DLQ struct {
	Enable       bool   `envconfig:"SINK_ENABLE" java:"true" default:"false" desc:"Write records that cannot be delivered to a dead-letter queue (DLQ)."`
	Writer       string `envconfig:"WRITER_TYPE" java:"true" default:"log" words:"log,kafka,file" desc:"Where dead letters are written."`
	Brokers      List   `envconfig:"KAFKA_BROKERS" java:"true" desc:"The brokers' addresses as host:port, separated by commas. Required with DLQ_WRITER_TYPE=kafka."`
	Topic        string `envconfig:"KAFKA_TOPIC" java:"true" default:"firehose-retry-topic" desc:"The topic for dead letters. It must already exist."`
	FilePath     string `envconfig:"FILE_PATH" desc:"The file for dead letters, written as one JSON object per line. Required with DLQ_WRITER_TYPE=file."`
	MaxAttempts  int    `envconfig:"RETRY_MAX_ATTEMPTS" java:"true" default:"2147483647" desc:"The maximum number of retries of a failed write to the DLQ. It applies only with DLQ_RETRY_FAIL_AFTER_MAX_ATTEMPT_ENABLE=true."`
	FailAfterMax bool   `envconfig:"RETRY_FAIL_AFTER_MAX_ATTEMPT_ENABLE" java:"true" default:"false" desc:"Stop the worker when a write still fails after DLQ_RETRY_MAX_ATTEMPTS retries. If false, the worker retries until the write succeeds."`
}

// Inbound holds the settings of the webhook source. The poll and file sources
// also use the settings about input formats and size limits.
type Inbound struct {
	Address       string `envconfig:"ADDRESS" default:":8080" desc:"The address on which the webhook source listens."`
	Routes        List   `envconfig:"ROUTES" desc:"The names of the routes. To give one route its own value for a setting, put the route's name first, as in GITHUB_SOURCE_HTTP_PATH."`
	Paths         List   `envconfig:"PATH" desc:"The URL paths to accept. A path that ends in * matches every path with that prefix. By default, any path is accepted."`
	Methods       List   `envconfig:"METHODS" default:"POST" desc:"The HTTP methods to accept, or * for all of them."`
	AuthHeader    string `envconfig:"AUTH_HEADER" desc:"The header in which callers must send the token. By default, they must send it as a bearer token in Authorization."`
	AuthToken     Secret `envconfig:"AUTH_TOKEN" desc:"The token that callers must send."`
	Username      string `envconfig:"AUTH_USERNAME" desc:"The user name that callers must send with Basic authentication."`
	Password      Secret `envconfig:"AUTH_PASSWORD" desc:"The password that callers must send with Basic authentication."`
	TLSCert       string `envconfig:"TLS_CERT" desc:"The server certificate, as a path or inline PEM. If it is set, the listener uses TLS."`
	TLSKey        Secret `envconfig:"TLS_KEY" desc:"The private key of the server certificate, as a path or inline PEM."`
	TLSClientCA   string `envconfig:"TLS_CLIENT_CA" desc:"If this is set, callers must present a client certificate that this CA has signed."`
	MaxBodyBytes  int    `envconfig:"MAX_BODY_BYTES" default:"5242880" min:"1" desc:"The maximum size of a body, both before and after decompression, and of a line in a file. For the poll source, the default is 10000000."`
	MaxRecords    int    `envconfig:"MAX_RECORDS" default:"50000" min:"1" desc:"The maximum number of records in one request or polled response."`
	MaxConcurrent int    `envconfig:"MAX_CONCURRENT_REQUESTS" default:"256" min:"1" desc:"The maximum number of requests that are handled at the same time."`
	MaxWaiting    int    `envconfig:"BUFFER_SIZE" default:"1000" desc:"The maximum number of requests that wait to be handled. Further requests get status 429."`
	ReadTimeout   Millis `envconfig:"READ_TIMEOUT_MS" default:"10000" min:"1" desc:"How long a caller may take to send its request. Time that the request spends waiting to be handled is not counted."`
	Reply         string `envconfig:"REPLY" default:"ack" words:"ack,accept,echo,sink" desc:"When and how a request is answered. ack answers once its records are settled, and accept once they are in memory. echo returns the rendered records, and sink returns the endpoint's response."`
	SuccessStatus int    `envconfig:"SUCCESS_STATUS" min:"200" max:"299" desc:"The status of a successful response. The default is 202 with SOURCE_HTTP_REPLY=accept, and 200 otherwise."`
	AckTimeout    Millis `envconfig:"ACK_TIMEOUT_MS" default:"30000" min:"1" desc:"If a request's records are not settled within this time, it gets status 503 and the worker stops trying to deliver them."`
	EmptyBody     string `envconfig:"EMPTY_BODY" default:"skip" words:"skip,reject" desc:"How an empty body is answered: skip gives status 200, and reject gives 400."`
	Format        string `envconfig:"FORMAT" default:"json" words:"json,csv,protobuf,avro,parquet,string,bytes" desc:"The format of a body or file. With SOURCE_HTTP_REPLY=sink, the default is bytes."`
	Framing       string `envconfig:"FRAMING" default:"none" words:"none,newline,array" desc:"How the records in a body or file are separated. For the file source, the default is newline."`
	CSVDelimiter  string `envconfig:"CSV_DELIMITER" default:"," desc:"The delimiter between CSV cells: one character, or the word tab."`
	CSVHeader     bool   `envconfig:"CSV_HEADER_ENABLE" default:"true" desc:"Whether the first CSV row holds the column names. If false, SOURCE_HTTP_FIELDS must name the columns."`
	Fields        string `envconfig:"FIELDS" desc:"A JSON list of fields that each record is checked against. Each entry has a name, a type and, optionally, nullable."`
	AvroSchema    string `envconfig:"AVRO_SCHEMA" desc:"The schema for Avro values that are not in a container file, as a path or as the schema itself."`
	BadData       string `envconfig:"BAD_DATA" default:"reject" words:"reject,drop,dlq,fail" desc:"What to do with a record that cannot be read."`
}

// Poll holds the settings of the poll source.
type Poll struct {
	URL         URL     `envconfig:"URL" desc:"The URL to poll. Required."`
	Interval    Millis  `envconfig:"INTERVAL_MS" default:"5000" min:"1" desc:"The wait between polls."`
	Timeout     Millis  `envconfig:"TIMEOUT_MS" default:"30000" min:"1" desc:"The timeout of one poll."`
	Method      string  `envconfig:"METHOD" default:"GET" words:"GET,POST" desc:"The HTTP method of a poll."`
	Body        string  `envconfig:"BODY" desc:"The request body of a poll."`
	Headers     Headers `envconfig:"HEADERS" desc:"Headers to send, as Name:value pairs separated by commas or as a JSON object."`
	Probe       string  `envconfig:"VALIDATION_METHOD" default:"HEAD" words:"HEAD,none" desc:"The method of a request that checks at startup that the server can be reached. A response with any status passes the check."`
	Conditional bool    `envconfig:"CONDITIONAL_ENABLE" default:"true" desc:"Send If-None-Match and If-Modified-Since, with the values from the last response whose records were all settled."`
	OnError     string  `envconfig:"ON_ERROR" default:"retry" words:"retry,drop,dlq,fail" desc:"What to do when a poll fails."`
	Client      Client
}

// Application holds the settings of the process as a whole.
type Application struct {
	BufferBytes     int    `envconfig:"APPLICATION_BUFFER_MAX_BYTES" default:"16777216" min:"1024" desc:"The memory limit for records that have been read but are not settled yet."`
	ShutdownTimeout Millis `envconfig:"APPLICATION_SHUTDOWN_TIMEOUT_MS" default:"25000" min:"1" desc:"How long a graceful shutdown may take."`
	ExitAtEnd       bool   `envconfig:"APPLICATION_DRAIN_ENABLE" default:"false" desc:"Exit with code 0 once all the records that the source held at startup are settled."`
	AdminAddress    string `envconfig:"APPLICATION_ADMIN_ADDRESS" default:":9464" desc:"The address on which /healthz, /readyz, /metrics and /status are served. The word off disables them."`
	LogLevel        string `envconfig:"LOG_LEVEL" java:"true" default:"info" words:"trace,debug,info,warn,warning,error" desc:"The lowest level that is logged."`
	LogFormat       string `envconfig:"LOG_FORMAT" words:"json,text" desc:"The format of the logs. The default is text on a terminal, and json otherwise."`
	StatsD          bool   `envconfig:"METRIC_STATSD_ENABLE" default:"true" desc:"Send StatsD metrics, under the names that Java Firehose uses."`
	StatsDHost      string `envconfig:"METRIC_STATSD_HOST" java:"true" default:"localhost" desc:"The host of the StatsD server."`
	StatsDPort      int    `envconfig:"METRIC_STATSD_PORT" java:"true" default:"8125" min:"1" max:"65535" desc:"The UDP port of the StatsD server."`
	StatsDTags      List   `envconfig:"METRIC_STATSD_TAGS" java:"true" desc:"Tags to add to every StatsD metric, as name=value or name:value."`
}

// DrainBudget limits read-ahead. It is the longest time that sending the queued
// records of one healthy key may take, because a drain has to finish them. It is
// only a small part of the shutdown timeout, because the engine can only estimate
// how fast the endpoint responds.
func (a Application) DrainBudget() time.Duration {
	return min(a.ShutdownTimeout.Duration()/10, 2500*time.Millisecond)
}

// ServesAdmin reports whether the admin server is on.
func (a Application) ServesAdmin() bool { return !strings.EqualFold(a.AdminAddress, "off") }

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
