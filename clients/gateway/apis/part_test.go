package apis

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/apis/messages"
	"github.com/doomstop/doomstop/clients/gateway/apis/responses"
	"github.com/doomstop/doomstop/clients/gateway/wire"
)

func TestACallIsDroppedAloneOnlyIfNothingCanDependOnIt(t *testing.T) {
	for message, want := range map[string]bool{
		`"tool_calls":[{"id":"a","function":{"name":"f"}},B]`:                                    true,
		`"tool_calls":[{"id":"a","function":{"name":"f"},"extra_content":{"google":{}}},B]`:      true,
		`"tool_calls":[{"id":"a","function":{"name":"f"},"provider_specific_fields":{"x":1}},B]`: false,
		`"tool_calls":[{"id":"a","function":{"name":"f","thought_signature":"s"}},B]`:            false,
		`"tool_calls":[{"id":"a","type":"new","function":{"name":"f"}},B]`:                       false,
		`"reasoning_details":[{"id":"a"}],"tool_calls":[{"id":"a","function":{"name":"f"}},B]`:   false,
	} {
		body := `{"choices":[{"message":{` + strings.Replace(message, "B", `{"id":"b","function":{"name":"g"}}`, 1) + `}}]}`
		if got := wire.ReadReply(chat.API{}, body).CanDrop([]bool{true, false}); got != want {
			t.Errorf("%s: got %t", message, got)
		}
	}
}

func TestACallThatTheProviderWaitsForPassesIfItCannotBeAnswered(t *testing.T) {
	fresh := parseRequest(t, responses.API{}, `{"input":"Hi"}`)
	continued := parseRequest(t, responses.API{}, `{"input":"Hi","previous_response_id":"r"}`)
	checked := wire.ReadReply(responses.API{}, `{"output":[{"type":"computer_call","call_id":"a","pending_safety_checks":[{}]}]}`)
	if !checked.CanWithhold(fresh) || checked.CanWithhold(continued) {
		t.Error("a call with safety checks must be withheld only where the provider keeps no history")
	}
	fromCode := wire.ReadReply(messages.API{}, `{"content":[{"type":"tool_use","id":"a","caller":{"type":"code_execution_1"}}]}`)
	if fromCode.CanWithhold(fresh) {
		t.Error("a call from the provider's own code was withheld")
	}
}

func TestANoteNeverFollowsAServerToolThatIsStillToRun(t *testing.T) {
	const search = `{"role":"user","content":"Go."},{"role":"assistant","content":[{"type":"server_tool_use","id":"s"}`
	for history, want := range map[string]string{
		search + `]}`: `[{"type":"server_tool_use","id":"s"}]`,
		search + `,{"type":"tool_use","id":"a"}]},{"role":"user","content":[{"type":"tool_result","content":"ok"}]}`: `[{"type":"tool_result","content":[{"type":"text","text":"ok"},{"type":"text","text":"Note."}]}]`,
	} {
		a := wire.NewAsk(parseRequest(t, messages.API{}, `{"messages":[`+history+`]}`))
		a.Tell("Note.")
		entries := gjson.Get(a.String(), "messages").Array()
		if got := entries[len(entries)-1].Get("content").Raw; got != want || entries[0].Get("content").Str != "Go." {
			t.Errorf("sent %s", a)
		}
	}
}
