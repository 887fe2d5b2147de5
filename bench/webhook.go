package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

// wrkScript posts 300 bytes of JSON, and prints the seconds taken and the counts of 200s and 429s.
var wrkScript = `
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = '{"id":"order-1","note":"` + strings.Repeat("x", 274) + `"}'
ok, refused = 0, 0
function setup(thread) only = thread end
function response(status)
  if status == 200 then ok = ok + 1 elseif status == 429 then refused = refused + 1 end
end
function done(summary) print("counts", summary.duration / 1e6, only:get("ok"), only:get("refused")) end
`

type wrkResult struct {
	perSecond   float64
	ok, refused int
}

func wrk(t rig.T, server *rig.Worker, connections, seconds int) (l wrkResult) {
	script := filepath.Join(rig.TempDir(t), "post.lua")
	rig.Must(t, os.WriteFile(script, []byte(wrkScript), 0o600))
	output, err := exec.Command("wrk", "-t1", fmt.Sprint("-c", connections), fmt.Sprint("-d", seconds), "-s", script,
		"http://"+server.Address("webhook listening")+"/").CombinedOutput()
	_, counts, _ := strings.Cut(string(output), "counts")
	var took float64
	if _, scanErr := fmt.Sscan(counts, &took, &l.ok, &l.refused); err != nil || scanErr != nil {
		t.Fatalf("wrk: %v\n%s", err, output)
	}
	l.perSecond = float64(l.ok) / took
	return l
}

// newShortTopic makes a topic that keeps only its last few megabytes. Otherwise the topic
// would grow by a gigabyte a minute, and the embedded broker would take much of the CPU
// that it shares with the worker.
func newShortTopic(t rig.T) *rig.Kafka {
	kafka := rig.NewKafka(t, rig.Config{EmbeddedBrokers: 1})
	kafka.Topic = "events"
	kafka.CreateTopic(kafka.Topic, 4, map[string]string{"segment.bytes": "262144", "retention.bytes": "1048576"})
	done := make(chan struct{})
	var trimming sync.WaitGroup
	trimming.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(250 * time.Millisecond):
				kafka.Fake.ApplyRetention()
			}
		}
	})
	t.Cleanup(func() {
		close(done)
		trimming.Wait()
	})
	return kafka
}

func webhook(t rig.T) {
	kafka := newShortTopic(t)
	env := rig.Env{
		"SOURCE_TYPE": "http", "SOURCE_HTTP_ADDRESS": "127.0.0.1:0",
		"SINK_TYPE": "kafka", "SINK_KAFKA_BROKERS": kafka.Brokers, "SINK_KAFKA_TOPIC": kafka.Topic,
	}
	bareHandler, worker := rig.Start(t, rig.Command{Binary: buildPlain(t), Args: []string{"listen"}}), rig.Start(t, rig.Command{Env: env})
	var firehose, baseline []float64
	// Alternate many short runs, because the speed of a shared machine changes over time.
	for range 15 {
		baseline, firehose = append(baseline, wrk(t, bareHandler, 256, 2).perSecond), append(firehose, wrk(t, worker, 256, 2).perSecond)
	}
	peak := mib(worker.PeakMemory())
	report(fmt.Sprintf("webhook to Kafka on 256 connections: %.0f requests a second in %d MiB; a bare handler %.0f; %.0f%%",
		median(firehose), peak, median(baseline), 100*median(firehose)/median(baseline)), "50%, in 128 MiB", 2*median(firehose) >= median(baseline) && peak <= 128)

	first := wrk(t, worker, 2560, 5)
	early := mib(worker.PeakMemory())
	second := wrk(t, worker, 2560, 20)
	late := mib(worker.PeakMemory())
	report(fmt.Sprintf("on 2560 connections: %d got 200 and %d got 429; %d MiB after 5 s, and %d after 25 s", first.ok+second.ok, first.refused+second.refused, early, late),
		"429s, and memory flat within a quarter", second.refused > 0 && float64(late) <= 1.25*float64(early))
}
