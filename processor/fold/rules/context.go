package rules

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
)

// substantialBytes is the length from which a new text is work, and more than an acknowledgement.
const substantialBytes = 280

// Text counts the model's words in a step.
func (w *Watcher) Text(e *events.Event, step int64) {
	digest, ok := w.outcomes.Digest(e)
	if !ok {
		return
	}
	in := &w.input
	in.step = step
	in.text = digest
	in.withCalls = step <= max(w.memory.rounds.latest, w.memory.unanswered.latest)
	if !in.withCalls {
		w.memory.dialogue.reply = reply{step: step, words: digest.Hash, action: w.outcomes.Action(e)}
	}
	if digest.Bytes == 0 {
		return
	}
	if digest.Bytes >= substantialBytes && !babbles(digest) {
		seen := &w.memory.seen
		in.substantial = seen.outputs.Add(digest.Hash, w.keep(keepOutputs, keepOutputsInCrowd)) && !seen.forgotten.Has(digest.Hash)
	}
	w.show(said)
}

// Turn takes a turn that is not fresh work, of an agent that has so many sub-agents.
func (w *Watcher) Turn(source events.Source, subAgents int) {
	w.input.subAgents = int64(subAgents)
	w.input.source = source
	w.show(turned)
}

// Compaction makes whatever the agent has read new to it again. What failed has still failed.
func (w *Watcher) Compaction() {
	memory := w.memory
	before := memory.seen
	for _, hashes := range [...]table.Hashes{before.outcomes, before.outputs} {
		for i := range hashes.Len() {
			before.forgotten.Add(hashes.At(i), w.keep(keepOutcomes+keepOutputs, keepOutcomesInCrowd))
		}
	}
	memory.seen = before.emptied()
	memory.seen.forgotten = before.forgotten
	memory.streaks = slices.DeleteFunc(memory.streaks, func(s streak) bool { return s.succeeded && !s.waiting })
	w.show(compacted)
}

// Resume takes the first step after a Turn or a Compaction. Those are judged here, where they begin
// to cost money, so that every command names a step.
func (w *Watcher) Resume(step int64) {
	w.input.step = step
	w.show(resumed)
}
