package provider

import (
	"encoding/binary"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// This file holds one rule: unknown is never equal. The outcome of a call is all that the model
// was shown in answer to it, whether or not we can read it. Where that cannot be told, the result
// has no output, and the rules take it as evidence of nothing.

// standInBytes is the size below which a result may only announce what the next message holds.
// After a longer one, text is a framework's footer, whose clocks and counters would hide a loop.
const standInBytes = 400

// attach adds a part that is not text, or that no reader knows, to the message's digest of those.
func (m *Message) attach(part rawjson.Members) {
	if m.Role == ModelRole || m.Role == SystemRole {
		return
	}
	digest := xxhash.New()
	_, _ = digest.Write(binary.BigEndian.AppendUint64(nil, m.Attached)) // never fails
	for _, field := range part {
		if field.Name != "cache_control" { // agents move these markers about
			_, _ = digest.WriteString(field.Name)
			_, _ = digest.WriteString(field.Value.Raw)
		}
	}
	m.Attached = digest.Sum64()
}

// attachment is a line that stands for what is attached, or "". It has no digit, since masks and
// sketches take digits for details that do not matter.
func (m Message) attachment() string {
	if m.Attached == 0 {
		return ""
	}
	letters := make([]byte, 16)
	for i := range letters {
		letters[i] = 'k' + byte(m.Attached>>(4*i)&15)
	}
	return "[attached " + string(letters) + "]"
}

// Shown is all that a user's message shows the model, as text.
func (m Message) Shown() string { return joinLines(m.Text, m.attachment()) }

// Content is all that a message holds, without its ids and its markup.
func (m Message) Content() string {
	parts := []string{m.Shown()}
	for _, call := range m.Calls {
		parts = append(parts, call.Tool, string(call.Arguments))
	}
	for _, result := range m.Results {
		parts = append(parts, string(result.Output))
	}
	return strings.Join(parts, "\n")
}

func joinLines(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n" + second
}

// TextResult reads a user's message, given as Shown, as the result of whatever the model asked for.
func TextResult(shown string) ToolResult {
	output, _ := jsontext.AppendQuote(nil, shown) // invalid UTF-8 becomes U+FFFD
	return ToolResult{Output: output, Failed: ReadsAsFailure(shown)}
}

// With returns the result as the model saw it, given a user's message that stood beside it or
// came after it. Some APIs let a tool return only text, so agents send the rest that way.
func (r ToolResult) With(m Message) ToolResult {
	more := m.attachment()
	if !r.Failed && len(r.Output) < standInBytes && !m.Compaction {
		more = m.Shown()
	}
	if more == "" || m.Role == ModelRole || m.Role == SystemRole {
		return r
	}
	r.Output, _ = jsontext.AppendQuote(nil, withoutAccounts(joinLines(gjson.ParseBytes(r.Output).String(), more)))
	return r
}

// withoutAccounts masks the numbers in the footer that a framework adds to a result.
func withoutAccounts(shown string) string { return string(events.MaskFooter([]byte(shown))) }

// An Outcome is what the model was shown in answer to one call.
type Outcome struct {
	// Call is the index of the call in the tail's reply, or -1 if the history does not hold it.
	Call int
	ToolResult
}

// maxCopiedBytes bounds the text that is copied into the outcomes of one step. Past it, they get its digest.
const maxCopiedBytes = 1 << 20

// Outcomes has one outcome for each call of the reply that the agent was to run, and one for
// each result that answers none of them.
func (t Tail) Outcomes() []Outcome {
	if len(t.After) == 0 {
		return nil
	}
	results, beside := t.results()
	if copies := len(t.Reply.Calls) + len(results); copies > 2 && copies*len(beside.Text) > maxCopiedBytes {
		beside.attach(rawjson.Members{{Value: gjson.Result{Raw: beside.Text}}})
		beside.Text = ""
	}
	if len(results) == 0 { // so they are in a form that we do not know, or are the user's message
		return t.unanswered(TextResult(withoutAccounts(beside.Shown())))
	}
	outcomes := pair(t.Reply.Calls, results)
	for i, outcome := range outcomes {
		if outcome.Output != nil {
			outcomes[i].ToolResult = outcome.With(beside)
		}
	}
	return outcomes
}

// Shown is all that the model was shown since its reply, other than results.
func (t Tail) Shown() string {
	_, beside := t.results()
	return beside.Shown()
}

// results returns the results since the reply, and all else that came with them as one message.
func (t Tail) results() (results []ToolResult, beside Message) {
	var texts []string
	for _, m := range t.After {
		results = append(results, m.Results[:min(len(m.Results), rawjson.MaxElements-len(results))]...)
		if m.Role == SystemRole || m.Compaction {
			continue
		}
		if m.Text != "" {
			texts = append(texts, m.Text)
		}
		if m.Attached != 0 {
			beside.Attached = beside.Attached*31 + m.Attached
		}
	}
	beside.Text = strings.Join(texts, "\n")
	return results, beside
}

func (t Tail) unanswered(result ToolResult) []Outcome {
	if string(result.Output) == `""` {
		result.Output = nil
	}
	var outcomes []Outcome
	for i, call := range t.Reply.Calls {
		if !call.Upstream {
			outcomes = append(outcomes, Outcome{Call: i, ToolResult: result})
		}
	}
	return outcomes
}

// pair gives each call its result. Calls that share an id, or have none, are answered in their
// order, which says nothing unless each of them has a result.
func pair(calls []ToolCall, results []ToolResult) []Outcome {
	waiting := map[string][]int{}
	for i, call := range calls {
		if !call.Upstream {
			waiting[call.ID] = append(waiting[call.ID], i)
		}
	}
	byID := map[string][]ToolResult{}
	for _, result := range results {
		byID[result.CallID] = append(byID[result.CallID], result)
	}

	var outcomes []Outcome
	answered := map[string]int{}
	for i, call := range calls {
		if call.Upstream {
			continue
		}
		outcome := Outcome{Call: i}
		if own := byID[call.ID]; len(own) == len(waiting[call.ID]) {
			result := own[answered[call.ID]]
			answered[call.ID]++
			if len(own) == 1 || result.Tool == "" || result.Tool == call.Tool {
				outcome.ToolResult = result
			}
		}
		outcomes = append(outcomes, outcome)
	}
	for _, result := range results {
		if waiting[result.CallID] == nil {
			outcomes = append(outcomes, Outcome{Call: -1, ToolResult: result})
		}
	}
	return outcomes
}
