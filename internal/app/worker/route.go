package worker

import (
	"errors"
	"fmt"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/transform/plancache"
	logsink "github.com/firehose/firehose/sink/log"
	"github.com/firehose/firehose/template"
)

// A route takes records from the source to one sink. It has an engine of its
// own, so that a sink that is down holds up no other route.
type route struct {
	settings *config.Settings
	output   output
	plans    *plancache.Cache
	// compilable is false if the settings leave no schema to compile against.
	compilable  bool
	usesStencil bool
	engine      *delivery.Engine
	checks      []Check
}

// An output is a sink, and how records are made ready for it.
type output struct {
	sink delivery.Sink
	// needs says which classes compile would read.
	needs template.Needs
	// encodes says that the value's class is needed even though values are JSON.
	encodes bool
	compile func(plancache.Classes) (plancache.Stage, error)
	batch   delivery.Batch
	senders int
	checks  []Check
}

// newRoute returns a route that can be described and closed, even with an error.
func (w *Worker) newRoute(s *config.Settings) (*route, error) {
	w.warn(s.Warnings...)
	w.warn(lossWarnings(s)...)
	secretsErr := w.openSecrets(s)
	r := &route{settings: s}
	var outputErr error
	r.output, outputErr = w.newOutput(s)
	r.checks = r.output.checks
	r.output.encodes = r.output.encodes || w.options.TakesJSON && s.Schema.DataType == "protobuf"
	schemaErr := w.newPlanCache(r)
	deadLetters, dlqErr := w.newDLQ(r)
	r.engine = delivery.Start(engineOptions(s, r.output), delivery.Parts{
		Renderer: r.plans, Sink: w.telemetry.TraceSink(r.output.sink), DLQ: deadLetters, Observer: w.telemetry.Observer(s.Route),
	})
	w.onClose(r.engine.Close)
	return r, errors.Join(secretsErr, outputErr, schemaErr, dlqErr)
}

func (w *Worker) newOutput(s *config.Settings) (output, error) {
	switch {
	case s.Echoes():
		return w.newEchoOutput(s)
	case s.SinksToHTTP():
		return w.newHTTPOutput(s)
	case s.Pipeline.Sink == "kafka":
		return w.newKafkaOutput(s)
	}
	return w.newLogOutput(s), nil
}

func (w *Worker) newLogOutput(s *config.Settings) output {
	sink, fromKey := logsink.New(w.options.Log), s.Schema.ParserMode == "key"
	return output{
		sink: sink, senders: 1, batch: delivery.Batch{Records: s.Kafka.MaxPollRecords, Bytes: s.HTTP.BatchBytes},
		needs: template.Needs{Value: true, Key: fromKey},
		compile: func(classes plancache.Classes) (plancache.Stage, error) {
			message := classes.Value
			if fromKey && (classes.Key != nil || classes.PerRecord || keyFormat(s) != template.KeyAuto) {
				message = classes.Key
			}
			return sink.Renderer(message, fromKey), nil
		},
	}
}

func engineOptions(s *config.Settings, out output) delivery.Options {
	answersCallers := s.Pipeline.Source == "http" && s.Inbound.Reply == "sink"
	return delivery.Options{
		Senders: out.senders, Ordering: delivery.Ordering(s.HTTP.Ordering), Batch: out.batch, Policy: policyOf(s),
		Backoff: backoffOf(s), Breaker: s.HTTP.Breaker && !answersCallers, RateLimit: s.HTTP.RateLimit,
		BufferBytes: s.Application.BufferBytes, DrainBudget: s.Application.DrainBudget(),
	}
}

func backoffOf(s *config.Settings) delivery.Backoff {
	r := s.Retry
	return delivery.Backoff{Growth: delivery.Growth(r.Backoff), Initial: r.Initial.Duration(), Max: r.Max.Duration(), Rate: r.Rate, Jitter: r.Jitter}
}

// named starts an error with the setting that it is about.
func named(setting string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", setting, err)
}
