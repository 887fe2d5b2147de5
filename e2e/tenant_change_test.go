package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

const hookEntry = `"hook": {"tenant": "a", "url": "{{SINK}}/hook"}`

func TestEntryThatMovesToATenantGetsItsWaitingRecords(t *testing.T) {
	for name, c := range map[string]struct {
		before string
		want   []int
	}{
		"its tenant was mistyped":      {`"hook": {"tenant": "aa", "url": "{{SINK}}/hook"}`, []int{0, 1}},
		"its tenant was left out":      {`"hook": {"url": "{{SINK}}/hook"}`, []int{0, 1}},
		"it has served another tenant": {`"hook": {"tenant": "c", "url": "{{SINK}}/old"}`, []int{0, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			const b = `"b": {"url": "{{SINK}}/b"}`
			file := newDestinationsFile(t, r.Endpoint)
			r.Kafka.Produce(events(0, "a x", "a x", "b x")...)
			r.Start(file.write("{"+b+","+c.before+"}"), byEvent)
			awaitRequests(r, 1)
			end := int64(3)
			if name == "it has served another tenant" {
				r.Kafka.Produce(events(3, "c x")...)
				awaitRequests(r, 2)
				end++
			}
			file.write("{" + b + "," + hookEntry + "}")
			awaitCommit(r, end)
			equal(t, "the entry's events", eventsByPath(t, r.Endpoint)["/hook"], c.want)
		})
	}
}

// stopWithAStuckKey runs a worker until /hook has failed for the events 0 and 2, and the others have been accepted.
func stopWithAStuckKey(r *rig.Rig, command rig.Command, accepted int) {
	r.Kafka.Produce(keyedEvents(0, "stuck", "good", "stuck", "good")...)
	r.Endpoint.Answer(refuseStuckKeys("/hook"))
	worker := r.StartCommand(command)
	awaitRequests(r, accepted)
	worker.Stop()
	r.Endpoint.Answer(always(rig.OK))
}

func TestStuckKeyOutlastsTheChangeToAFileWithNamedEntries(t *testing.T) {
	r := newRig(t)
	stopWithAStuckKey(r, rig.Command{Env: rig.Merge(byEvent, rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}/hook", "SINK_HTTP_EVENT_TYPE": ""})}, 2)
	r.Start(newDestinationsFile(t, r.Endpoint).write("{"+hookEntry+"}"), byEvent, exitAtEnd).WaitClean()
	contains(t, fmt.Sprint(distinctEvents(t, r, "/hook")), "[0 1 2 3]")
}

func distinctEvents(t *testing.T, r *rig.Rig, path string) []int {
	return slices.Compact(slices.Sorted(slices.Values(eventsByPath(t, r.Endpoint)[path])))
}

func TestStuckKeyWaitsThroughAWorkerThatGivesItsEntryAnotherTenant(t *testing.T) {
	r := newRig(t)
	file := newDestinationsFile(t, r.Endpoint)
	stopWithAStuckKey(r, rig.Command{Env: rig.Merge(file.write("{"+hookEntry+"}"), byEvent)}, 2)
	worker := r.Start(file.write(`{"hook": {"tenant": "aa", "url": "{{SINK}}/hook"}}`), byEvent)
	r.Await("the end of a pass", func() bool { return r.Kafka.Committed(0) > 0 || len(statusOf(worker).Advice) > 0 })
	worker.Stop()
	r.Start(file.write("{"+hookEntry+"}"), byEvent, exitAtEnd).WaitClean()
	equal(t, "the entry's events", distinctEvents(t, r, "/hook"), []int{0, 1, 2, 3})
}
