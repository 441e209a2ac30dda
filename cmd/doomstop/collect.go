package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A heap may grow by headroom between collections while that keeps it under smallHeap. They would
// otherwise follow one another so closely that they delayed commands.
const (
	headroom  = 16 << 20
	smallHeap = 72 << 20
)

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
	size := max(headroom, int(live[0].Value.Uint64()))
	debug.SetGCPercent(max(percent, 100*min(headroom, smallHeap-size)/size))
	runtime.AddCleanup(new([32]byte), paceCollector, percent)
}
