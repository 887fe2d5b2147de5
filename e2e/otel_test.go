package e2e

import (
	"net/http"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

func TestAnUnsupportedOpenTelemetryValueOnlyGetsAWarning(t *testing.T) {
	t.Parallel()
	const protobuf = "application/x-protobuf"
	for name, c := range map[string]struct {
		env         rig.Env
		warnings    []string
		contentType string
	}{
		"other exporters": {
			rig.Env{"OTEL_TRACES_EXPORTER": "Zipkin", "OTEL_METRICS_EXPORTER": "otlp", "OTEL_PROPAGATORS": "tracecontext, b3", "OTEL_SDK_DISABLED": "no"},
			[]string{`OTEL_TRACES_EXPORTER: \"zipkin\" is not supported`, "OTEL_METRICS_EXPORTER", `OTEL_PROPAGATORS: \"b3\"`, "OTEL_SDK_DISABLED"}, protobuf,
		},
		"a list, a sampler and broken attributes": {
			rig.Env{"OTEL_TRACES_EXPORTER": "console,otlp", "OTEL_TRACES_SAMPLER": "xray", "OTEL_RESOURCE_ATTRIBUTES": "a=b,c", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/thrift"},
			[]string{`\"console\" is not supported`, "unsupported sampler", "OTEL_RESOURCE_ATTRIBUTES", "OTEL_EXPORTER_OTLP_PROTOCOL"}, protobuf,
		},
		"JSON": {rig.Env{"OTEL_EXPORTER_OTLP_PROTOCOL": "HTTP/JSON"}, nil, "application/json"},
	} {
		t.Run(name, func(t *testing.T) {
			r, collector := newRig(t), rig.NewEndpoint(t)
			r.Kafka.Produce(orders(1)...)
			worker := r.Start(rig.PerRecord, exitAtEnd, c.env, rig.Env{"OTEL_EXPORTER_OTLP_ENDPOINT": collector.URL})
			equal(t, "delivered", worker.WaitClean().Delivered, 1)
			contains(t, worker.Output(), c.warnings...)
			equal(t, "the exports", mapped(collector.Requests(), func(r *rig.Request) string { return r.Header.Get("Content-Type") }), []string{c.contentType})
		})
	}
}

func TestACollectorsErrorDoesNotShowTheExportersHeaders(t *testing.T) {
	r, collector := newRig(t), rig.NewEndpoint(t)
	collector.Answer(func(request *rig.Request) rig.Reply {
		return rig.Reply{Status: http.StatusUnauthorized, Body: []byte("unknown key " + request.Header.Get("X-Team"))}
	})
	r.Kafka.Produce(orders(1)...)
	worker := r.Start(rig.PerRecord, exitAtEnd, rig.Env{"OTEL_EXPORTER_OTLP_ENDPOINT": collector.URL, "OTEL_EXPORTER_OTLP_HEADERS": "x-team=s3cret%2F1"})
	exitsWith(t, worker, 0, "tracing fails", "unknown key [masked]")
	lacks(t, worker.Output(), "s3cret")
}
