package apis

import (
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// conversing returns the APIs in which an agent takes its steps.
func conversing() []wire.API {
	return slices.DeleteFunc(All(), func(api wire.API) bool { return api.Route().Aside })
}

func proxyNumber(n uint8) wire.API { return conversing()[int(n)%len(conversing())] }

// FuzzRequest checks that a body which is accepted can be read in every way, and is still
// accepted after every edit.
func FuzzRequest(f *testing.F) {
	f.Add(uint8(0), `{"model":"m","stream":true,"stream_options":{},"tools":[{"type":"function"}],"messages":[{"role":"user","content":[{"type":"image_url"}]},{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"f"}}]},{"role":"tool","tool_call_id":"c","content":null}]}`)
	f.Add(uint8(0), `{"prompt":"x"}`)
	f.Add(uint8(1), `{"previous_response_id":"r~function_call:c","tools":[{"type":"web_search"}],"input":[{"type":"item_reference","id":"msg_doomstopx"},{"type":"function_call_output","call_id":"c"}]}`)
	f.Add(uint8(1), `{"conversation":"c","input":"Hi"}`)
	f.Add(uint8(2), `{"max_tokens":9,"fallbacks":[{"model":"n"}],"tools":[{"type":"web_search_1"}],"messages":[{"role":"user","content":[{"type":"document","source":{"data":"JVBERi0vT2JqU3Rt"}}]}]}`)
	f.Add(uint8(3), `{"generation_config":{"max_output_tokens":9},"tools":[{"functionDeclarations":[{}]}],"contents":{"parts":{"inline_data":{"mime_type":"image/png"}}}}`)
	f.Fuzz(func(t *testing.T, n uint8, body string) {
		api := proxyNumber(n)
		r, err := readRequest(api, []byte(body))
		if err != nil {
			return
		}
		r.Tail()
		r.Turn(4)
		r.FirstPrompt()
		r.FirstCall()
		r.Tail().Outcomes()
		if w := r.Weigh(0); w.Bytes < 0 {
			t.Fatalf("weighs %+v", w)
		}
		a := wire.NewAsk(r)
		a.AskForUsage()
		a.LimitTools(r.Demand.Hosted, wire.ToolLimits{Uses: 3, ResultTokens: 8000})
		a.TurnToolsOff()
		a.SetCap(api.Route().CapFields[0], 7)
		a.Tell("A note.")
		a.Answer(wire.ReadReply(api, wholeReply(api, "Text.", []string{"x"})), []string{"No."})
		if !rawjson.Valid(a.String()) || !strings.Contains(a.String(), `"No."`) {
			t.Fatalf("edited into %s", a)
		}
	})
}

// FuzzStream checks that frames keep every byte, and that any stream can be given another ending.
func FuzzStream(f *testing.F) {
	for n, api := range conversing() {
		whole := wholeReply(api, "Text.", []string{"x", "y"})
		unopened := wire.NewStream(nil, api, strings.NewReader(""), 1)
		f.Add(uint8(n), whole)
		f.Add(uint8(n), unopened.End(unopened.Reply(), nil, wire.Ending{Reply: wire.ReadReply(api, whole), Withheld: make([]bool, 2)}, true))
	}
	f.Fuzz(func(t *testing.T, n uint8, text string) {
		api := proxyNumber(n)
		s, passed, held := readStream(t, api, text)
		for _, frame := range held {
			passed += frame.Raw
		}
		if passed != text {
			t.Fatalf("the frames hold %q", passed)
		}
		own := s.Reply()
		for _, reply := range []*wire.Reply{own, wire.ReadReply(api, text)} {
			ending := wire.Ending{Reply: reply, Withheld: make([]bool, len(reply.Calls)), Note: "Stopped."}
			ending.Body()
			if ended := s.End(own, held, ending, true); !strings.HasSuffix(ended, "\n\n") {
				t.Fatalf("ended with %q", ended)
			}
		}
	})
}
