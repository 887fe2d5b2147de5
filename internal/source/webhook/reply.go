package webhook

import (
	"maps"
	"net/http"
	"slices"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/record"
)

// unanswered is for records that were filtered, dropped or dead-lettered.
var unanswered = answer{status: http.StatusNoContent}

func isUnanswered(reply record.Reply) bool { return reply.Status == 0 }

func passBack(reply record.Reply) answer {
	if isUnanswered(reply) {
		return unanswered
	}
	return answer{status: reply.Status, header: reply.Headers, body: reply.Body}
}

// echo answers with the request's headers and its records: one as it is, and
// several as lines, or as an array if they came in one.
func (rt *route) echo(r *http.Request, replies []record.Reply) answer {
	if replies = slices.DeleteFunc(replies, isUnanswered); len(replies) == 0 {
		return unanswered
	}
	header := httpclient.EndToEnd(r.Header)
	maps.DeleteFunc(header, func(name string, _ []string) bool { return rt.withheld[name] })
	maps.Copy(header, replies[0].Headers)
	// A browser must not run what another site made it send here.
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox")
	outcome := answer{status: rt.Settings.SuccessStatus, header: header}
	switch {
	case !rt.hasRows:
		outcome.body = replies[0].Body
	case rt.Settings.Framing == "array" && rt.Settings.Format == "json":
		header.Set("Content-Type", "application/json")
		separator := byte('[')
		for _, reply := range replies {
			outcome.body, separator = append(append(outcome.body, separator), reply.Body...), ','
		}
		outcome.body = append(outcome.body, ']')
	default:
		if !slices.Contains([]string{"string", "bytes", "protobuf"}, rt.Settings.Format) {
			header.Set("Content-Type", "application/x-ndjson")
		}
		for _, reply := range replies {
			outcome.body = append(append(outcome.body, reply.Body...), '\n')
		}
	}
	return outcome
}
