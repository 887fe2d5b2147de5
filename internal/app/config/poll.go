package config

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
