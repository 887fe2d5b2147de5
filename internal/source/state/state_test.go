package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/internal/testing/rig"
)

type page struct {
	Cursor string `json:"cursor"`
}

func keeperOf(store Store, name string, identity ...string) *Keeper[page] {
	log := slog.New(slog.DiscardHandler)
	return &Keeper[page]{Store: store, Origin: Origin{Name: name, Identity: append(identity, name)}, Log: log, Health: health.NewTracker(log)}
}

// load returns the cursor, "none", or the error.
func load(t *testing.T, k *Keeper[page]) string {
	var p page
	switch isFound, err := k.Load(t.Context(), &p); {
	case err != nil:
		return err.Error()
	case !isFound:
		return "none"
	}
	return p.Cursor
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStateThatCannotBeTrustedIsNeverTakenForNone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	k := keeperOf(File(path), "feed")
	expect(t, load(t, k), "none")
	rig.Must(t, k.Save(t.Context(), page{"c<41>"}))
	expect(t, load(t, keeperOf(File(path), "other")), `belongs to "feed", and not to "other"; to start from the beginning, delete`)
	expect(t, load(t, keeperOf(File(path), "feed", "changed")), "with other settings")
	expect(t, load(t, keeperOf(File(filepath.Join(path+"s", "state")), "feed")), "its folder must exist")

	good, err := os.ReadFile(path)
	rig.Must(t, err)
	var indented bytes.Buffer
	rig.Must(t, json.Indent(&indented, good, "\r", " "))
	cases := map[string]string{
		string(good): "c<41>", "\uFEFF" + indented.String(): "c<41>", "{}": "is damaged", "null": "is damaged", `{"version":2,"origin":[]}`: "has version 2",
		strings.Replace(string(good), "41", "42", 1): "checksum",
	}
	for size := range len(good) - 1 {
		cases[string(good[:size])] = "is damaged"
	}
	for content, want := range cases {
		rig.Must(t, os.WriteFile(path, []byte(content), 0o600))
		expect(t, load(t, k), want)
	}
}

// In a container, only the link's target is on the volume.
func TestASymbolicLinkIsNotReplacedByTheState(t *testing.T) {
	link, target := filepath.Join(t.TempDir(), "state"), filepath.Join(t.TempDir(), "state")
	relative, err := filepath.Rel(filepath.Dir(link), target)
	rig.Must(t, errors.Join(err, os.Symlink(relative, link)))
	k := keeperOf(File(link), "feed")
	expect(t, load(t, k), "none")
	for _, cursor := range []string{"first", "second"} {
		rig.Must(t, k.Save(t.Context(), page{cursor}))
		expect(t, load(t, keeperOf(File(target), "feed")), cursor)
	}
	rig.Must(t, os.RemoveAll(filepath.Dir(target)))
	expect(t, load(t, k), "its folder must exist")
}

func TestATopicKeepsTheNewestStateOfEachKey(t *testing.T) {
	kafka := rig.NewKafka(t, rig.Config{})
	keeper := func(topic, key string) *Keeper[page] {
		client, err := kafkaclient.Producer("", nil)
		rig.Must(t, err)
		store := NewTopic(strings.Split(kafka.Brokers, ","), topic, key, client.Config, func(warning string) { t.Error(warning) })
		t.Cleanup(func() { rig.Must(t, store.Close()) })
		return keeperOf(store, "feed")
	}
	expect(t, load(t, keeper(kafka.Topic, "a")), "cleanup.policy=delete")
	topic := kafka.Topic + "-state"
	expect(t, load(t, keeper(topic+"-missing", "a")), "does not exist")
	kafka.CreateTopic(topic, 3, map[string]string{"cleanup.policy": "compact"})
	a := keeper(topic, "a")
	expect(t, load(t, a), "none")
	for _, cursor := range []string{"first", "second", "second"} {
		rig.Must(t, a.Save(t.Context(), page{cursor}))
	}
	if written := len(kafka.Read(topic)); written != 2 {
		t.Errorf("two positions took %d records", written)
	}
	var others []*kgo.Record
	for n := range 1000 {
		others = append(others, &kgo.Record{Topic: topic, Key: []byte("b"), Value: fmt.Append(nil, n)})
	}
	kafka.Produce(others...)
	expect(t, load(t, keeper(topic, "a")), "second")
	expect(t, load(t, keeper(topic, "b")), "is damaged")
	expect(t, load(t, keeper(topic, "c")), "none")
	kafka.Produce(&kgo.Record{Topic: topic, Key: []byte("a")})
	expect(t, load(t, keeper(topic, "a")), "none")
}
