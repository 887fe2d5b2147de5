package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

var logDLQ = rig.Env{"DLQ_SINK_ENABLE": "true", "DLQ_WRITER_TYPE": "LOG"}

func TestCallerIsToldWhenARefusedRecordOnlyReachesTheLog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		status    int
		env       rig.Env
		errorType string
	}{
		"not retried":     {http.StatusConflict, nil, "SINK_4XX_ERROR"},
		"out of attempts": {http.StatusBadGateway, rig.Env{"RETRY_MAX_ATTEMPTS": "1"}, "SINK_RETRYABLE_ERROR"},
		"a listed type":   {http.StatusFound, rig.Env{"ERROR_TYPES_FOR_DLQ": "SINK_UNKNOWN_ERROR"}, "SINK_UNKNOWN_ERROR"},
	} {
		t.Run(name, func(t *testing.T) {
			worker, url, endpoint := newWebhookToEndpoint(t, logDLQ, retryOnly5xx, c.env, rig.Env{"SOURCE_HTTP_FRAMING": "newline"})
			endpoint.Answer(func(request *rig.Request) rig.Reply {
				if string(request.Body) == "2" {
					return rig.Reply{Status: c.status}
				}
				return rig.OK
			})
			post(url, "1\n2\n3").is(t, http.StatusBadGateway, c.errorType)
			post(url, "4").is(t, http.StatusOK)
			equal(t, "the delivered records", bodies(endpoint.Accepted()), []string{"1", "4"})
			equal(t, "the balance", worker.Stop(), rig.Balance{Consumed: 4, Delivered: 2, DeadLettered: 1, Abandoned: 1})
			equal(t, "logged letters", strings.Count(worker.Output(), `"msg":"dead letter"`), 1)
		})
	}
}

func TestCallerIsToldWhenABadRecordOnlyReachesTheLog(t *testing.T) {
	t.Parallel()
	for name, env := range map[string]rig.Env{
		"by the policy":         {"SOURCE_HTTP_BAD_DATA": "dlq"},
		"by its type":           {"ERROR_TYPES_FOR_DLQ": "DESERIALIZATION_ERROR"},
		"with the reply accept": {"SOURCE_HTTP_BAD_DATA": "dlq", "SOURCE_HTTP_REPLY": "accept"},
	} {
		t.Run(name, func(t *testing.T) {
			worker, url, endpoint := newWebhookToEndpoint(t, logDLQ, env, rig.Env{"SOURCE_HTTP_FRAMING": "newline"})
			post(url, "1\n{\n3").is(t, http.StatusBadRequest, "line 2")
			worker.Stop()
			equal(t, "requests", endpoint.Received(), 0)
			equal(t, "logged letters", strings.Count(worker.Output(), `"value":"ew=="`), 1)
		})
	}
}

func TestCallerGets200WhenADLQHasStoredItsRecord(t *testing.T) {
	dlq := newFileDLQ(t)
	_, url, endpoint := newWebhookToEndpoint(t, dlq.env, retryOnly5xx)
	endpoint.Answer(always(rig.Reply{Status: http.StatusConflict}))
	post(url, "1").is(t, http.StatusOK)
	equal(t, "dead letters", len(dlq.letters()), 1)
}
