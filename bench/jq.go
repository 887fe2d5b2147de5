package main

import (
	"fmt"

	"github.com/firehose/firehose/internal/testing/rig"
)

var reshaped = requestKind{name: "batches through jq", env: rig.Env{
	"SINK_HTTP_SERVICE_URL": "{{SINK}}/orders", "SINK_HTTP_DATA_FORMAT": "message", "SINK_HTTP_REQUEST_MODE": "batch",
	"TRANSFORM_JQ": `{id: .order_id, customer: .customer_id, state: .status, amount: .total, at: .created_at, city: .address.city}`,
}}

// jq compares a program that picks and renames six fields with the plain worker, which has no program.
func jq(t rig.T) {
	const count = 300_000
	plain, f := buildPlain(t), newFixture(t, 8, usualItems)
	size := f.produce(count, count/10)
	firehose, baseline := f.measure("", reshaped, count, nil), f.measure(plain, batched, count, nil)
	report(fmt.Sprintf("%s, of %d bytes: %.1f µs a record in %d MiB; plain without jq %.1f µs in %d MiB", reshaped.name, size, firehose.cpu, firehose.mib, baseline.cpu, baseline.mib),
		"no more CPU than plain, in 80 MiB", firehose.cpu <= baseline.cpu && firehose.mib <= 80)
}
