package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// leastHeadroom keeps collections from following one another so closely that they delay commands.
const leastHeadroom = 48 << 20

// collectEagerly is for commands whose heap is mostly encoded sessions. Go would let that double,
// though it costs the collector next to nothing.
func collectEagerly() {
	if os.Getenv("GOGC") == "" {
		paceCollector(struct{}{})
	}
}

// paceCollector lets the heap grow by as much as a collection has to scan. It runs again after the next one.
func paceCollector(none struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	live := max(leastHeadroom, heap[0].Value.Uint64())
	headroom := max(leastHeadroom, heap[1].Value.Uint64())
	debug.SetGCPercent(int(min(100, 100*headroom/live)))
	runtime.AddCleanup(new([32]byte), paceCollector, none)
}
