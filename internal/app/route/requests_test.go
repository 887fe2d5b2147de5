package route

import (
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/app/config"
)

func TestARefusedTemplateIsNotSaidToBeSentAsBase64(t *testing.T) {
	for _, body := range []string{"", `{"id":"$.id"}`} {
		s, _, err := config.Load(variables{
			"SOURCE_KAFKA_BROKERS": "kafka.test:9092", "SOURCE_KAFKA_TOPIC": "orders", "SOURCE_KAFKA_CONSUMER_GROUP_ID": "firehose",
			"SINK_TYPE": "http", "SINK_HTTP_SERVICE_URL": "http://orders.test", "SINK_HTTP_DATA_FORMAT": "json", "SINK_HTTP_JSON_BODY_TEMPLATE": body,
		})
		if err != nil {
			t.Fatal(err)
		}
		facts, err := Of(s)
		isRefused, warns := err != nil, strings.Contains(strings.Join(facts.Requests.Warnings, "\n"), "records go as base64")
		if isRefused != (body != "") || warns == isRefused {
			t.Errorf("with the template %q and no class: the error is %v, and the warnings are %q", body, err, facts.Requests.Warnings)
		}
	}
}
