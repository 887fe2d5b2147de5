package config

import (
	"slices"
	"strings"

	"github.com/firehose/firehose/record"
	httpsink "github.com/firehose/firehose/sink/http"
)

// warnOfLosses says, once, under which settings records can be dropped.
func (c *checker) warnOfLosses() {
	if c.Pipeline.Source != "kafka" && c.Inbound.BadData == "drop" {
		c.warn("%s=drop drops the records that cannot be read", c.Variable("SOURCE_HTTP_BAD_DATA"))
	}
	if c.Pipeline.Source == "http" && c.Inbound.Reply != "accept" {
		return // the caller is told of a record that is not delivered
	}
	policy := c.Policy()
	var lost, causes []string
	for _, t := range errorTypes {
		if c.canHappen(t) && policy.Loses(t) {
			lost = append(lost, string(t))
		}
	}
	if len(lost) == 0 {
		return
	}
	for _, name := range []string{"SINK_HTTP_RETRY_STATUS_CODE_RANGES", "RETRY_MAX_ATTEMPTS", "ERROR_TYPES_FOR_FAILING", "ERROR_TYPES_FOR_RETRY", "ERROR_TYPES_FOR_DLQ"} {
		if c.IsSet(name) {
			causes = append(causes, c.Variable(name))
		}
	}
	c.warn("with %s as set, records that fail with %s are dropped, and only logged; a Kafka or file DLQ would keep them",
		strings.Join(causes, " and "), strings.Join(lost, " or "))
}

func (c *checker) canHappen(t record.ErrorType) bool {
	if t != record.Sink4xxError && t != record.Sink5xxError {
		return true
	}
	first := 400
	if t == record.Sink5xxError {
		first = 500
	}
	handled := httpsink.StatusRanges(slices.Concat(c.HTTP.Retry, c.HTTP.Success))
	for status := first; status < first+100 && c.SinksToHTTP(); status++ {
		if !handled.Contains(status) {
			return true
		}
	}
	return false
}
