package rules

import (
	"bytes"
	"slices"

	"github.com/doomstop/doomstop/events"
)

// A sketch has only 16 bits for each line, so among a thousand lines that were seen, one new line in
// 64 would find its like. A line is therefore known only together with its neighbour: lines are kept
// in order, and looked up in pairs.
const (
	lineBytes = 2
	pairBytes = 2 * lineBytes
)

// addLines remembers an output's lines, and reports whether any may be new.
func (w *Watcher) addLines(sketch *events.Sketch) bool {
	seen := &w.memory.seen
	w.lines = w.lines[:0]
	for line := range slices.Chunk(sketch.Hashes, lineBytes) {
		if empty := line[0]|line[1] == 0; !empty {
			w.lines = append(w.lines, line...)
		}
	}
	lines := w.lines
	if len(lines) < pairBytes {
		return true
	}
	for len(lines) >= pairBytes && hasPair(seen.lines, lines[:pairBytes]) {
		lines = lines[lineBytes:]
	}
	if len(lines) < pairBytes {
		return sketch.Lines > events.SketchLines // then its middle is unknown
	}
	// From the first new pair on, all are kept: looking each one up would cost more than the room it saves.
	room := lineBytes * w.keep(keepLines, keepLinesInCrowd)
	lines = lines[:min(len(lines), room)]
	excess := max(0, len(seen.lines)+len(lines)-room)
	seen.lines = append(slices.Delete(seen.lines, 0, excess), lines...)
	return true
}

func hasPair(lines, pair []byte) bool {
	for {
		i := bytes.Index(lines, pair)
		if i < 0 || i%lineBytes == 0 {
			return i >= 0
		}
		lines = lines[i+1:]
	}
}
