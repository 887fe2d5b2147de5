package e2e

import (
	"testing"
)

// Fields 13 and 14 are in no schema.
const withField13, withField14 = "\x0a\x01x\x68\x01", "\x0a\x01y\x70\x01"

func TestANewFieldSoonAfterARefreshIsNotLost(t *testing.T) {
	markLong(t)
	r := newRig(t)
	r.Stencil.Publish(firstSchema.Set(t))
	r.Kafka.Produce(values(withField14)...)
	r.Start(autoRefresh)
	awaitBodies(t, r, `{"id":"y"}`)

	r.Stencil.Publish(secondSchema.Set(t))
	const newer = `{"in":[{"n":1}]}`
	r.Kafka.Produce(values(withField14, string(secondSchema.Encode(t, "t.M", newer)), withField14)...)
	awaitBodies(t, r, `{"id":"y"}`, `{"id":"y"}`, newer, `{"id":"y"}`)
}

func TestPreviewDoesNotWaitForARefresh(t *testing.T) {
	r := newRig(t)
	r.Stencil.Publish(firstSchema.Set(t))
	r.Kafka.Produce(values(withField13, withField14)...)
	exitsWith(t, command(r, autoRefresh, "preview", "--count", "2"), 0, `{"id":"x"}`, `{"id":"y"}`)
}
