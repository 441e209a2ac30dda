package transcript

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// codex reads Codex's rollouts. A fork or a sub-agent can begin with a copy of its parent's lines.
type codex struct {
	Session, Agent string
	// Family is the same for a thread and for all that were forked or spawned from it.
	Family uint64
	// Copying is true until the file has a line that no other file of its family had.
	Copying bool
	// OwnFrom is the ordinal of the first line that is not a copy, if the file says.
	OwnFrom int64

	Model, Tier string
	Searches    int64 // since the last usage
	// Total is the thread's last cumulative usage, and Counted the last usage taken from a total.
	Total, Counted uint64
	// Sums are the figures of that cumulative usage, in the order of codexCounts.
	Sums [len(codexCounts)]int64
	// Recorded is true once the file has had a token_usage_record, which token_count repeats.
	Recorded bool
	// ScriptFailed is true if a command has failed in the script that is running.
	ScriptFailed bool
}

// codexCounts names the figures of a usage.
var codexCounts = [...]string{"input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens"}

func (c *codex) recognises(d document) bool {
	kind := d.word("type")
	return d.has("payload") && kind != "" && (c.Session != "" || kind == "session_meta" || kind == "response_item")
}

func (c *codex) endFile(*Reader) error {
	*c = codex{}
	return nil
}

func (c *codex) read(r *Reader, d document) error {
	kind := d.word("type")
	payload := documentOf(d.get("payload"))
	if c.Session == "" {
		if err := c.begin(r, kind, payload); err != nil {
			return err
		}
	}
	if kind == "session_meta" && c.Copying {
		c.joinFamily(r, payload.word("id"), payload.word("forked_from_id"))
	}
	if d.has("ordinal") && d.get("ordinal").Int() < c.OwnFrom {
		return nil
	}
	t := r.trackOf(c.Session, c.Agent)
	if err := t.setTime(r, d.get("timestamp")); err != nil {
		return err
	}
	switch kind {
	case "turn_context":
		c.readSettings(payload)
	case "response_item":
		return c.readItem(r, t, payload)
	case "compacted":
		t.Replying = false
		if !c.copied(r, kind, payload.word("message")) {
			return t.compact(r)
		}
	case "token_usage_record":
		return c.readRecord(r, t, payload)
	case "event_msg":
		return c.readEvent(r, t, payload)
	}
	return nil
}

// begin reads the first line. Any later session_meta is a copy of an ancestor's.
func (c *codex) begin(r *Reader, kind string, meta document) error {
	var thread string
	if kind == "session_meta" {
		thread = meta.word("id")
		if thread == "" {
			return Refuse(errors.New("a Codex session_meta needs an id"))
		}
	} else { // the end of a rollout, cut from its start
		thread = r.file.nextName()
	}
	spawner := cmp.Or(meta.word("parent_thread_id"), wordOf(meta.get("source").Get("subagent.thread_spawn.parent_thread_id")))
	*c = codex{Session: thread, Copying: true, OwnFrom: meta.get("subagent_history_start_ordinal").Int()}
	if root := meta.word("session_id"); spawner != "" && root != "" && root != thread {
		c.Session = root
	} else if spawner != "" {
		c.Session = spawner
	}
	if spawner != "" {
		c.Agent = thread
	}
	c.Family = hash("thread", thread)
	c.joinFamily(r, thread, cmp.Or(meta.word("forked_from_id"), spawner))
	return nil
}

// joinFamily takes the family of any of these threads that another file has named, and gives it to
// them all. Files come in any order, since Codex moves an archived parent to another folder.
func (c *codex) joinFamily(r *Reader, relatives ...string) {
	threads := slices.DeleteFunc(append([]string{cmp.Or(c.Agent, c.Session)}, relatives...), func(id string) bool { return id == "" })
	own := c.Family
	for _, thread := range threads {
		if family, known := r.notes.get(hash("thread", thread)); known && family != own {
			c.Family = family
		}
	}
	for _, thread := range threads {
		r.notes.put(hash("thread", thread), c.Family)
	}
}

func (c *codex) readSettings(settings document) {
	c.Model = cmp.Or(settings.word("model"), c.Model)
	c.Tier = cmp.Or(settings.word("service_tier"), c.Tier)
}

// copied notes a line by its content, since a copy may have new times, and reports whether it is a copy.
func (c *codex) copied(r *Reader, content ...string) bool {
	if r.seen.add(extend(c.Family, content...)) {
		c.Copying = false
	}
	return c.Copying
}

func (c *codex) readItem(r *Reader, t *track, item document) error {
	m, known := provider.ReadMessage(item.root)
	if kind := item.word("type"); !known && (strings.Contains(kind, "call") || strings.Contains(kind, "tool")) {
		return unreadCalls(kind)
	}
	author := item.get("internal_chat_message_metadata_passthrough").Get("content_item_metadata.0.provenance.type").Str
	if author != "" && author != "user" && m.Prompt == events.Human {
		m.Prompt = ""
	}
	// Instructions, notices and reasoning give no event, and a copy may differ in them.
	spoken := m.Role == provider.ModelRole && m.Text != "" || m.Prompt != ""
	if !spoken && !m.Compaction && len(m.Calls) == 0 && len(m.Results) == 0 {
		return nil
	}
	if c.copied(r, item.word("type"), m.Text, item.word("call_id"), item.word("arguments")) {
		return nil
	}
	if m.Role == provider.ModelRole && !t.Replying {
		if err := t.beginStep(r); err != nil {
			return err
		}
	}
	if item.word("type") == "web_search_call" && cmp.Or(item.get("action").Get("type").Str, "search") == "search" {
		c.Searches++
	}
	if item.word("type") == "custom_tool_call_output" && len(m.Results) == 1 {
		m.Results[0].Failed = m.Results[0].Failed || c.ScriptFailed
	}
	c.ScriptFailed = c.ScriptFailed && len(m.Results) == 0
	return t.add(r, m)
}

func (c *codex) readEvent(r *Reader, t *track, event document) error {
	switch event.word("type") {
	case "thread_settings_applied":
		c.Tier = ""
		c.readSettings(documentOf(event.get("thread_settings")))
	case "task_started":
		t.Replying = false
	case "item_completed":
		return c.readCommand(r, t, documentOf(event.get("item")))
	case "token_count":
		return c.readCount(r, t, event.get("info"))
	}
	return nil
}

// readCommand reads how a command ended that a script ran. The script may print no exit code.
func (c *codex) readCommand(r *Reader, t *track, item document) error {
	inScript := !t.awaits(item.word("id")) && slices.ContainsFunc(t.Calls, func(call openCall) bool { return !call.Answered })
	if item.word("type") != "CommandExecution" || !item.has("exit_code") || !inScript {
		return nil
	}
	result := provider.ReadResult(item.get("aggregated_output"), exitFlag(item.get("exit_code")))
	result.CallID = fitID(item.word("id"))
	c.ScriptFailed = c.ScriptFailed || result.Failed
	if !r.followed { // only a hook is told of the command's call
		return nil
	}
	return t.deliver(r, result.Event(), hash(t.Session, result.CallID))
}

// readCount takes the last usage, and only when the total has moved: Codex repeats the line, and
// a child's total can start at its parent's.
func (c *codex) readCount(r *Reader, t *track, info gjson.Result) error {
	sums := info.Get("total_token_usage")
	total := codexFigures(sums)
	if !info.IsObject() || total == c.Total {
		return nil
	}
	c.Total = total
	last := c.advanceSums(sums)
	if reported := info.Get("last_token_usage"); reported.IsObject() {
		last = reported
	}
	// With only total_tokens, Codex notes how full the context is. No model was called.
	if last.Get("input_tokens").Int() == 0 && last.Get("output_tokens").Int() == 0 {
		return nil
	}
	if c.paid(r, t, extend(total, hex(codexFigures(last)))) || c.Recorded {
		return nil
	}
	c.Counted = codexFigures(last)
	return c.charge(r, t, usageOf(last, c.Model))
}

// advanceSums takes a cumulative usage, and returns what it adds. One that has fallen has begun again.
func (c *codex) advanceSums(sums gjson.Result) (added gjson.Result) {
	before := c.Sums
	for i, name := range codexCounts {
		c.Sums[i] = sums.Get(name).Int()
		if c.Sums[i] < before[i] {
			clear(before[:])
		}
	}
	var members []string
	for i, name := range codexCounts {
		members = append(members, fmt.Sprintf("%q:%d", name, c.Sums[i]-before[i]))
	}
	return gjson.Parse("{" + strings.Join(members, ",") + "}")
}

func (c *codex) readRecord(r *Reader, t *track, record document) error {
	usage := record.get("usage")
	figures := codexFigures(usage)
	paid := !r.seen.add(extend(c.Family, record.word("response_id"), hex(figures))) && record.has("response_id")
	if record.has("thread_token_usage") {
		paid = c.paid(r, t, extend(codexFigures(record.get("thread_token_usage")), hex(figures))) || paid
	}
	paid = paid || !c.Recorded && figures == c.Counted
	c.Recorded = true
	if paid {
		return nil
	}
	return c.charge(r, t, usageOf(usage, cmp.Or(record.word("model"), c.Model)))
}

// paid reports whether a usage, known by its figures and the total after it, was its parent's.
func (c *codex) paid(r *Reader, t *track, usage uint64) bool {
	isNew := r.seen.add(extend(c.Family, hex(usage)))
	return !isNew && (c.Copying || t.Step == 0)
}

func codexFigures(usage gjson.Result) uint64 {
	return hash(usage.Get("input_tokens").Raw, usage.Get("cached_input_tokens").Raw, usage.Get("output_tokens").Raw)
}

// charge gives a usage to the latest step. Some versions write it before the reply's items, and
// some after its results.
func (c *codex) charge(r *Reader, t *track, usage *events.Event) error {
	if usage == nil {
		return nil
	}
	if t.Step == 0 || t.Charged {
		if err := t.beginStep(r); err != nil {
			return err
		}
	}
	usage.ServiceTier = cmp.Or(usage.ServiceTier, c.Tier)
	usage.WebSearches += c.Searches
	c.Searches = 0
	return t.usage(r, *usage)
}
