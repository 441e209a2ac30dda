package gateway

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// maxIssued is how many calls of one step the gateway keeps in mind, as many as the processor does.
const maxIssued = 128

// An issuedCall is one that the agent got in the last reply.
type issuedCall struct {
	label  string
	digest uint64 // of the tool and its arguments
}

// labels returns the id under which each call is reported. That is the provider's if it tells
// the call from the step's others. Otherwise it comes from the call, and so is the same when
// another gateway reads it in the history.
func labels(calls []provider.ToolCall) []string {
	sharing := map[string]int{}
	for _, call := range calls {
		sharing[call.ID]++
	}
	made := map[uint64]int{}
	labels := make([]string, len(calls))
	for i, call := range calls {
		if call.ID != "" && sharing[call.ID] == 1 {
			labels[i] = ownText(identifier(call.ID))
			continue
		}
		digest := callDigest(call)
		made[digest]++
		labels[i] = "call-" + strconv.FormatUint(digest, 36) + "-" + strconv.Itoa(made[digest])
	}
	return labels
}

// unpaired is the id of a result whose call cannot be told.
const unpaired = "unpaired"

// results returns what the request brings in answer to calls, each under its call's label, and
// whether those are the calls that this gateway issued last. Hold the memory's lock.
func (r *run) results(relation relation, repeat bool) (results []provider.ToolResult, issuedHere bool) {
	issued := r.memory.issued
	calls := r.x.tail.Reply.Calls
	callLabels := labels(calls)
	outcomes := r.x.tail.Outcomes()
	for _, outcome := range outcomes {
		result := outcome.ToolResult
		result.CallID = identifier(cmp.Or(result.CallID, unpaired))
		if outcome.Call >= 0 {
			result.CallID = callLabels[outcome.Call]
		}
		issuedHere = issuedHere || slices.ContainsFunc(issued, func(c issuedCall) bool {
			// Where ids repeat, a request that is sent again answers the step before.
			return c.label == result.CallID && (!repeat || outcome.Call < 0 || c.digest == callDigest(calls[outcome.Call]))
		})
		results = append(results, result)
	}

	// The provider or the agent may have renamed the calls. They keep their order.
	isNextRequest := relation == follows || relation == reworked && !repeat
	resultsAreDue := isNextRequest && !r.memory.answered
	oneForEachCall := len(results) == len(issued) && inOrder(outcomes)
	if !issuedHere && resultsAreDue && oneForEachCall {
		for i := range results {
			results[i].CallID = issued[i].label
		}
		issuedHere = len(results) > 0
	}
	return results, issuedHere
}

// inOrder reports whether the outcomes must be in the order of their calls. Results that have
// ids of their own, and whose calls the history does not hold, may come in any order.
func inOrder(outcomes []provider.Outcome) bool {
	return len(outcomes) == 1 || !slices.ContainsFunc(outcomes, func(o provider.Outcome) bool {
		return o.Call < 0 && o.CallID != outcomes[0].CallID
	})
}

// repeatsPage remembers a result that is more than a brief receipt, and reports whether it has
// come before. Hold the memory's lock.
func (r *run) repeatsPage(result provider.ToolResult, concealed *events.Event) (repeats bool) {
	if !events.IsAlwaysReceipt(len(result.Output), 1+bytes.Count(result.Output, []byte(`\n`))) {
		r.memory.pages, repeats = remember(r.memory.pages, xxhash.Sum64String(concealed.OutputHash))
	}
	return repeats
}
