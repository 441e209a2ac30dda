package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// leastHeadroom is how far a small heap may grow between collections, which would otherwise follow
// one another so closely that they delayed commands.
const leastHeadroom = 16 << 20

// collectEagerly is for commands whose heap is mostly sessions that stay. Go would let it double.
func collectEagerly(percent int) {
	if os.Getenv("GOGC") == "" {
		paceCollector(percent)
	}
}

// paceCollector sets the pace for the heap as it is, and runs again after the next collection.
func paceCollector(percent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	forHeadroom := int(100 * leastHeadroom / max(leastHeadroom, live[0].Value.Uint64()))
	debug.SetGCPercent(max(percent, forHeadroom))
	runtime.AddCleanup(new([32]byte), paceCollector, percent)
}
