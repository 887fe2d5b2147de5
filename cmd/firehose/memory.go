package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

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

// gcPolicy says how much garbage may accumulate between two collections. By default Go allows as much
// as is live, which is too little for a small heap that allocates quickly, and too much for a large one.
type gcPolicy struct {
	// headroom is that amount in bytes, as far as the percentages of the live memory allow.
	headroom               uint64
	minPercent, maxPercent uint64
}

var (
	readerGC = gcPolicy{headroom: 12 << 20, minPercent: 15, maxPercent: 100}
	// jq and the filters allocate for each record, which templates do not, and a destinations file gives each collection
	// much to scan. With readerGC, collecting takes up to a third of such a worker's time.
	roomyGC = gcPolicy{headroom: 24 << 20, minPercent: 15, maxPercent: 200}
	// Each request to a webhook allocates much, so its worker trades memory for processor time.
	webhookGC = gcPolicy{headroom: 24 << 20, minPercent: 100, maxPercent: 300}
)

func (p gcPolicy) percent(live uint64) int {
	return int(min(max(100*p.headroom/max(1, live), p.minPercent), p.maxPercent))
}

// follow applies the policy now and after each collection. It does nothing if GOGC is set.
func (p gcPolicy) follow() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(p.percent(live[0].Value.Uint64() + live[1].Value.Uint64()))
	// The next collection frees this object. It is too large to share its memory with another.
	runtime.AddCleanup(new([64]byte), gcPolicy.follow, p)
}
