package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/record"
)

func (s *Source) matchingTopics() ([]string, error) {
	topics, err := kafkaclient.MatchingTopics(s.control, s.Topics)
	if s.ExitAtEnd && errors.Is(err, kafkaclient.ErrNoTopic) {
		s.stop(err)
	}
	if s.atStart == nil && (err == nil || errors.Is(err, kafkaclient.ErrNoTopic)) {
		if err := s.noteStart(topics); err != nil {
			return nil, err
		}
	}
	return topics, err
}

func (s *Source) noteStart(topics []string) (err error) {
	counts := map[string]int{}
	for _, topic := range topics {
		partitions, err := s.control.Partitions(topic)
		if err != nil {
			return err
		}
		counts[topic] = len(partitions)
	}
	if s.ExitAtEnd {
		if s.ends, err = s.findEnds(counts); err != nil {
			return err
		}
	}
	s.atStart = counts
	return nil
}

// watchTopics ends the session when the matching topics change. Its answers
// also tell when the cluster is back, which an idle consumer does not.
func (s *Source) watchTopics(ctx context.Context, subscribed []string, end context.CancelCauseFunc) {
	every := s.Client.Config.Metadata.RefreshFrequency
	if _, isPlain := s.Topics.LiteralPrefix(); isPlain || every == 0 {
		every = 3 * time.Second // sarama itself watches for new partitions
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		topics, err := kafkaclient.MatchingTopics(s.control, s.Topics)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			s.reportError(err)
		case !slices.Equal(topics, subscribed) && !s.ExitAtEnd:
			s.Log.Info("the matching topics changed", "topics", topics)
			end(errTopicsChanged)
		default:
			s.Health.Recovered(record.Broker, 3*time.Second)
		}
	}
}
