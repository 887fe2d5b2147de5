package worker

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/observe/admin"
	"github.com/firehose/firehose/internal/source/kafka"
)

func (w *Worker) controls() admin.Controls {
	controls := admin.Controls{Token: w.secret(w.options.Settings.Application.AdminToken), Log: w.options.Log}
	for _, r := range w.routes {
		controls.Routes = append(controls.Routes, admin.Route{Name: r.settings.Route, Engine: r.engine})
	}
	return controls
}

// Rewind plans a move of the worker's consumer group, and carries it out if execute is set. It
// fills in the rewind's group, topics and fingerprint. The plan is nil if it could not be made.
func (w *Worker) Rewind(rewind kafka.Rewind, execute bool) (*kafka.RewindPlan, error) {
	s := w.options.Settings
	settings, err := kafkaclient.Consumer(config.ConsumerPrefix, s.ConsumerProperties)
	if err != nil {
		return nil, &SettingsError{err}
	}
	client, err := sarama.NewClient(s.Kafka.Brokers, settings.Config)
	if err != nil {
		return nil, kafkaclient.Explain(err)
	}
	defer client.Close()
	if w.routes[0].output.routing != delivery.OneDestination {
		// The fingerprint may depend on the schema. Without the schema, the plan's counts are only less exact.
		_ = w.LoadSchemas(context.Background())
	}
	rewind.Group, rewind.Fingerprint = s.Kafka.Group, w.routes[0].currentFingerprint()()
	rewind.Topics, _ = s.Kafka.TopicPattern() // config.Load has already reported an invalid pattern
	plan, err := rewind.Plan(client)
	if err == nil && execute {
		err = plan.Execute(client)
	}
	return plan, kafkaclient.Explain(err)
}
