// Package config reads the settings from the environment. Each is declared
// once, here, and the reference is generated from these declarations.
//
// Besides envconfig's tags, a field may have:
//
//	words     the values that it takes, in any letter case
//	min, max  the bounds of a number
//	java      that Java Firehose has it too, so ${NAME} and %% are replaced
//	v2default its default under SINK_TYPE=httpv2
//
// A struct field is a group of settings, and its prefix tag starts their names.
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
	HTTP        HTTPSink    `title:"HTTP sink" prefix:"SINK_HTTP_"`
	V2          HTTPV2Sink  `title:"httpv2 sink"`
	KafkaSink   KafkaSink   `title:"Kafka sink" prefix:"SINK_KAFKA_"`
	Retry       Retry       `title:"Retries and failures"`
	DLQ         DLQ         `title:"Dead letters" prefix:"DLQ_"`
	Inbound     Inbound     `title:"HTTP and file sources" prefix:"SOURCE_HTTP_"`
	Poll        Poll        `title:"Poll source" prefix:"SOURCE_HTTP_POLL_"`
	Application Application `title:"The process"`

	// Route is the route's name, or empty.
	Route string
	// The properties of the Kafka clients, by the rest of their names.
	ConsumerProperties, ProducerProperties, DLQProperties map[string]string
	// Warnings are about settings that are allowed but may not do what was meant.
	Warnings []string

	// given maps the name of each setting that is set to the variable that set it.
	given map[string]string
}

// Pipeline chooses the two ends.
type Pipeline struct {
	Source   string `envconfig:"SOURCE_TYPE" default:"kafka" words:"kafka,http,http_poll,file" desc:"Where records come from."`
	FilePath string `envconfig:"SOURCE_FILE_PATH" desc:"The file source's file; - is standard input."`
	Sink     string `envconfig:"SINK_TYPE" java:"true" words:"http,httpv2,log,kafka" desc:"Where records go. Required, except with SOURCE_HTTP_REPLY=echo."`
}

// Kafka is the Kafka source.
type Kafka struct {
	Brokers        List   `envconfig:"BROKERS" java:"true" desc:"Addresses as host:port. Required."`
	Topic          string `envconfig:"TOPIC" java:"true" desc:"A regular expression that a topic's whole name must match. Required."`
	Group          string `envconfig:"CONSUMER_GROUP_ID" java:"true" desc:"The consumer group. Required."`
	Mode           string `envconfig:"CONSUMER_MODE" java:"true" default:"sync" words:"sync,async" desc:"With async, SINK_HTTP_ORDERING defaults to none."`
	MaxPollRecords int    `envconfig:"CONSUMER_CONFIG_MAX_POLL_RECORDS" java:"true" default:"500" min:"1" desc:"The default of SINK_HTTP_BATCH_SIZE."`
}

// Schema says how records are read.
type Schema struct {
	DataType     string    `envconfig:"INPUT_SCHEMA_DATA_TYPE" java:"true" default:"protobuf" words:"protobuf,json" desc:"What Kafka values are. Other sources follow SOURCE_HTTP_FORMAT."`
	Class        string    `envconfig:"INPUT_SCHEMA_PROTO_CLASS" java:"true" desc:"The value's message, by proto name or by java_package."`
	KeyClass     string    `envconfig:"INPUT_SCHEMA_PROTO_KEY_CLASS" desc:"The key's message, or string, or bytes."`
	Paths        List      `envconfig:"INPUT_SCHEMA_PROTO_PATH" desc:"Descriptor sets, .proto files or folders of them, instead of a registry."`
	AllowUnknown bool      `envconfig:"INPUT_SCHEMA_PROTO_ALLOW_UNKNOWN_FIELDS_ENABLE" java:"true" default:"true" desc:"If false, a record with fields that the schema lacks is an UNKNOWN_FIELDS_ERROR."`
	Mapping      string    `envconfig:"INPUT_SCHEMA_PROTO_TO_COLUMN_MAPPING" java:"true" desc:"A JSON object from field numbers to header or query names."`
	ParserMode   string    `envconfig:"KAFKA_RECORD_PARSER_MODE" java:"true" default:"message" words:"message,key" desc:"Where a dynamic URL's fields come from; also the body's under httpv2 and log."`
	Stencil      Stencil   `prefix:"SCHEMA_REGISTRY_STENCIL_"`
	Confluent    Confluent `prefix:"SCHEMA_REGISTRY_CONFLUENT_"`
}

// Stencil is the Stencil schema registry.
type Stencil struct {
	Enable      bool    `envconfig:"ENABLE" java:"true" default:"false" desc:"Load the schema from Stencil."`
	URL         URL     `envconfig:"URLS" java:"true" desc:"The schema's URL."`
	Strategy    string  `envconfig:"REFRESH_STRATEGY" java:"true" default:"VERSION_BASED_REFRESH" desc:"VERSION_BASED_REFRESH reads the highest of URL/versions. Any other word, such as LONG_POLLING, reads the URL itself."`
	AutoRefresh bool    `envconfig:"CACHE_AUTO_REFRESH" java:"true" default:"false" desc:"Refresh after the TTL, and when a record has unknown fields. On by default for httpv2 and log."`
	TTL         Millis  `envconfig:"CACHE_TTL_MS" java:"true" default:"900000" min:"1" desc:"The time between refreshes."`
	Timeout     Millis  `envconfig:"FETCH_TIMEOUT_MS" java:"true" default:"10000" min:"1" desc:"The time-out of one request."`
	Retries     int     `envconfig:"FETCH_RETRIES" java:"true" default:"4" desc:"Retries within one fetch. A fetch that is needed is repeated without end."`
	Backoff     Millis  `envconfig:"FETCH_BACKOFF_MIN_MS" java:"true" default:"100" desc:"The first wait between those retries."`
	Headers     Headers `envconfig:"FETCH_HEADERS" java:"true" desc:"Headers for Stencil."`
	Token       Secret  `envconfig:"FETCH_AUTH_BEARER_TOKEN" java:"true" desc:"A bearer token for Stencil."`
	TLS         TLS     `prefix:"TLS_"`
}

// Confluent is Confluent's schema registry.
type Confluent struct {
	URL      URL    `envconfig:"URL" desc:"Read records in Confluent's wire format, with schemas from this registry."`
	Username string `envconfig:"USERNAME" desc:"For Basic auth."`
	Password Secret `envconfig:"PASSWORD" desc:"For Basic auth."`
	TLS      TLS    `prefix:"TLS_"`
}

// Filter chooses the records to send.
type Filter struct {
	Engine          string `envconfig:"ENGINE" java:"true" default:"no_op" words:"no_op,json,timestamp,jexl,cel" desc:"The kind of filter."`
	Source          string `envconfig:"DATA_SOURCE" java:"true" default:"message" words:"message,key" desc:"What the filter reads."`
	Class           string `envconfig:"SCHEMA_PROTO_CLASS" java:"true" desc:"Its message. Defaults to the input's class."`
	DropUndecodable bool   `envconfig:"DROP_DESERIALIZATION_ERROR" java:"true" default:"false" desc:"Filter out records that the filter cannot decode."`
	JEXL            string `envconfig:"JEXL_EXPRESSION" java:"true" desc:"Keeps the records for which it is true."`
	CEL             string `envconfig:"CEL_EXPRESSION" desc:"Keeps the records for which it is true. It sees message, key and headers."`
	JSONSchema      string `envconfig:"JSON_SCHEMA" java:"true" desc:"Keeps the records that are valid under this JSON Schema."`
	Format          string `envconfig:"ESB_MESSAGE_FORMAT" java:"true" words:"json,protobuf" desc:"What the filter's bytes are. Defaults to the input's type."`
	TimestampField  string `envconfig:"TIMESTAMP_PROTO_FIELD_NAME" java:"true" default:"event_timestamp" desc:"The field that the timestamp filter reads."`
	PastSeconds     int    `envconfig:"TIMESTAMP_PAST_WINDOW_SECONDS" java:"true" default:"604800" desc:"How old that time may be."`
	FutureSeconds   int    `envconfig:"TIMESTAMP_FUTURE_WINDOW_SECONDS" java:"true" default:"604800" desc:"How far ahead it may be."`
}

// HTTPSink is the HTTP sink. Under SINK_TYPE=httpv2 its names start with
// SINK_HTTPV2_, and those that Java Firehose lacks may keep SINK_HTTP_.
type HTTPSink struct {
	URL          string       `envconfig:"SERVICE_URL" java:"url" desc:"The endpoint, constant or with fields. Required."`
	EscapeURL    bool         `envconfig:"URL_ESCAPE_ENABLE" default:"true" desc:"Set false for fields that hold a ready path or URL."`
	AllowedHosts List         `envconfig:"ALLOWED_HOSTS" desc:"Host patterns. Required when a field can choose the host."`
	Method       string       `envconfig:"REQUEST_METHOD" java:"true" default:"PUT" words:"PUT,POST,PATCH,DELETE" desc:"The method."`
	Timeout      Millis       `envconfig:"REQUEST_TIMEOUT_MS" java:"true" default:"10000" min:"1" desc:"The time-out of a whole attempt."`
	Connections  int          `envconfig:"MAX_CONNECTIONS" default:"10" min:"1" max:"10000" desc:"How many requests run at once."`
	MaxAge       Millis       `envconfig:"CONNECTION_MAX_AGE_MS" default:"300000" desc:"When connections are replaced, so that a DNS change is followed. 0 is never."`
	Headers      Headers      `envconfig:"HEADERS" java:"true" desc:"Name:value pairs separated by commas, or a JSON object. Values may hold fields."`
	Forward      List         `envconfig:"FORWARD_HEADERS" desc:"Record headers to send: names, or *."`
	ForwardURL   bool         `envconfig:"FORWARD_TARGET_ENABLE" default:"false" desc:"Send with the method, path and query of the inbound request."`
	ContentType  string       `envconfig:"CONTENT_TYPE" desc:"Follows the format by default."`
	Format       string       `envconfig:"DATA_FORMAT" java:"true" default:"proto" words:"proto,json,message,raw,csv" desc:"The body. For sources other than Kafka the default is raw."`
	Body         string       `envconfig:"JSON_BODY_TEMPLATE" java:"true" desc:"A JSON body with fields."`
	ParseOption  string       `envconfig:"JSON_BODY_TEMPLATE_PARSE_OPTION" java:"true" desc:"SUPPRESS_EXCEPTIONS, DEFAULT_PATH_LEAF_TO_NULL, ALWAYS_RETURN_LIST or REQUIRE_PROPERTIES."`
	Typecast     string       `envconfig:"SERIALIZER_JSON_TYPECAST" java:"true" desc:"A JSON list of casts, each with jsonPath and type."`
	SimpleDates  bool         `envconfig:"SIMPLE_DATE_FORMAT_ENABLE" java:"true" default:"true" desc:"The json format prints timestamps as Mar 5, 2024 2:07:09 PM."`
	DateScope    string       `envconfig:"SIMPLE_DATE_FORMAT_SCOPE" default:"all" words:"all,root" desc:"Which timestamps. Java Firehose converts only those at the root."`
	CSVColumns   List         `envconfig:"CSV_COLUMNS" desc:"Paths. Defaults to the top-level fields."`
	CSVHeader    bool         `envconfig:"CSV_HEADER_ENABLE" default:"true" desc:"Start each CSV body with the columns' names."`
	DeleteBody   bool         `envconfig:"DELETE_BODY_ENABLE" java:"true" default:"true" desc:"Whether DELETE has a body."`
	Tombstone    string       `envconfig:"TOMBSTONE" default:"skip" words:"skip,delete,fail" desc:"What a null value leads to. The proto envelope at a constant URL carries it unless this is set."`
	ParamSource  string       `envconfig:"PARAMETER_SOURCE" java:"true" default:"disabled" words:"disabled,none,message,key" desc:"Where mapped parameters come from."`
	ParamPlace   string       `envconfig:"PARAMETER_PLACEMENT" java:"true" default:"header" words:"header,query" desc:"Where they go."`
	ParamClass   string       `envconfig:"PARAMETER_SCHEMA_PROTO_CLASS" java:"true" desc:"Their message."`
	Mode         string       `envconfig:"REQUEST_MODE" default:"auto" words:"auto,single,batch" desc:"auto batches an envelope at a constant URL, and anything else once a batch setting is given."`
	BatchFormat  string       `envconfig:"BATCH_FORMAT" default:"json_array" words:"json_array,ndjson" desc:"How a batch is framed."`
	BatchSize    int          `envconfig:"BATCH_SIZE" min:"1" desc:"The most records in a batch. Defaults to MAX_POLL_RECORDS."`
	BatchBytes   int          `envconfig:"BATCH_MAX_BYTES" default:"10485760" min:"1" desc:"The largest body, before compression. A larger record goes alone."`
	BatchWait    Duration     `envconfig:"BATCH_DURATION" desc:"The longest wait for a batch to fill. By default, what is at hand is sent."`
	Compression  string       `envconfig:"COMPRESSION" default:"none" words:"none,gzip,zstd" desc:"The body's encoding."`
	Threshold    int          `envconfig:"COMPRESSION_THRESHOLD_BYTES" default:"1024" desc:"Smaller bodies are not compressed."`
	Ordering     string       `envconfig:"ORDERING" default:"key" words:"key,partition,none" desc:"Which records keep their order. It applies to every sink."`
	Success      StatusRanges `envconfig:"SUCCESS_STATUS_CODE_RANGES" default:"200-299" desc:"Statuses that settle a request. They win over the other ranges."`
	Retry        StatusRanges `envconfig:"RETRY_STATUS_CODE_RANGES" java:"true" default:"400-600" desc:"Statuses that are retried."`
	Split        StatusRanges `envconfig:"BATCH_SPLIT_STATUS_CODE_RANGES" default:"400,413,422" desc:"Statuses at which a batch is halved."`
	Log          StatusRanges `envconfig:"REQUEST_LOG_STATUS_CODE_RANGES" java:"true" default:"400-499" v2default:"400-600" desc:"Statuses whose requests are logged, with credentials masked."`
	Breaker      bool         `envconfig:"CIRCUIT_BREAKER_ENABLE" default:"true" desc:"Send only probes while the endpoint is down."`
	RateLimit    float64      `envconfig:"RATE_LIMIT" desc:"Requests a second, for this worker."`
	Idempotency  string       `envconfig:"IDEMPOTENCY_HEADER" desc:"A header whose value is the same whenever the same records are sent."`
	Signing      Secret       `envconfig:"SIGNING_SECRET" desc:"Signs requests by the Standard Webhooks scheme."`
	Probe        string       `envconfig:"VALIDATION_METHOD" default:"none" words:"none,HEAD,GET,OPTIONS" desc:"A probe at start, which any status passes."`
	Client       Client
}

// Client is how an HTTP client proves who it is, and whom it trusts.
type Client struct {
	AuthType string `envconfig:"AUTH_TYPE" default:"none" words:"none,basic,bearer" desc:"The kind of credentials."`
	Username string `envconfig:"AUTH_USERNAME" desc:"For basic."`
	Password Secret `envconfig:"AUTH_PASSWORD" desc:"For basic."`
	Token    Secret `envconfig:"AUTH_TOKEN" desc:"For bearer."`
	TLS      TLS    `prefix:"TLS_"`
	OAuth2   OAuth2 `prefix:"OAUTH2_"`
}

// OAuth2 is the client credentials grant.
type OAuth2 struct {
	Enable bool   `envconfig:"ENABLE" java:"true" default:"false" desc:"Use OAuth2 client credentials."`
	URL    URL    `envconfig:"ACCESS_TOKEN_URL" java:"true" desc:"The token endpoint. Required with OAuth2."`
	ID     string `envconfig:"CLIENT_NAME" java:"true" default:"client_name" desc:"The client id."`
	Secret Secret `envconfig:"CLIENT_SECRET" java:"true" default:"client_secret" desc:"The client secret."`
	Scope  string `envconfig:"SCOPE" java:"true" desc:"Sent as given. Unset, the http sink sends the word scope, as Java Firehose does; set to nothing, it sends none."`
	Style  string `envconfig:"AUTH_STYLE" default:"body" words:"body,header" desc:"Where the id and the secret go."`
	Params Form   `envconfig:"PARAMS" desc:"More form fields, as audience=x&resource=y."`
	TLS    TLS    `prefix:"TLS_"`
}

// TLS is a client's TLS settings.
type TLS struct {
	CA         string `envconfig:"CA" desc:"A private CA: a path or inline PEM."`
	Cert       string `envconfig:"CERT" desc:"A client certificate: a path or inline PEM."`
	Key        Secret `envconfig:"KEY" desc:"Its key: a path or inline PEM."`
	SkipVerify bool   `envconfig:"SKIP_VERIFY" default:"false" desc:"Trust any server."`
}

// HTTPV2Sink is what only SINK_TYPE=httpv2 has.
type HTTPV2Sink struct {
	BodyMode        string `envconfig:"SINK_HTTPV2_REQUEST_BODY_MODE" java:"true" default:"raw" words:"raw,json,message,templatized_json" desc:"The body."`
	HeadersTemplate string `envconfig:"SINK_HTTPV2_HEADERS_TEMPLATE" java:"true" desc:"A JSON object of headers with fields."`
	HeadersSource   string `envconfig:"SINK_HTTPV2_HEADERS_PARAMETER_SOURCE" java:"true" default:"message" words:"message,key" desc:"Where those fields come from."`
	QueryTemplate   string `envconfig:"SINK_HTTPV2_QUERY_TEMPLATE" java:"true" desc:"A JSON object of query parameters with fields."`
	QuerySource     string `envconfig:"SINK_HTTPV2_QUERY_PARAMETER_SOURCE" java:"true" default:"message" words:"message,key" desc:"Where those fields come from."`
	Defaults        bool   `envconfig:"SINK_HTTPV2_DEFAULT_FIELD_VALUE_ENABLE" java:"true" default:"true" desc:"Whether templates print a message's unset fields."`
	AddMetadata     bool   `envconfig:"SINK_ADD_METADATA_ENABLED" java:"true" default:"false" desc:"Add metadata to raw and json bodies."`
	Metadata        List   `envconfig:"SINK_METADATA_COLUMNS_TYPES" java:"true" desc:"The metadata, as name=type."`
	JSONStrings     bool   `envconfig:"SINK_CONNECTOR_SCHEMA_JSON_PARSER_STRING_MODE_ENABLED" java:"true" default:"true" desc:"The values of JSON input become strings."`
}

// KafkaSink is the Kafka sink.
type KafkaSink struct {
	Brokers List   `envconfig:"BROKERS" desc:"Addresses as host:port. Required."`
	Topic   string `envconfig:"TOPIC" desc:"The topic, which must exist. Required."`
	Key     string `envconfig:"KEY" desc:"A template for the key. By default a record keeps its own."`
	Format  string `envconfig:"DATA_FORMAT" default:"raw" words:"raw,proto" desc:"proto encodes JSON as INPUT_SCHEMA_PROTO_CLASS."`
}

// Retry says what failures lead to.
type Retry struct {
	Backoff      string     `envconfig:"RETRY_BACKOFF" default:"exponential" words:"exponential,linear,constant" desc:"How the wait grows."`
	Initial      Millis     `envconfig:"RETRY_EXPONENTIAL_BACKOFF_INITIAL_MS" java:"true" default:"10" desc:"The first wait, for every kind of back-off."`
	Rate         float64    `envconfig:"RETRY_EXPONENTIAL_BACKOFF_RATE" java:"true" default:"2" min:"1" desc:"The factor from one wait to the next."`
	Max          Millis     `envconfig:"RETRY_EXPONENTIAL_BACKOFF_MAX_MS" java:"true" default:"60000" desc:"The longest wait."`
	Jitter       bool       `envconfig:"RETRY_JITTER_ENABLE" default:"true" desc:"Vary each wait by up to a fifth."`
	MaxAttempts  int        `envconfig:"RETRY_MAX_ATTEMPTS" java:"true" default:"2147483647" desc:"Retries after the first attempt. The default is without end."`
	FailAfterMax bool       `envconfig:"RETRY_FAIL_AFTER_MAX_ATTEMPTS_ENABLE" java:"true" default:"false" desc:"Stop when they are used up."`
	ForFailing   ErrorTypes `envconfig:"ERROR_TYPES_FOR_FAILING" java:"true" desc:"Types that stop the worker."`
	ForRetry     ErrorTypes `envconfig:"ERROR_TYPES_FOR_RETRY" java:"true" desc:"Types that are retried."`
	ForDLQ       ErrorTypes `envconfig:"ERROR_TYPES_FOR_DLQ" java:"true" desc:"Types that go to the DLQ."`
}

// DLQ is the dead-letter queue.
type DLQ struct {
	Enable       bool   `envconfig:"SINK_ENABLE" java:"true" default:"false" desc:"Use a DLQ."`
	Writer       string `envconfig:"WRITER_TYPE" java:"true" default:"log" words:"log,kafka,file" desc:"Where dead letters go."`
	Brokers      List   `envconfig:"KAFKA_BROKERS" java:"true" desc:"Addresses as host:port. Required for kafka."`
	Topic        string `envconfig:"KAFKA_TOPIC" java:"true" default:"firehose-retry-topic" desc:"The topic, which must exist."`
	FilePath     string `envconfig:"FILE_PATH" desc:"A file of JSON lines. Required for file."`
	MaxAttempts  int    `envconfig:"RETRY_MAX_ATTEMPTS" java:"true" default:"2147483647" desc:"Retries of a failed write, if the next setting is true."`
	FailAfterMax bool   `envconfig:"RETRY_FAIL_AFTER_MAX_ATTEMPT_ENABLE" java:"true" default:"false" desc:"Stop when they are used up. Otherwise the worker waits for the DLQ."`
}

// Inbound is the webhook listener, and how the poll and file sources read their bytes.
type Inbound struct {
	Address       string `envconfig:"ADDRESS" default:":8080" desc:"Where to listen."`
	Routes        List   `envconfig:"ROUTES" desc:"Names of routes. A name prefixes that route's overrides, as in GITHUB_SOURCE_HTTP_PATH."`
	Paths         List   `envconfig:"PATH" desc:"Paths; one that ends in * takes all that start with it. Any path by default."`
	Methods       List   `envconfig:"METHODS" default:"POST" desc:"Methods, or *."`
	AuthHeader    string `envconfig:"AUTH_HEADER" desc:"The header that must hold the token. Without it, Authorization must hold Bearer and the token."`
	AuthToken     Secret `envconfig:"AUTH_TOKEN" desc:"The token."`
	Username      string `envconfig:"AUTH_USERNAME" desc:"For Basic auth."`
	Password      Secret `envconfig:"AUTH_PASSWORD" desc:"For Basic auth."`
	TLSCert       string `envconfig:"TLS_CERT" desc:"Serve TLS with this certificate: a path or inline PEM."`
	TLSKey        Secret `envconfig:"TLS_KEY" desc:"Its key: a path or inline PEM."`
	TLSClientCA   string `envconfig:"TLS_CLIENT_CA" desc:"Require client certificates from this CA."`
	MaxBodyBytes  int    `envconfig:"MAX_BODY_BYTES" default:"5242880" min:"1" desc:"The largest body, also after decompression, and the longest line of a file. For a poll the default is 10000000."`
	MaxRecords    int    `envconfig:"MAX_RECORDS" default:"50000" min:"1" desc:"The most records in one request or response."`
	MaxConcurrent int    `envconfig:"MAX_CONCURRENT_REQUESTS" default:"256" min:"1" desc:"Requests that are handled at once."`
	MaxWaiting    int    `envconfig:"BUFFER_SIZE" default:"1000" desc:"Requests that may wait for their turn. More get 429."`
	ReadTimeout   Millis `envconfig:"READ_TIMEOUT_MS" default:"10000" min:"1" desc:"How long a client may take to send its request. Waiting for its turn does not count."`
	Reply         string `envconfig:"REPLY" default:"ack" words:"ack,accept,echo,sink" desc:"When and what to answer."`
	SuccessStatus int    `envconfig:"SUCCESS_STATUS" min:"200" max:"299" desc:"By default 202 with accept, and else 200."`
	AckTimeout    Millis `envconfig:"ACK_TIMEOUT_MS" default:"30000" min:"1" desc:"After this a request gets 503, and its records are withdrawn."`
	EmptyBody     string `envconfig:"EMPTY_BODY" default:"skip" words:"skip,reject" desc:"Whether an empty body gets 200 or 400."`
	Format        string `envconfig:"FORMAT" default:"json" words:"json,csv,protobuf,avro,parquet,string,bytes" desc:"What a body is. With REPLY=sink the default is bytes."`
	Framing       string `envconfig:"FRAMING" default:"none" words:"none,newline,array" desc:"How a body holds several records. For a file the default is newline."`
	CSVDelimiter  string `envconfig:"CSV_DELIMITER" default:"," desc:"One character, or the word tab."`
	CSVHeader     bool   `envconfig:"CSV_HEADER_ENABLE" default:"true" desc:"Whether the first row names the columns. If not, FIELDS does."`
	Fields        string `envconfig:"FIELDS" desc:"A JSON list of name, type and nullable that each record must fit."`
	AvroSchema    string `envconfig:"AVRO_SCHEMA" desc:"For single Avro values: a path, or the schema itself."`
	BadData       string `envconfig:"BAD_DATA" default:"reject" words:"reject,drop,dlq,fail" desc:"What a record that cannot be read leads to."`
}

// Poll is the poll source.
type Poll struct {
	URL         URL     `envconfig:"URL" desc:"What to poll. Required."`
	Interval    Millis  `envconfig:"INTERVAL_MS" default:"5000" min:"1" desc:"The wait between polls."`
	Timeout     Millis  `envconfig:"TIMEOUT_MS" default:"30000" min:"1" desc:"The time-out of one poll."`
	Method      string  `envconfig:"METHOD" default:"GET" words:"GET,POST" desc:"The method."`
	Body        string  `envconfig:"BODY" desc:"The body to send."`
	Headers     Headers `envconfig:"HEADERS" desc:"Name:value pairs separated by commas, or a JSON object."`
	Probe       string  `envconfig:"VALIDATION_METHOD" default:"HEAD" words:"HEAD,none" desc:"A probe at start, which any status passes."`
	Conditional bool    `envconfig:"CONDITIONAL_ENABLE" default:"true" desc:"Send If-None-Match and If-Modified-Since from the last settled response."`
	OnError     string  `envconfig:"ON_ERROR" default:"retry" words:"retry,drop,dlq,fail" desc:"What a failed poll leads to."`
	Client      Client
}

// Application is the process as a whole.
type Application struct {
	BufferBytes     int    `envconfig:"APPLICATION_BUFFER_MAX_BYTES" default:"16777216" min:"1024" desc:"Memory for records that are not settled yet."`
	ShutdownTimeout Millis `envconfig:"APPLICATION_SHUTDOWN_TIMEOUT_MS" default:"25000" min:"1" desc:"How long a stop may take."`
	ExitAtEnd       bool   `envconfig:"APPLICATION_DRAIN_ENABLE" default:"false" desc:"Exit 0 at the end of what the source held at start."`
	AdminAddress    string `envconfig:"APPLICATION_ADMIN_ADDRESS" default:":9464" desc:"Where /healthz, /readyz, /metrics and /status are served, or off."`
	LogLevel        string `envconfig:"LOG_LEVEL" java:"true" default:"info" words:"trace,debug,info,warn,warning,error" desc:"The least that is logged."`
	LogFormat       string `envconfig:"LOG_FORMAT" words:"json,text" desc:"By default text on a terminal, and else json."`
	StatsD          bool   `envconfig:"METRIC_STATSD_ENABLE" default:"true" desc:"Send Java Firehose's StatsD metrics."`
	StatsDHost      string `envconfig:"METRIC_STATSD_HOST" java:"true" default:"localhost" desc:"Where to."`
	StatsDPort      int    `envconfig:"METRIC_STATSD_PORT" java:"true" default:"8125" min:"1" max:"65535" desc:"Its UDP port."`
	StatsDTags      List   `envconfig:"METRIC_STATSD_TAGS" java:"true" desc:"Tags for every metric, as name=value or name:value."`
}

// DrainBudget is how far behind a healthy key may fall. It is a small part of
// the time that a stop may take, as it rests on an estimate of the endpoint's pace.
func (a Application) DrainBudget() time.Duration {
	return min(a.ShutdownTimeout.Duration()/10, 2500*time.Millisecond)
}

// ServesAdmin reports whether the admin server is on.
func (a Application) ServesAdmin() bool { return !strings.EqualFold(a.AdminAddress, "off") }

// InboundTopic stands for the topic of the records that do not come from Kafka.
func (s *Settings) InboundTopic() string { return cmp.Or(s.Route, s.Pipeline.Source) }

// IsSet reports whether the user gave a setting.
func (s *Settings) IsSet(name string) bool { return s.given[name] != "" }

// Variable returns the name under which the user gave a setting, or would give it.
func (s *Settings) Variable(name string) string {
	if variable := s.given[name]; variable != "" {
		return variable
	}
	return s.spelling(name)
}
