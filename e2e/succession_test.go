package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
)

// keyedEvents makes an event of tenant a for each key, with ids from first on.
func keyedEvents(first int, keys ...string) (records []*kgo.Record) {
	for i, key := range keys {
		records = append(records, &kgo.Record{Key: []byte(key), Value: fmt.Appendf(nil, `{"n":%d,"tenant":"a","type":"x","key":%q}`, first+i, key)})
	}
	return records
}

// refuseStuckKeys makes one path fail for the keys that begin with "stuck".
func refuseStuckKeys(path string) func(*rig.Request) rig.Reply {
	return func(request *rig.Request) rig.Reply {
		if request.Target == path && strings.Contains(string(request.Body), `"key":"stuck`) {
			return rig.Reply{Status: http.StatusInternalServerError}
		}
		return rig.OK
	}
}

func TestStuckKeyWaitsThroughAWorkerThatLacksItsEntry(t *testing.T) {
	r := newRig(t)
	const all, hook = `"all": {"tenant": "a", "url": "{{SINK}}/all"}`, `"hook": {"tenant": "a", "url": "{{SINK}}/hook"}`
	file := newDestinationsFile(t, r.Endpoint)
	r.Kafka.Produce(keyedEvents(0, "stuck", "good", "stuck", "good")...)
	r.Endpoint.Answer(refuseStuckKeys("/hook"))
	worker := r.Start(file.write("{"+all+","+hook+"}"), byEvent)
	awaitRequests(r, 6)
	worker.Stop()

	r.Endpoint.Answer(always(rig.OK))
	r.Kafka.Produce(keyedEvents(4, "stuck")...)
	worker = r.Start(file.write("{"+all+"}"), byEvent)
	awaitRequests(r, 7)
	awaitStatus(r, worker, "advice on the missing entry", func(s status) bool { return len(s.Advice) > 0 })
	worker.Stop()
	equal(t, "the commit", r.Kafka.Committed(0), 0)

	r.Start(file.write("{"+all+","+hook+"}"), byEvent, exitAtEnd).WaitClean()
	got := eventsByPath(t, r.Endpoint)
	equal(t, "the entry's events", got["/hook"], []int{1, 3, 0, 2, 4})
	equal(t, "the number of its sibling's events", len(got["/all"]), 5)
}
