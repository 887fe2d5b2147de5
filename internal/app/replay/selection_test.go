package replay

import (
	"testing"
	"time"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/record"
)

// The id is a hash of printed Go values, so a change to one of their types could change it. A replay
// would then miss its stored bookmark, and send everything again. These ids are from the first release.
func TestBookmarksOfAnEarlierReleaseAreNotLost(t *testing.T) {
	var settings config.Settings
	settings.Pipeline.Source, settings.Kafka.Topic = "kafka", "orders"
	for want, selection := range map[string]Selection{
		"a09aab1b": {},
		"d14a189b": {Within: 24 * time.Hour},
		"fc405d62": {
			Since: time.Date(2026, 3, 5, 0, 0, 0, 0, time.UTC), Until: time.Date(2026, 3, 7, 0, 0, 0, 0, time.UTC),
			Types:    []record.ErrorType{record.Sink5xxError, record.Sink4xxError},
			Statuses: config.StatusRanges{{From: 404, To: 404}, {From: 500, To: 599}},
		},
	} {
		if got := selection.id(&settings); got != want {
			t.Errorf("the id of %+v is %s, want %s", selection, got, want)
		}
	}
}
