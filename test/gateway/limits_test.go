package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// An echo is an upstream that keeps the requests, and answers each as its header X-Answer says:
// a status, a space and a body. With X-Refuse-Field, it does so only if the request has that field.
type echo struct {
	*httptest.Server
	mu     sync.Mutex
	bodies []gjson.Result
}

func newEcho(t testing.TB) *echo {
	e := &echo{}
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		e.mu.Lock()
		e.bodies = append(e.bodies, gjson.ParseBytes(body))
		serial := len(e.bodies)
		e.mu.Unlock()
		status, answer, _ := strings.Cut(r.Header.Get("X-Answer"), " ")
		if field := r.Header.Get("X-Refuse-Field"); status == "" || field != "" && !gjson.GetBytes(body, field).Exists() {
			fmt.Fprintf(w, `{"id":"resp_%d","usage":{"input_tokens":10,"output_tokens":10}}`, serial)
			return
		}
		w.WriteHeader(int(gjson.Parse(status).Int()))
		_, _ = io.WriteString(w, answer)
	}))
	t.Cleanup(e.Close)
	return e
}

func (e *echo) last(path string) gjson.Result {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.bodies[len(e.bodies)-1].Get(path)
}

func TestTheLimitsThatTheGatewaySets(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "budgets: [{key_id: a, limit_usd: 1000}, {key_id: b, limit_usd: 1}, {key_id: c, limit_usd: 1}]")
	upstream := newEcho(t)
	const profiles = "profiles: {tools: [{type: abacus, run_by: agent}]}\n"
	g := w.launchBefore(upstream.URL, t.TempDir(), profiles).ready()
	const messages, responses = "POST /v1/messages", "POST /v1/responses"
	claude := func(tool string) string {
		return `{"model":"claude-sonnet-4-6","max_tokens":2000,"messages":[{"role":"user","content":"Hi"}],"tools":[` + tool + `]}`
	}

	t.Run("hosted tools get what the credit allows", func(t *testing.T) {
		const limits = "[max_tokens,tools.0.max_uses,tools.0.max_content_tokens]"
		g.call(messages, "a", claude(`{"type":"web_fetch_20250910"}`)).expect(t, 200)
		rig.Equal(t, upstream.last(limits).Raw, "[2000,10,48000]")
		g.call(messages, "b", claude(`{"type":"web_fetch_20250910"}`)).expect(t, 200)
		if uses := upstream.last("tools.0.max_uses").Int(); uses < 1 || uses > 5 || upstream.last("max_tokens").Int() != 2000 {
			t.Errorf("a dollar gave %s", upstream.last(limits))
		}
		g.call(messages, "z", claude(`{"type":"web_fetch_20250910"}`)).expect(t, 200) // has no budget
		rig.Equal(t, upstream.last(limits).Raw, "[2000]")
	})

	t.Run("a caller's own limits are never lowered", func(t *testing.T) {
		g.call(messages, "b", claude(`{"type":"web_search_20250305","max_uses":20}`)).expect(t, 402)
		g.call(messages, "a", claude(`{"type":"web_search_20250305","max_uses":20}`)).expect(t, 200)
		rig.Equal(t, upstream.last("tools.0.max_uses").Int(), 20)
	})

	t.Run("a tool in a stored history stays limited", func(t *testing.T) {
		continued := func(input string) gjson.Result {
			id := gjson.Get(g.call(responses, "a", `{"model":"gpt-5","input":`+input+`}`).expect(t, 200).body, "id").Raw
			g.call(responses, "a", `{"model":"gpt-5","input":"Go on","previous_response_id":`+id+`}`).expect(t, 200)
			return upstream.last("max_tool_calls")
		}
		rig.Equal(t, continued(`"Hi"`).Exists(), false)
		rig.Equal(t, continued(`[{"type":"additional_tools","tools":[{"type":"web_search"}]}]`).Int(), 1)
	})

	t.Run("a limit that the upstream refuses is not just dropped", func(t *testing.T) {
		refuses := func(field string) []string {
			return []string{"X-Refuse-Field", field, "X-Answer", `400 {"error":{"message":"Unsupported parameter: ` + field + `"}}`}
		}
		const search, plain = `{"model":"gpt-4.1","input":"Hi","tools":[{"type":"web_search"}]}`, `{"model":"gpt-5","input":"Hi"}`
		g.call(responses, "c", search, refuses("max_tool_calls")...).expect(t, 400, "unbounded_request", "max_tool_calls")
		g.call(responses, "c", plain, refuses("max_output_tokens")...).expect(t, 402)
		g.call(responses, "a", plain, refuses("max_output_tokens")...).expect(t, 200) // it can pay for a whole window
		rig.Equal(t, upstream.last("max_output_tokens").Exists(), false)

		g.call(responses, "b", plain).expect(t, 200)
		rig.Equal(t, upstream.last("max_output_tokens").Exists(), true)
	})

	t.Run("a profile in the file makes a tool known", func(t *testing.T) {
		g.call(messages, "b", claude(`{"type":"abacus"}`)).expect(t, 200)
		g.call(messages, "b", claude(`{"type":"abacus_2"}`)).expect(t, 400, "abacus_2", "profiles")
	})

	t.Run("an upstream that is out of credit raises an alert", func(t *testing.T) {
		answers := []string{
			`429 {"error":{"type":"insufficient_quota","code":"insufficient_quota","message":"You exceeded your current quota."}}`,
			`429 {"error":{"code":"credit_balance_exhausted","message":"No."}}`,
			`400 {"type":"error","error":{"type":"invalid_request_error","message":"Your credit balance is too low to access the API."}}`,
			`429 {"error":{"code":"project_spend_limit_exceeded","message":"No."}}`,
			`429 {"type":"error","error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`,
		}
		g.call(completions, "z", ask(""), "X-Answer", `429 {"error":{"code":"rate_limit_exceeded","message":"Slow down."}}`).expect(t, 429)
		g.call(completions, "z", ask(""), "X-Answer", `400 {"error":{"message":"No model is named credit balance is too low"}}`).expect(t, 400)
		for _, answer := range answers {
			g.call(completions, "z", ask(""), "X-Answer", answer).expect(t, int(gjson.Parse(answer).Int()), answer[4:])
		}
		w.awaitAlert(events.AlertProviderLimit, "provider_credit")
		w.awaitAlert(events.AlertProviderLimit, "provider_spend_limit")
		rig.Eventually(t, "a report of each", func() bool { return len(w.events("z", events.ProviderError)) >= len(answers) })
		rig.Equal(t, len(w.events("z", events.ProviderError)), len(answers))
	})
}

func TestAStreamIsReadToItsEndAfterAHangUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(5))
	g := w.gateway(t.TempDir(), "  bills_after_hangup: true\n")
	ctx, hangUp := context.WithCancel(t.Context())
	response, err := g.open(ctx, completions, "a", ask(`"script":"hold","stream":true,`))
	rig.Must(t, err)
	hangUp()
	response.Body.Close()
	w.upstream.release <- struct{}{}
	g.quiet()
	rig.Equal(t, g.remaining("a"), 5*events.Dollar-w.upstream.spent())
}

func TestAnUpstreamThatStopsAtAHangUpHoldsOnlyWhatItCanHaveWritten(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(9))
	const profiles = "profiles: {hosts: [{domain: 127.0.0.1, bills_after_hangup: false, tokens_per_second: 100}]}\n"
	g := w.gateway(t.TempDir(), profiles)
	response, err := g.open(t.Context(), completions, "a", strings.Replace(ask(`"script":"hold","stream":true,`), "1000", "800000", 1))
	rig.Must(t, err)
	response.Body.Close()
	g.quiet()
	rig.Eventually(t, "the hang-up to reach the upstream", func() bool { return w.upstream.holding.Load() == 0 })
	const twoSeconds = 200 * outputPrice
	if kept := 9*events.Dollar - g.remaining("a"); kept < twoSeconds || kept > events.Dollar {
		t.Errorf("$%s is kept of a worst case of $8", kept)
	}
}

func TestARequestThatMayHaveBeenBilledIsNotSentAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(1))
	g := w.gateway(t.TempDir(), "")
	g.chat("a", "").expect(t, 200) // the transport resends only on a connection that it has used before
	g.call(completions, "a", ask(`"script":"reset",`), "Idempotency-Key", "k").expect(t, 502)
	rig.Equal(t, w.upstream.requests.Load(), 2)
	rig.Equal(t, w.upstream.last().request.Header.Get("Idempotency-Key"), "k")
}

func TestA402SaysWhatIsHeldAndHowToFreeIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(1))
	g := w.gateway(t.TempDir(), "")
	dear := func(fields string) string { return strings.Replace(ask(fields), "1000", "60000", 1) }
	g.call(completions, "a", dear(`"script":"break","stream":true,`)).expect(t, 0)
	refusal := g.call(completions, "a", dear("")).expect(t, 402, "is held", "doomstop budget release ")
	if held := dollars(t, refusal, "held_usd"); held < 0.4 || held > 0.61 {
		t.Errorf("$%v is held of a worst case of $0.60", held)
	}
}
