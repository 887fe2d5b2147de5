package config

import "strings"

// DifferencesFromJava lists the ways in which Java Firehose would behave differently with these
// settings. It is empty for a source or a sink that Java Firehose does not have.
func (s *Settings) DifferencesFromJava() (differences []string) {
	if s.Pipeline.Source != "kafka" || s.Pipeline.Sink == "kafka" {
		return nil
	}
	h, isHTTP, isV1 := s.HTTP, s.SinksToHTTP(), s.Pipeline.Sink == "http"
	isJSON, hasParameters := isV1 && h.Format == "json", isV1 && (h.ParamSource == "message" || h.ParamSource == "key")
	for _, d := range []struct {
		applies bool
		text    string
	}{
		{isHTTP && (h.Connections > 1 || h.Ordering != "partition"),
			"Requests run in parallel, and only a key's records keep their order. SINK_HTTP_MAX_CONNECTIONS=1 with SINK_HTTP_ORDERING=partition sends one at a time."},
		{isV1, "A failed batch is retried whole, not just its first record. Of single requests, only those that failed are sent again."},
		{isHTTP && len(h.Split) > 0, "A refused batch is halved until the bad record stands alone (SINK_HTTP_BATCH_SPLIT_STATUS_CODE_RANGES)."},
		{isHTTP && h.Breaker, "After 10 different requests fail in a row, only probes go out, and they spend no attempts (SINK_HTTP_CIRCUIT_BREAKER_ENABLE)."},
		{isHTTP, "Retry-After is honoured. A redirect is never followed and never dropped: it goes to the DLQ, or stops the worker."},
		{isHTTP && h.Tombstone == "skip", "A tombstone that cannot be sent is skipped, and does not end the process (SINK_HTTP_TOMBSTONE)."},
		{isHTTP && strings.Contains(h.URL, "%") && strings.Contains(h.URL, ",") && h.EscapeURL,
			"Fields in the URL are escaped, and an empty path segment makes the record invalid (SINK_HTTP_URL_ESCAPE_ENABLE)."},
		{isHTTP && len(h.Headers) > 0, "Header names and values are trimmed, and a value keeps its colons and commas."},
		{isJSON && h.SimpleDates && h.DateScope == "all", "Nested timestamps are simple dates too (SINK_HTTP_SIMPLE_DATE_FORMAT_SCOPE=root keeps them RFC 3339)."},
		{isJSON && h.SimpleDates, "The hour after noon prints as PM, not AM."},
		{isJSON && h.Body == "" && s.Schema.KeyClass == "", "A key that is text goes as it is, and is not decoded as the value's class (INPUT_SCHEMA_PROTO_KEY_CLASS)."},
		{isJSON, "JSON members come in the schema's order, not in hash order."},
		{isJSON && h.Body != "", "A template path that the schema lacks is refused at start. One that only a record lacks gives null, and does not end the process."},
		{hasParameters, "As parameters, bytes are base64, and lists and maps are JSON."},
		{isHTTP && h.Client.OAuth2.Enable, "No request goes without a token, and a 401 gets one refresh and one more try."},
		{s.DLQ.Enable && !s.Retry.ForDLQ.Set, "With ERROR_TYPES_FOR_DLQ unset, what cannot be delivered goes to the DLQ, where Java Firehose sends nothing there."},
		{s.DLQ.Enable && s.DLQ.Writer == "kafka", "Dead letters gain firehose-* headers, and their topic must exist."},
		{s.Filter.Engine == "jexl", "The JEXL filter runs on the schema's descriptors, and needs no Java class."},
		{s.ConsumerProperties["ISOLATION_LEVEL"] == "", "Records of aborted transactions are not delivered (" + ConsumerPrefix + "ISOLATION_LEVEL)."},
	} {
		if d.applies {
			differences = append(differences, d.text)
		}
	}
	return differences
}
