package worker

import (
	"context"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/source/state"
)

// newStateStore returns nil if no state is kept.
func (w *Worker) newStateStore(s *config.Settings) (state.Store, error) {
	switch {
	case s.State.Path != "":
		return state.File(s.State.Path), nil
	case s.State.Topic == "":
		return nil, nil
	}
	brokers, prefix, properties := s.State.Brokers, config.StatePrefix, s.StateProperties
	if len(brokers) == 0 {
		brokers, prefix, properties = s.KafkaSink.Brokers, config.ProducerPrefix, s.ProducerProperties
	}
	client, err := kafkaclient.Producer(prefix, properties)
	if err != nil {
		return nil, err
	}
	w.warn(client.Warnings...)
	topic := state.NewTopic(brokers, s.State.Topic, s.State.Key, client.Config, func(warning string) { w.warn(warning) })
	w.onClose(func() { _ = topic.Close() }) // every write has finished, so an error here loses nothing
	return topic, nil
}

// stateCheck does not run at the start, where the source itself loads the state and waits for the brokers.
func stateCheck(s *config.Settings, try func(context.Context) (string, error)) Check {
	return Check{Name: "state", Local: s.State.Path != "", Try: try}
}
