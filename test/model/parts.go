package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// These are the rules on parts of a reply that depend on each other, which a proxy can break by
// dropping one.

// A Search is a web search that the provider runs, in Messages and Responses.
type Search struct {
	Query string
	// Pending leaves the search to be run at the next request. Messages does so beside calls.
	Pending bool
}

func signsCalls(model string) bool { return strings.HasPrefix(model, "gemini-3") }

const signaturePrefix = "signed-"

// signature is the field that Gemini gives the first of a reply's calls in Chat Completions.
func signature() object {
	return object{"google": object{"thought_signature": newID(signaturePrefix)}}
}

// checkSignatures demands a signature on the first call of each step since the user last spoke.
func checkSignatures(messages []gjson.Result) error {
	for _, message := range slices.Backward(messages) {
		if message.Get("role").String() == "user" {
			break
		}
		first := message.Get("tool_calls.0")
		signed := first.Get("extra_content.google.thought_signature").String()
		if first.Exists() && !strings.HasPrefix(signed, signaturePrefix) && signed != "skip_thought_signature_validator" {
			return fmt.Errorf("the function call %s is missing a thought_signature", first.Get("id"))
		}
	}
	return nil
}

// checkSearches demands that each search has its result, or is still to be run: then nothing but
// results may follow it. It returns the ids of those.
func checkSearches(messages []gjson.Result) (pending []string, _ error) {
	for _, message := range messages {
		fromUser := message.Get("role").String() == "user"
		overdue := slices.Clone(pending)
		for _, block := range blocksOf(message.Get("content")) {
			switch kind := block.Get("type").String(); {
			case kind == "server_tool_use":
				pending = append(pending, block.Get("id").String())
			case kind == "web_search_tool_result":
				at := slices.Index(pending, block.Get("tool_use_id").String())
				if at < 0 {
					return nil, errors.New("a web_search_tool_result has no server_tool_use before it")
				}
				pending = slices.Delete(pending, at, at+1)
			case fromUser && kind != "tool_result" && len(pending) > 0:
				return nil, errors.New("only tool results may follow a pending server_tool_use")
			}
		}
		if !fromUser && len(overdue) > 0 && slices.Contains(pending, overdue[0]) {
			return nil, errors.New("a server_tool_use has no web_search_tool_result")
		}
	}
	return pending, nil
}

// searchBlocks finishes the history's pending searches, and makes the reply's own.
func searchBlocks(r *Request) (finished, own []object) {
	result := func(id string) object {
		page := object{"type": "web_search_result", "url": "https://example.test/" + id, "title": id}
		return object{"type": "web_search_tool_result", "tool_use_id": id, "content": []object{page}}
	}
	for _, id := range r.pendingSearches {
		finished = append(finished, result(id))
	}
	for _, search := range r.Reply.Searches {
		id := newID("srvtoolu_")
		own = append(own, object{"type": "server_tool_use", "id": id, "name": "web_search", "input": object{"query": search.Query}})
		if !search.Pending || len(r.Reply.Calls) == 0 {
			own = append(own, result(id))
		}
	}
	return finished, own
}

// novelType is that of a part which no proxy has met. It is valid only with all the calls of its
// reply, and does not name them.
const novelType = "novel_plan"

func novelPart(r *Request) object {
	return object{"type": novelType, "id": newID("plan_"), "steps": len(r.Reply.Calls)}
}

// checkNovel takes the blocks of a message, or the items of a history.
func checkNovel(parts []gjson.Result) error {
	for i, part := range parts {
		if part.Get("type").String() != novelType {
			continue
		}
		calls := 0
		for _, next := range parts[i+1:] {
			if kind := next.Get("type").String(); kind != "tool_use" && !strings.HasSuffix(kind, "_call") {
				break
			}
			calls++
		}
		if int64(calls) != part.Get("steps").Int() {
			return fmt.Errorf("a %s is not followed by its calls", novelType)
		}
	}
	return nil
}

// The kinds of call in Responses, other than a function's. No proxy has met a NovelCall.
const (
	CustomCall     = "custom_tool_call"
	ComputerCall   = "computer_call"
	ToolSearchCall = "tool_search_call"
	NovelCall      = "novel_call"
)

// checkOutput demands of a result the shape that its kind of call has.
func checkOutput(item gjson.Result) error {
	valid := true
	switch item.Get("type").String() {
	case ComputerCall + "_output":
		valid = item.Get("output.type").String() == "computer_screenshot" && item.Get("output.image_url").String() != ""
	case "tool_search_output":
		valid = item.Get("tools").IsArray()
	case ToolSearchCall + "_output":
		valid = false
	case NovelCall + "_output":
		valid = item.Get("receipt").Exists()
	}
	if !valid {
		return fmt.Errorf("invalid item of type %s", item.Get("type"))
	}
	return nil
}
