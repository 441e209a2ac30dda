package transcript

import (
	"cmp"
	"fmt"
	"iter"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// opencode reads what `opencode export` prints.
type opencode struct{}

func (opencode) recognises(d document) bool {
	return d.get("info").Get("id").Exists() && d.get("messages").IsArray() && !d.get("messages").Get("0.role").Exists()
}

func (opencode) endFile(*Reader) error { return nil }

func (opencode) read(r *Reader, d document) error {
	info := documentOf(d.get("info"))
	t := r.trackOf(info.word("id"), "")
	if info.has("parentID") {
		t = r.trackOf(info.word("parentID"), info.word("id"))
	}
	number := 0
	for message := range entriesOf(d.get("messages")) {
		number++
		err := readOpencodeMessage(r, t, documentOf(message.Get("info")), entriesOf(message.Get("parts")))
		if err != nil {
			return inMessage(number, err)
		}
	}
	return r.flushText()
}

func readOpencodeMessage(r *Reader, t *track, info document, parts iter.Seq[gjson.Result]) error {
	created := info.get("time").Get("created")
	if err := t.setTime(r, created); err != nil {
		return err
	}
	// A fork gives its copies new ids, and keeps their times.
	identity := hash(info.word("role"), created.Raw, info.get("tokens").Get("input").Raw, info.get("tokens").Get("output").Raw)
	if !created.Exists() {
		identity = extend(identity, t.Session, info.word("id"))
	}
	for part := range parts {
		identity = extend(identity, part.Get("callID").Str, part.Get("text").Str)
	}
	if !r.seen.add(identity) {
		return nil
	}
	switch role := info.word("role"); role {
	case "user":
		return t.add(r, opencodePrompt(parts))
	case "assistant":
		return readOpencodeReply(r, t, info, parts)
	default:
		return Refuse(fmt.Errorf("role %.40q is not user or assistant", role))
	}
}

func opencodePrompt(parts iter.Seq[gjson.Result]) provider.Message {
	var typed, inserted []string
	for part := range parts {
		switch kind := part.Get("type").Str; {
		case kind == "compaction":
			return provider.Message{Role: provider.UserRole, Compaction: true}
		case kind == "text" && part.Get("synthetic").Bool():
			inserted = append(inserted, part.Get("text").Str)
		case kind == "text":
			typed = append(typed, part.Get("text").Str)
		}
	}
	m := provider.UserMessage(strings.Join(typed, "\n"))
	if typed == nil && inserted != nil {
		m.Prompt = events.Retry
	}
	return m
}

// readOpencodeReply reads a message of one or more steps. Its own figures are its last step's.
func readOpencodeReply(r *Reader, t *track, info document, parts iter.Seq[gjson.Result]) error {
	step := opencodeStep{model: info.word("modelID")}
	finished := false
	for entry := range parts {
		part := documentOf(entry)
		switch kind := part.word("type"); kind {
		case "text":
			step.texts = append(step.texts, part.word("text"))
		case "tool":
			step.addTool(part)
		case "step-finish":
			if err := step.deliver(r, t, part); err != nil {
				return err
			}
			step = opencodeStep{model: step.model}
			finished = true
		default:
			if part.has("callID") && part.has("tool") {
				return unreadCalls(kind)
			}
		}
	}
	switch {
	case !finished:
		return step.deliver(r, t, info)
	case len(step.texts) > 0 || len(step.reply.Calls) > 0: // cut off before its end
		return step.deliver(r, t, document{})
	}
	return nil
}

type opencodeStep struct {
	model string
	texts []string
	reply provider.Message
}

func (s *opencodeStep) addTool(part document) {
	if len(s.reply.Calls) == maxOpenCalls {
		return
	}
	state := documentOf(part.get("state"))
	call := provider.ToolCall{ID: part.word("callID"), Tool: part.word("tool"), Arguments: rawOf(state.get("input"))}
	s.reply.Calls = append(s.reply.Calls, call)

	// The model sees no exit code, but the export has it.
	exit := state.get("metadata").Get("exit")
	flag := provider.Unflagged
	switch status := state.word("status"); {
	case status == "error" || call.Tool == "invalid" || exit.Exists() && exit.Raw != "0":
		flag = provider.FlaggedFailed
	case status != "completed":
		return
	case exit.Exists():
		flag = provider.FlaggedOK
	}
	result := provider.ReadResult(state.get("error", "output"), flag)
	result = withImages(result, state.get("attachments").Get("#.url"))
	result.CallID = call.ID
	result.Tool = call.Tool
	s.reply.Results = append(s.reply.Results, result)
}

// deliver gives the step, with the tokens and the cost in figures.
func (s *opencodeStep) deliver(r *Reader, t *track, figures document) error {
	if err := t.beginStep(r); err != nil {
		return err
	}
	cost, err := reportedCost("cost", figures.get("cost"))
	if err != nil {
		return err
	}
	if usage := usageOf(figures.get("tokens"), s.model); usage != nil {
		usage.Cost = cmp.Or(cost, usage.Cost)
		if err := t.usage(r, *usage); err != nil {
			return err
		}
	}
	s.reply.Role = provider.ModelRole
	s.reply.Text = strings.Join(s.texts, "\n")
	return t.add(r, s.reply)
}
