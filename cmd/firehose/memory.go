package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// outsideHeap is the memory that the container counts in addition to Go's own. It is mostly the pages
// of the binary.
const outsideHeap = 24 << 20

// followMemoryLimit sets Go's memory limit from the container's, so that the garbage collector runs
// more often near that limit. It does nothing if GOMEMLIMIT is set.
func followMemoryLimit() {
	if limit, err := memlimit.FromCgroup(); err == nil && os.Getenv("GOMEMLIMIT") == "" && limit < 1<<50 {
		debug.SetMemoryLimit(max(int64(limit)/2, int64(limit)*9/10-outsideHeap))
	}
}

// minHeadroom is how much garbage a webhook worker may accumulate between collections.
const minHeadroom = 24 << 20

// reduceGCFrequency adjusts the GC percentage every second, for as long as the process runs. A webhook
// worker allocates quickly but has a small live heap. By default Go collects each time the heap
// doubles, so it would collect almost constantly. It does nothing if GOGC is set.
func reduceGCFrequency() {
	if os.Getenv("GOGC") != "" {
		return
	}
	kept := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	for range time.Tick(time.Second) {
		metrics.Read(kept)
		debug.SetGCPercent(max(100, int(100*minHeadroom/max(kept[0].Value.Uint64()+kept[1].Value.Uint64(), 8<<20))))
	}
}
