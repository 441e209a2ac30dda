package rules

import (
	"hash/crc32"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// seen is what an agent has been shown since its turn began or its context was compacted.
type seen struct {
	outcomes table.Hashes // of each call with its output; where no results come, of each call
	outputs  table.Hashes // long outputs, the calls that gave them, and the agent's own long texts
	lines    []byte       // of long outputs, two bytes each
	outlines []outline

	forgotten table.Hashes // the outcomes and outputs from before the last compaction
}

// emptied keeps only the room.
func (s *seen) emptied() seen {
	return seen{outcomes: s.outcomes[:0], outputs: s.outputs[:0], lines: s.lines[:0], outlines: s.outlines[:0]}
}

func (s *seen) walk(c *codec.Codec) {
	s.outcomes.Walk(c)
	s.outputs.Walk(c)
	s.forgotten.Walk(c)
	codec.Copy(c, &s.lines)
	c.Require(len(s.lines)%2 == 0)
	for i := range codec.List(c, &s.outlines) {
		s.outlines[i].walk(c)
	}
}

// judgeSuccess remembers the successful result at hand, and says what it told the agent.
func (w *Watcher) judgeSuccess(e *events.Event) news {
	in := &w.input
	if in.mayBeNew() {
		return fresh
	}
	if !w.firstTime(successOf(in.call, in.output)) {
		return known
	}
	sketch := w.outcomes.Sketch(e)
	if sketch == nil {
		return fresh
	}
	mayBePage := sketch.Lines >= events.PageLines
	switch {
	case isEmptyList(sketch):
		return foundNothing
	case events.IsAlwaysReceipt(sketch.Bytes, sketch.Lines), !w.showsNothingNew(sketch):
		return fresh
	case !mayBeReceipt(sketch, in.argumentBytes), in.browsing && mayBePage:
		return stale
	}
	w.memory.rolesMatter = w.memory.rolesMatter || mayBePage
	hasFullLines := sketch.Lines > 1 && sketch.Bytes >= proseBytes*sketch.Lines
	in.oldProse = sketch.Bytes >= events.ReceiptBytes && hasFullLines
	return fresh
}

const (
	pageBytes  = 400 // an output of this size is seldom a receipt
	proseBytes = 30  // the length of a line, on average, that is more than a field of an envelope
)

// mayBeReceipt reports whether an output could be the stock answer to an action, which is progress
// however often it comes. A receipt is no bigger than the action, or is a line or a few short fields.
func mayBeReceipt(s *events.Sketch, argumentBytes int64) bool {
	if s.Bytes < events.ReceiptBytes || int64(s.Bytes) <= min(2*argumentBytes, 5*pageBytes) {
		return true
	}
	return s.Bytes < pageBytes && (s.Lines == 1 || s.Bytes < proseBytes*s.Lines)
}

// isEmptyList recognises the usual ways for a search or a query to say that it found nothing.
func isEmptyList(s *events.Sketch) bool {
	if s.Lines > 1 || s.Bytes > 20 {
		return false
	}
	for _, text := range [...]string{"[]", "No results", "No results found", "No matches found", "No files found"} {
		for _, end := range [...]string{"", "\n", "."} {
			if s.Bytes == len(text)+len(end) && s.Shape() == crc32.ChecksumIEEE([]byte(text+end)) {
				return true
			}
		}
	}
	return false
}

// showsNothingNew remembers a long output that is new for its call, and reports whether the agent
// has seen all of it before, or all but a counter.
func (w *Watcher) showsNothingNew(sketch *events.Sketch) bool {
	seen := &w.memory.seen
	limit := w.keep(keepOutputs, keepOutputsInCrowd)
	newOutput := seen.outputs.Add(w.input.output, limit)
	newCall := seen.outputs.Add(w.input.call, limit)
	if !newOutput {
		return true
	}
	counter := seen.onlyCounterChanged(sketch, newCall)
	newLines := w.addLines(sketch)
	// When one call's output changes, even a line that has gone is news: a queue is draining, say.
	return counter || newCall && !newLines
}

// An outline is enough of a long output to tell that a later one differs only in a number or two.
type outline struct {
	lines int64
	// bands has a byte for every eighth line, counted from each of the first eight. A changed line
	// changes one band, whereas a window that slides over numbered lines changes them all.
	bands uint64
	// shape is one more than the sketch's shape, or 0. It takes time, so it is noted only once two
	// outputs are alike, and a counter is recognised from the third.
	shape int64
}

// outlineOf leaves out the shape.
func outlineOf(sketch *events.Sketch) outline {
	o := outline{lines: int64(sketch.Lines)}
	for i := 0; i < len(sketch.Hashes); i += lineBytes {
		o.bands ^= uint64(sketch.Hashes[i]^sketch.Hashes[i+1]) << (i / lineBytes % 8 * 8)
	}
	return o
}

func (o *outline) walk(c *codec.Codec) {
	c.Hashes(&o.bands)
	c.Ints(&o.lines, &o.shape)
}

// mayHoldCounter reports whether an output is so long that a number or two are no news in it.
func mayHoldCounter(sketch *events.Sketch) bool {
	return sketch.Bytes >= pageBytes && sketch.Lines >= 8
}

func (s *seen) onlyCounterChanged(sketch *events.Sketch, newCall bool) bool {
	if !mayHoldCounter(sketch) {
		return false
	}
	now := outlineOf(sketch)
	// Records of one form differ in a number or two as well, so other arguments get less leeway.
	leeway := 2
	if newCall {
		leeway = 1
	}
	for i := range s.outlines {
		earlier := &s.outlines[i]
		if earlier.lines == now.lines && differentBytes(earlier.bands, now.bands) <= leeway {
			now.shape = int64(sketch.Shape()) + 1
			same := earlier.shape == now.shape
			*table.Touch(s.outlines, i) = now
			return same
		}
	}
	table.Push(&s.outlines, now, keepOutlines)
	return false
}

func differentBytes(a, b uint64) int {
	count := 0
	for difference := a ^ b; difference != 0; difference >>= 8 {
		if byte(difference) != 0 {
			count++
		}
	}
	return count
}
