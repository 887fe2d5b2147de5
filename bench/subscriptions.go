package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

const signingSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

// subscriptions compares one signed endpoint with many tenants that have two each.
func subscriptions(t rig.T) {
	const tenants, requests = 10_000, 200_000
	f := newFixture(t, 8, usualItems)
	env := f.customers(tenants)
	f.produce(requests, requests/10)
	path := filepath.Join(rig.TempDir(t), "destinations.json")
	runs := inTurn(pair.cpuRatio, 1.5, func() usage {
		defer f.keepChanging(path, 2*tenants)()
		return f.run("", single, requests, rig.Merge(env, rig.Env{"SINK_HTTP_DESTINATIONS_FILE": path, "SINK_HTTP_MAX_CONNECTIONS": "10", "SINK_HTTP_REQUEST_METHOD": "POST"}))
	}, f.runs("", single, requests, rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}/orders", "SINK_HTTP_SIGNING_SECRET": signingSecret, "SINK_HTTP_REQUEST_METHOD": "POST"}))
	many, one := runs.measured, runs.reference
	report(fmt.Sprintf("%d tenants with two signed endpoints, and a change every second: %.1f µs a request against %.1f for one endpoint (%.2f times), in %d MiB",
		tenants, many.cpu, one.cpu, many.cpu/one.cpu, many.mib), "1.5 times, in 128 MiB", many.cpu <= 1.5*one.cpu && many.mib <= 128)
}

// entries measures the memory that a large file takes, while it changes and a few records are sent.
func entries(t rig.T) {
	const count, records, changes = 100_000, 1000, 5
	f := newFixture(t, 8, usualItems)
	env := f.customers(records)
	f.produce(records, records)
	defer f.keepChanging(env["SINK_HTTP_DESTINATIONS_FILE"], count)()
	worker := f.start("", single, env)
	f.await(2 * records)
	time.Sleep(changes * time.Second)
	f.end(worker)
	peak := mib(worker.PeakMemory())
	report(fmt.Sprintf("a file of %d signed entries that changes every second: %d MiB", count, peak), "100 MiB", peak <= 100)
}

// keepChanging writes a file with two signed entries for each tenant, and changes one of them every second until stop is called.
func (f *fixture) keepChanging(path string, entries int) (stop func()) {
	const entry = `"hook-%d": {"tenant": "%d", "url": "%s/hooks/%[1]d", "signing_secret": %[4]q%s}`
	var others []byte
	for i := 1; i < entries; i++ {
		others = fmt.Appendf(others, ",\n"+entry, i, i/2, f.url, signingSecret, "")
	}
	write := func(version int) {
		text := fmt.Appendf(nil, "{"+entry, 0, 0, f.url, signingSecret, fmt.Sprint(`, "timeout_ms": `, 10_000+version))
		rig.Must(f.t, os.WriteFile(path+".new", append(append(text, others...), '}'), 0o600))
		rig.Must(f.t, os.Rename(path+".new", path))
	}
	write(0)
	var writer sync.WaitGroup
	stopped := make(chan struct{})
	writer.Go(func() {
		for version := 1; ; version++ {
			select {
			case <-stopped:
				return
			case <-time.After(time.Second):
				write(version)
			}
		}
	})
	return func() {
		close(stopped)
		writer.Wait()
	}
}
