package transcript

import (
	"errors"
	"strings"
)

// A format is one kind of log. It keeps what outlasts a document in exported fields, which a
// Follower saves.
type format interface {
	recognises(d document) bool
	// read delivers a document's events. It returns a Refusal for a fault of the document.
	read(r *Reader, d document) error
	// endFile delivers what was held back for later documents.
	endFile(r *Reader) error
}

// A spreadFormat has sessions that go on from one file to the next.
type spreadFormat interface {
	endInput(r *Reader) error
}

// newFormats lists the formats. The first that recognises a document reads it.
func newFormats() []format {
	return []format{
		&traces{},
		&copilotCLI{},
		&openHands{},
		&atif{},
		&sweAgent{},
		&codex{},
		&geminiCLI{},
		&claudeCode{},
		&opencode{},
		&conversations{},
		&messageList{},
	}
}

var (
	errUnrecognised = errors.New("neither an event (with type and session_id) nor a transcript (with messages), nor a log that doomstop knows")
	errUnreadCalls  = errors.New("the document holds tool calls in a form that doomstop cannot read; convert it to events")
)

// holdsCalls reports whether a document that no format recognises has tool calls somewhere in it.
func holdsCalls(d document) bool {
	text := d.root.Raw
	for _, kind := range [...]string{`"tool_use"`, `"tool-call"`, `"tool_call"`, `"toolCall"`, `"function_call"`} {
		if followedBy(text, kind, ",") || followedBy(text, kind, "}") {
			return true
		}
	}
	for _, name := range [...]string{`"tool_calls"`, `"toolCalls"`, `"toolUse"`, `"functionCall"`, `"function_call"`} {
		if followedBy(text, name, ":{") || followedBy(text, name, ":[{") {
			return true
		}
	}
	return false
}

// followedBy reports whether word stands in text with those marks after it, white space aside.
func followedBy(text, word, marks string) bool {
	for {
		_, rest, found := strings.Cut(text, word)
		if !found {
			return false
		}
		text = rest
		for _, mark := range marks {
			rest, found = strings.CutPrefix(strings.TrimLeft(rest, " \t\r\n"), string(mark))
			if !found {
				break
			}
		}
		if found {
			return true
		}
	}
}
