package replay

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/dlq"
	"github.com/firehose/firehose/record"
)

// Selection chooses letters. Its zero value takes all of a worker's own.
type Selection struct {
	// Since and Until bound when a record became a dead letter. Within bounds its age.
	Since, Until time.Time
	Within       time.Duration
	Types        []record.ErrorType
	Statuses     config.StatusRanges
}

// id names a selection's bookmarks. Each has its own, so that the letters which
// one replay passes over are still there for another.
func (s Selection) id(settings *config.Settings) string {
	types := slices.Sorted(slices.Values(s.Types))
	sum := sha256.Sum256(fmt.Appendln(nil, settings.Kafka.Topic, settings.InboundTopic(), s.Since.Unix(), s.Until.Unix(), s.Within, types, s.Statuses))
	return fmt.Sprintf("%x", sum[:4])
}

func (s Selection) matcher(settings *config.Settings, now time.Time) func(*dlq.Stored) bool {
	if s.Within > 0 {
		s.Since = now.Add(-s.Within)
	}
	topics, _ := settings.Kafka.TopicPattern() // the settings report a bad one
	// Many workers may share a DLQ, and each has its own endpoint.
	isOurs := func(l *dlq.Stored) bool { return l.Type == "" || topics.MatchString(l.Record.Topic) }
	if settings.Pipeline.Source != "kafka" {
		// What could not be cut into a record is not sent as one, unless it is asked for by type.
		isOurs = func(l *dlq.Stored) bool {
			return l.Record.Topic == settings.InboundTopic() && (l.Type != record.DeserializationError || len(s.Types) > 0)
		}
	}
	return func(l *dlq.Stored) bool {
		return isOurs(l) && !l.Time.Before(s.Since) && (s.Until.IsZero() || l.Time.Before(s.Until)) &&
			(len(s.Types) == 0 || slices.Contains(s.Types, l.Type)) && (len(s.Statuses) == 0 || s.Statuses.Contains(l.Status))
	}
}
