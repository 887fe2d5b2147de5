package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
)

// recordedCase is a file of testdata/cases. It holds some records and the requests that Java
// Firehose sent for them. If its name starts with "fix-", it holds what this worker sends instead.
type recordedCase struct {
	About   string
	Env     rig.Env
	Records []struct{ Key, Value []byte }
	// Responses are the statuses of the endpoint's first replies. Status 0 resets the
	// connection. All later requests get 200.
	Responses []int
	// Requests must each be accepted once, in any order.
	Requests []recordedRequest
	// Batched lets the elements of a body be spread over several requests.
	Batched bool
	// Stops is set if the worker must exit by itself.
	Stops *struct {
		Exit      int
		Committed int64
		Says      []string
	}
}

func TestRecordedCases(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(rig.Path(t, "testdata/cases/*.json"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no cases: %v", err)
	}
	for i, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".json"), func(t *testing.T) {
			// Each case is quick, but together they are not. The short run takes every eighth.
			if i%8 != 0 {
				markLong(t)
			}
			t.Parallel()
			text, err := os.ReadFile(path)
			rig.Must(t, err)
			var c recordedCase
			rig.Must(t, json.Unmarshal(text, &c))
			t.Log(c.About)
			c.run(t)
		})
	}
}

func (c recordedCase) run(t *testing.T) {
	// The recorded bodies contain the topic's name, which is fixed only on the embedded broker.
	r := rig.New(t, rig.Config{EmbeddedBrokers: 1})
	var records []*kgo.Record
	for _, record := range c.Records {
		records = append(records, &kgo.Record{Key: record.Key, Value: record.Value})
	}
	r.Kafka.Produce(records...)
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if request.Number > len(c.Responses) {
			return rig.OK
		}
		return rig.Reply{Status: c.Responses[request.Number-1], Header: http.Header{"Location": {"/moved"}}}
	})

	worker := r.Start(c.Env, exitAtEnd)
	exit, committed, says := 0, int64(len(records)), []string(nil)
	if c.Stops != nil {
		exit, committed, says = c.Stops.Exit, c.Stops.Committed, c.Stops.Says
	}
	if got := worker.Wait(); got != exit {
		t.Errorf("exit code %d, want %d", got, exit)
	}
	if got := max(0, r.Kafka.Committed(0)); got != committed {
		t.Errorf("committed offset %d, want %d", got, committed)
	}
	for _, word := range says {
		if !strings.Contains(worker.Output(), word) {
			t.Errorf("the output lacks %q", word)
		}
	}
	if exit != 2 && !worker.FinalBalance().AddsUp() {
		t.Errorf("the record counts do not add up: %+v", worker.FinalBalance())
	}
	for _, difference := range requestDifferences(c.Requests, r.Endpoint.Accepted(), c.Batched) {
		t.Error(difference)
	}
}
