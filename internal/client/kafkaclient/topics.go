package kafkaclient

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/IBM/sarama"
)

// MatchingTopics asks the cluster for the topics whose whole names match, less
// Kafka's internal ones. It is an error if there are none.
func MatchingTopics(client sarama.Client, pattern *regexp.Regexp) ([]string, error) {
	// A plain name is asked for alone, which spares a large cluster from listing all.
	var asked []string
	if name, isPlain := pattern.LiteralPrefix(); isPlain {
		asked = []string{name}
	}
	err := client.RefreshMetadata(asked...)
	// These are about single topics or partitions, and the rest of the answer holds.
	partial := errors.Is(err, sarama.ErrUnknownTopicOrPartition) || errors.Is(err, sarama.ErrLeaderNotAvailable)
	if err != nil && !partial {
		return nil, err
	}
	topics, err := client.Topics()
	if err != nil {
		return nil, err
	}
	topics = slices.DeleteFunc(topics, func(name string) bool {
		return !pattern.MatchString(name) || asked == nil && strings.HasPrefix(name, "__")
	})
	if len(topics) == 0 {
		return nil, fmt.Errorf("%w %s", ErrNoTopic, pattern)
	}
	slices.Sort(topics)
	return topics, nil
}

// ErrNoTopic is returned when no topic matches a pattern.
var ErrNoTopic = errors.New("no topic matches")

// Bounds returns a partition's first offset, and the one after its last.
func Bounds(client sarama.Client, topic string, partition int32) (oldest, newest int64, err error) {
	if oldest, err = client.GetOffset(topic, partition, sarama.OffsetOldest); err == nil {
		newest, err = client.GetOffset(topic, partition, sarama.OffsetNewest)
	}
	return oldest, newest, err
}
