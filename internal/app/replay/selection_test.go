package replay

import (
	"reflect"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/record"
)

// The id is a hash of printed Go values, so a change to one of their types could change it. A replay
// would then miss its stored bookmark, and send everything again. These ids are from the first release.
func TestBookmarksOfAnEarlierReleaseAreNotLost(t *testing.T) {
	var settings config.Settings
	settings.Pipeline.Source, settings.Kafka.Topic, settings.Filter.Engine = "kafka", "orders", "no_op"
	for want, selection := range map[string]Selection{
		"a09aab1b": {},
		"d14a189b": {Within: 24 * time.Hour},
		"fc405d62": {
			Since: time.Date(2026, 3, 5, 0, 0, 0, 0, time.UTC), Until: time.Date(2026, 3, 7, 0, 0, 0, 0, time.UTC),
			Types:    []record.ErrorType{record.Sink5xxError, record.Sink4xxError},
			Statuses: config.StatusRanges{{From: 404, To: 404}, {From: 500, To: 599}},
		},
	} {
		if got := selection.bookmarkName(&settings); got.ID != want || got.OldID != want {
			t.Errorf("the id of %+v is %s, want %s", selection, got, want)
		}
	}
}

func TestEveryFilterSettingChangesTheBookmark(t *testing.T) {
	var base config.Settings
	base.Pipeline.Source, base.Kafka.Topic, base.Filter.Engine = "kafka", "orders", "cel"
	seen := map[string]string{"a09aab1b": "no filter", Selection{}.bookmarkName(&base).ID: "an unchanged filter"}
	if len(seen) != 2 {
		t.Fatal("a filter does not change the id")
	}
	for field := range reflect.TypeFor[config.Filter]().Fields() {
		settings := base
		switch value := reflect.ValueOf(&settings.Filter).Elem().FieldByIndex(field.Index); {
		case value.CanInt():
			value.SetInt(1)
		case value.Kind() == reflect.Bool:
			value.SetBool(true)
		default:
			value.SetString("changed")
		}
		name := Selection{}.bookmarkName(&settings)
		if other, isTaken := seen[name.ID]; isTaken || name.OldID != "a09aab1b" {
			t.Errorf("%s gives %+v; that id is also the one for %q", field.Name, name, other)
		}
		seen[name.ID] = field.Name
	}
}

// A program such as select(.customer == "a") leaves out dead letters, as a filter does.
func TestEachJQProgramHasItsOwnBookmark(t *testing.T) {
	var settings config.Settings
	settings.Pipeline.Source, settings.Kafka.Topic, settings.Filter.Engine = "kafka", "orders", "no_op"
	seen := map[string]bool{}
	for _, settings.Transform.JQ = range []string{"", `select(.customer == "a")`, `select(.customer == "b")`} {
		name := Selection{}.bookmarkName(&settings)
		if seen[name.ID] || name.OldID != "a09aab1b" {
			t.Errorf("%q gives %+v", settings.Transform.JQ, name)
		}
		seen[name.ID] = true
	}
}
