package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/record"
)

// maxLinks limits how many record traces the span of a batch links to.
const maxLinks = 128

// tracing does nothing while its provider is nil.
type tracing struct{ provider *sdktrace.TracerProvider }

func (t *tracing) flush() {
	if t.provider != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if err := t.provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}
}

// TraceSink wraps each attempt in a span, if tracing is on.
func (t *tracing) TraceSink(sink delivery.Sink) delivery.Sink {
	if t.provider == nil {
		return sink
	}
	return tracedSink{sink, t.provider.Tracer("github.com/firehose/firehose")}
}

// TraceTransport adds the trace context to each request's headers, if tracing is on.
func (t *tracing) TraceTransport(next http.RoundTripper) http.RoundTripper {
	if t.provider == nil {
		return next
	}
	return tracedTransport{next}
}

type tracedSink struct {
	delivery.Sink
	tracer trace.Tracer
}

func withTraceOf(ctx context.Context, r *record.Rendered) context.Context {
	parent, _ := r.Header("traceparent")
	state, _ := r.Header("tracestate")
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": string(parent), "tracestate": string(state)})
}

// Send continues the record's trace if the batch has one record. A larger batch starts a new trace,
// with links to the traces of its records.
func (s tracedSink) Send(ctx context.Context, batch []*record.Rendered) (int, error) {
	first := batch[0]
	var links []trace.Link
	if len(batch) == 1 {
		ctx = withTraceOf(ctx, first)
	} else {
		for _, r := range batch[:min(len(batch), maxLinks)] {
			if link := trace.LinkFromContext(withTraceOf(ctx, r)); link.SpanContext.IsValid() {
				links = append(links, link)
			}
		}
	}
	ctx, span := s.tracer.Start(ctx, "deliver "+first.Topic, trace.WithSpanKind(trace.SpanKindClient), trace.WithLinks(links...), trace.WithAttributes(
		attribute.String("messaging.destination.name", first.Topic), attribute.String("messaging.destination.partition.id", fmt.Sprint(first.Partition)),
		attribute.Int64("messaging.kafka.offset", first.Offset), attribute.Int("messaging.batch.message_count", len(batch))))
	defer span.End()
	status, err := s.Sink.Send(ctx, batch)
	if status != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", status))
	}
	if err != nil {
		// Record only the error type, because the error's text may contain the record's data.
		span.SetStatus(codes.Error, string(record.Classified(err, record.SinkRetryableError).Type))
	}
	return status, err
}

type tracedTransport struct{ next http.RoundTripper }

func (t tracedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	propagation.TraceContext{}.Inject(request.Context(), propagation.HeaderCarrier(request.Header))
	return t.next.RoundTrip(request)
}
