package config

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
