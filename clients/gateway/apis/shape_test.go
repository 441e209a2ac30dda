package apis

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/apis/gemini"
	"github.com/doomstop/doomstop/clients/gateway/apis/messages"
	"github.com/doomstop/doomstop/clients/gateway/apis/responses"
	"github.com/doomstop/doomstop/clients/gateway/wire"
)

const hostileBytes = 512 << 10

// repeated joins copies of a text up to hostileBytes. In each, N stands for its number.
func repeated(text, separator string) string {
	var all strings.Builder
	for n := 0; all.Len() < hostileBytes; n++ {
		if strings.Contains(text, "N") {
			all.WriteString(strings.ReplaceAll(text, "N", strconv.Itoa(n)))
		} else {
			all.WriteString(text)
		}
		all.WriteString(separator)
	}
	return strings.TrimSuffix(all.String(), separator)
}

// mostLive is the most memory that any collection finds in use during some work, beyond what was
// in use before.
func mostLive(work func() any) int64 {
	defer debug.SetGCPercent(debug.SetGCPercent(50))
	live := func() int64 {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	runtime.GC()
	before := live()
	most := before
	done := make(chan any)
	go func() { done <- work() }()
	for {
		select {
		case kept := <-done:
			runtime.GC()
			runtime.KeepAlive(kept)
			return max(most, live()) - before
		case <-time.After(200 * time.Microsecond):
			most = max(most, live())
		}
	}
}

// checkShapes puts long lists and wide objects in the place of LIST and FIELDS.
func checkShapes(t *testing.T, template string, work func(text string) any) {
	fillers := []string{repeated(`"N":1`, ",")}
	hole := "FIELDS"
	if !strings.Contains(template, hole) {
		hole = "LIST"
		fillers = []string{repeated(`1`, ","), repeated(`{}`, ","), repeated(`{"type":"tool_use"},{"type":"tool_result"}`, ",")}
	}
	for _, filler := range fillers {
		checkMemory(t, template+" with "+filler[:12], strings.Replace(template, hole, filler, 1), work)
	}
}

func checkMemory(t *testing.T, name, text string, work func(text string) any) {
	var used int64
	for range 5 { // a collection that a busy machine delays counts garbage too
		if used = mostLive(func() any { return work(text) }); used <= 20*int64(len(text)) {
			return
		}
	}
	t.Errorf("%s: took %d times its size", name, used/int64(len(text)))
}

func TestReadingAHistoryTakesMemoryInStepWithItsBytes(t *testing.T) {
	const call = `{"role":"assistant","tool_calls":[{"id":"a"}]},`
	for _, entries := range []string{
		`{"role":"user","content":[LIST]}`,
		`{"role":"user","content":[{FIELDS}]}`,
		`{"role":"user",FIELDS}`,
		`{"role":"user","parts":[LIST]}`,
		`{"role":"user","content":[{"toolResult":{"content":[LIST]}}]}`,
		`{"role":"assistant","tool_calls":[LIST]},{"role":"user","content":"a"}`,
		`{"type":"ai","content":"","invalid_tool_calls":[LIST]}`,
		`{"type":"constructor","id":[LIST]}`,
		`{"type":"shell_call_output","output":[LIST]}`,
		call + `{"role":"tool","tool_call_id":"a","content":[LIST]}`,
		call + `{"role":"tool","tool_call_id":"a","content":{FIELDS}}`,
	} {
		checkShapes(t, `{"messages":[`+entries+`]}`, func(body string) any {
			r := parseRequest(t, messages.API{}, body)
			tail := r.Tail()
			outcomes := tail.Outcomes()
			for _, outcome := range outcomes {
				e := outcome.Event()
				e.Conceal()
			}
			first, _ := r.FirstCall()
			a := wire.NewAsk(r)
			a.Tell("A note.")
			return []any{tail, outcomes, r.Turn(32), first, a}
		})
	}
}

func TestReadingAReplyTakesMemoryInStepWithItsBytes(t *testing.T) {
	end := func(reply *wire.Reply) wire.Ending {
		return wire.Ending{Reply: reply, Withheld: make([]bool, len(reply.Calls)), Note: "Stopped."}
	}
	for api, bodies := range map[wire.API][]string{
		chat.API{}:      {`{"choices":[{"message":{"tool_calls":[LIST]}}]}`, `{"choices":[{"message":{"a":[LIST]}}]}`, `{"choices":[{"message":{FIELDS}}]}`},
		messages.API{}:  {`{"content":[LIST]}`},
		gemini.API{}:    {`{"candidates":[{"content":{"parts":[LIST]}}]}`},
		responses.API{}: {`{"output":[LIST]}`},
	} {
		for _, body := range bodies {
			checkShapes(t, body, func(body string) any {
				reply := wire.ReadReply(api, body)
				return []any{reply, end(reply).Body()}
			})
		}
	}

	for api, events := range map[wire.API][]string{
		chat.API{}: {`{"choices":[LIST]}`, `{FIELDS}`, `{"choices":[{"delta":{"tool_calls":[{FIELDS}]}}]}`},
		messages.API{}: {
			`{"type":"message_delta","delta":{FIELDS}}`,
			`{"type":"message_delta","usage":{FIELDS}}`,
			`{"type":"message_delta","delta":{"stop_sequence":[LIST]}}`,
		},
		gemini.API{}:    {`{"candidates":[LIST]}`, `{FIELDS}`, `{"candidates":[{"content":{"parts":[LIST]}}]}`},
		responses.API{}: {`{"type":"response.completed","response":{"output":[{"type":"message","content":[LIST]}]}}`},
	} {
		read := func(text string) any {
			s := wire.NewStream(nil, api, strings.NewReader(text), 4*hostileBytes)
			for _, err := s.Next(); err == nil; _, err = s.Next() {
			}
			reply := s.Reply()
			return []any{s, s.End(reply, nil, end(reply), true)}
		}
		for _, event := range events {
			checkShapes(t, "data: "+event+"\n\n", read)
		}
		checkMemory(t, "short lines", repeated("data:", "\n"), read)
	}
}
