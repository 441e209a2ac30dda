package ways_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"
)

// writeConversation saves a run as the history of an API, for `emit`.
func writeConversation(api api) func(*world, *trial) error {
	return func(w *world, t *trial) error {
		imagesApart := t.flip("images in a user message")
		var history, used []object
		add := func(at time.Time, entries ...object) {
			for _, entry := range entries {
				history = append(history, with(entry, object{"timestamp": at}))
			}
		}
		for _, s := range t.steps {
			if s.prompt != "" {
				add(s.asked, api.prompt(s.prompt))
			}
			add(s.replied, api.said(s)...)
			add(s.worked, api.results(s, imagesApart)...)
			used = append(used, api.usage(s))
		}
		document := t.unless(usage, with(api.request("Work.", history), object{"session_id": t.name}), "usage", used)
		return os.WriteFile(filepath.Join(w.logs, t.name+".json"), []byte(encode(document)), 0o600)
	}
}

// A logFormat returns the lines that a coding agent writes at each point of a step.
type logFormat interface {
	opening(t *trial) []object
	prompted(t *trial, s sentStep) []object
	replied(t *trial, s sentStep) []object
	worked(t *trial, s sentStep) []object
}

func (p program) writeLog(w *world, t *trial) error {
	all := p.log.opening(t)
	for _, s := range t.steps {
		if s.prompt != "" {
			all = append(all, p.log.prompted(t, s)...)
		}
		all = append(all, p.log.replied(t, s)...)
		all = append(all, p.log.worked(t, s)...)
	}
	return os.WriteFile(filepath.Join(w.logs, t.name+".jsonl"), []byte(lines(all)), 0o600)
}

type claudeLog struct{}

func (claudeLog) line(t *trial, kind string, at time.Time, message object) object {
	return object{"type": kind, "sessionId": t.name, "uuid": t.newID(), "timestamp": at, "message": message}
}

func (claudeLog) opening(*trial) []object { return nil }

func (l claudeLog) prompted(t *trial, s sentStep) []object {
	return []object{l.line(t, "user", s.asked, messages{}.prompt(s.prompt))}
}

// replied has a line for each block.
func (l claudeLog) replied(t *trial, s sentStep) (lines []object) {
	for _, block := range (messages{}).blocks(s) {
		message := with(messages{}.reply(s, t.usageOf(messages{}, s)), object{"content": []object{block}})
		lines = append(lines, with(l.line(t, "assistant", s.replied, message), object{"requestId": "req_" + s.id}))
	}
	return lines
}

func (l claudeLog) worked(t *trial, s sentStep) (lines []object) {
	for _, i := range s.order {
		one := s
		one.order = []int{i}
		lines = append(lines, l.line(t, "user", s.worked, messages{}.results(one, false)[0]))
	}
	return lines
}

type codexLog struct{}

func (codexLog) lines(kind string, at time.Time, payloads ...object) (lines []object) {
	for _, payload := range payloads {
		lines = append(lines, object{"type": kind, "timestamp": at, "payload": payload})
	}
	return lines
}

func (l codexLog) opening(t *trial) []object {
	return l.lines("session_meta", t.steps[0].asked, object{"id": t.name})
}

func (l codexLog) prompted(_ *trial, s sentStep) []object {
	return append(l.lines("turn_context", s.asked, object{"model": modelName}), l.lines("response_item", s.asked, responses{}.prompt(s.prompt))...)
}

func (l codexLog) replied(t *trial, s sentStep) []object {
	lines := l.lines("response_item", s.replied, responses{}.said(s)...)
	if t.lacks(usage) {
		return lines
	}
	total := object{"input_tokens": inputTokens * s.number, "output_tokens": (tokensBase + 1 + s.outputTokens()) * s.number / 2}
	info := object{"total_token_usage": total, "last_token_usage": responses{}.usage(s)}
	return append(lines, l.lines("event_msg", s.replied, object{"type": "token_count", "info": info})...)
}

func (l codexLog) worked(_ *trial, s sentStep) []object {
	return l.lines("response_item", s.worked, responses{}.results(s, false)...)
}

type geminiLog struct{}

func (geminiLog) opening(t *trial) []object {
	return []object{{"sessionId": t.name, "projectHash": "project", "startTime": t.steps[0].asked}}
}

func (geminiLog) prompted(t *trial, s sentStep) []object {
	return []object{{"id": t.newID(), "type": "user", "timestamp": s.asked, "content": []object{{"text": s.prompt}}}}
}

func (geminiLog) replied(t *trial, s sentStep) []object {
	message := object{"id": s.id, "type": "gemini", "timestamp": s.replied, "model": modelName, "content": s.text}
	return []object{t.unless(usage, message, "tokens", object{"input": inputTokens, "output": s.outputTokens()})}
}

func (geminiLog) image(c call) object {
	return object{"inlineData": object{"mimeType": "image/png", "data": c.image()}}
}

// worked writes the reply again, now with its calls.
func (l geminiLog) worked(t *trial, s sentStep) []object {
	var calls []object
	for i, c := range s.calls {
		calls = append(calls, object{"id": s.ids[i], "name": c.tool, "args": json.RawMessage(c.arguments), "status": "executing"})
	}
	for _, i := range s.order {
		c := s.calls[i]
		result := []object{{"functionResponse": object{"id": s.ids[i], "name": c.tool, "response": object{"output": c.output}}}}
		if c.screen > 0 {
			result = append(result, l.image(c))
		}
		with(calls[i], object{"status": "success", "result": result, "timestamp": s.worked})
		if c.failed {
			calls[i]["status"] = "error"
		}
	}
	if calls == nil {
		return nil
	}
	return []object{with(l.replied(t, s)[0], object{"toolCalls": calls})}
}
