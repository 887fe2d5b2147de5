package kafkaclient

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kfake"
)

const (
	testPrefix = "KAFKA_"
	testTopic  = "orders"
	// Every password in these tests holds this, so that a leak is easy to see.
	secretMark = "hunter2"
)

type props = map[string]string

func with(sets ...props) props {
	merged := props{}
	for _, set := range sets {
		maps.Copy(merged, set)
	}
	return merged
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func consumer(t *testing.T, properties props) *Settings {
	t.Helper()
	settings, err := Consumer(testPrefix, properties)
	if err != nil {
		t.Fatal(err)
	}
	wantNoSecret(t, strings.Join(settings.Warnings, "\n"))
	return settings
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	wantWords(t, err.Error(), words...)
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from: %s", word, text)
		}
	}
	wantNoSecret(t, text)
}

func wantNoSecret(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, secretMark) || strings.Contains(text, pemBegin) {
		t.Errorf("a secret is shown: %s", text)
	}
}

func tempFile[C string | []byte](t *testing.T, content C) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	overwrite(t, path, content)
	return path
}

func overwrite[C string | []byte](t *testing.T, path string, content C) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func startBroker(t *testing.T, options ...kfake.Opt) []string {
	t.Helper()
	cluster := must(kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(4, testTopic))...))
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()
}

// connect opens a new connection, and asks for something that needs a login.
func connect(brokers []string, settings *Settings) error {
	settings.Config.Metadata.Retry.Max = 0
	client, err := sarama.NewClient(brokers, settings.Config)
	if err != nil {
		return Explain(err)
	}
	defer client.Close()
	return Explain(client.RefreshMetadata(testTopic))
}
