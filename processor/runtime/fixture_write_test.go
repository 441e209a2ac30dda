package runtime

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/importers/otlp"
	"github.com/doomstop/doomstop/events/importers/otlp/otlptest"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

var newFixture = flag.String("new-fixture", "", "write this release's topics and store to a new folder under testdata")

const fixturePolicy = simulatedPolicy + `max_steps: 9
tenants:
  acme:
    session_ttl: 1h
    max_steps: 50
    max_cost_usd: 5
    budgets: [{key_id: lent, limit_usd: 10}, {key_id: granted, limit_usd: 1}, {key_id: spent, limit_usd: 1, limit_reset: daily}]
`

// acme makes events of one session from their other fields.
func acme(session, key string, fields ...string) (lines []string) {
	for _, rest := range fields {
		lines = append(lines, fmt.Sprintf(`{"tenant":"acme","session_id":%q,"key_id":%q,%s}`, session, key, rest))
	}
	return lines
}

// attempt is a step that makes one call, with a result unless that is empty.
func attempt(session, agent string, step int, result string) []string {
	head := fmt.Sprintf(`"step":%d,"call_id":"%sc%d",`, step, agent, step)
	if agent != "" {
		head += fmt.Sprintf(`"agent_id":%q,`, agent)
	}
	lines := acme(session, "work", head+`"type":"usage","cost_usd":0.01`, head+`"type":"tool_call","tool":"fetch","arguments":{"q":1}`)
	if result != "" {
		lines = append(lines, acme(session, "work", head+`"type":"tool_result",`+result)...)
	}
	return lines
}

func (w *world) spanEvents(spans []otlptest.Span) (lines []string) {
	var export otlp.Export
	w.must(export.AddProtobuf(otlptest.Protobuf(spans...)))
	for e := range export.Events(export.Placements()) {
		e.Tenant = "acme"
		e.KeyID = "traced"
		e.SessionID = "traced"
		line, err := e.Encode()
		w.must(err)
		lines = append(lines, string(line))
	}
	return lines
}

// midway returns sessions that break off in every kind of state, and the sequel that shows whether
// each state was kept.
func (w *world) midway() (before, sequel []string) {
	const failed, same = `"status":"error","output":"no such file"`, `"status":"ok","output":"a.txt\nb.txt"`
	const said = `"type":"text","text":"I am sorry, but I cannot find the file that you asked for. Let me look again.","step":`
	billed := `"type":"usage","id":"once","step":1,"response_id":"r1","model":"gpt-4.1","input_tokens":1000,"output_tokens":1000`
	trace := otlptest.Run{Trace: 1, Session: "traced", Steps: 3}

	for step := 1; step <= 6; step++ {
		before = append(before, attempt("stopped", "", step, failed)...)
		before = append(before, attempt("prompted", "", step, failed)...)
	}
	before = slices.Concat(before,
		attempt("team", "", 1, ""), acme("team", "work", `"type":"turn","agent_id":"a"`, `"type":"turn","agent_id":"b"`),
		attempt("team", "a", 1, failed), attempt("team", "b", 1, failed), attempt("team", "a", 2, failed),
		attempt("pending", "", 1, failed), attempt("pending", "", 2, ""),
		attempt("unchanged", "", 1, same), attempt("unchanged", "", 2, same), attempt("unchanged", "", 3, same),
		acme("talk", "work", said+"1", said+"2"),
		acme("billed", "work", billed, `"type":"usage","step":2,"model":"unheard-of","input_tokens":100,"output_tokens":10`,
			`"type":"usage","step":3,"model":"gpt-4.1","input_tokens":100,"estimated":true`,
			`"type":"provider_error","status":402,"limit_source":"key_limit"`),
		acme("lent", "lent", `"type":"usage","step":1,"cost_usd":0.5,"byok":true,"upstream_cost_usd":0.25`),
		acme("granted", "granted", `"type":"usage","step":1,"cost_usd":0.9`),
		acme("spent", "spent", `"type":"usage","step":1,"cost_usd":1.5`),
		w.spanEvents(trace.GenAI()[:4]),
	)
	sequel = slices.Concat(
		attempt("stopped", "", 7, failed),
		acme("prompted", "work", `"type":"turn"`),
		attempt("team", "a", 3, ""), attempt("team", "b", 2, failed),
		acme("pending", "work", `"type":"tool_result","call_id":"c2",`+failed), attempt("pending", "", 3, ""),
		attempt("unchanged", "", 4, ""),
		acme("talk", "work", said+"3", said+"4", said+"5", said+"6"),
		acme("billed", "work", billed, strings.Replace(billed, "once", "again", 1)),
		acme("lent", "lent", `"type":"usage","step":2,"cost_usd":0.5`),
		acme("granted", "granted", `"type":"usage","step":2,"cost_usd":1`),
		w.spanEvents(slices.Concat(trace.GenAI(), trace.OpenInference())),
	)
	for _, rest := range []string{`"usage","cost_usd":0.25`, `"tool_call","tool":"t","arguments":{"q":"x"}`} {
		sequel = append(sequel, `{"session_id":"kept","key_id":"kept","step":3,"call_id":"c3","type":`+rest+"}")
	}
	return before, sequel
}

// manageCredit has an operator and two gateways act on the accounts.
func (w *world) manageCredit() {
	ctx := w.t.Context()
	w.must(w.admin().Submit(ctx, admin.Entry{Kind: admin.Grant, Tenant: "acme", KeyID: "granted", Amount: 2 * events.Dollar, By: "test"}))
	w.must(w.admin().Submit(ctx, admin.Entry{Kind: admin.Adjust, Tenant: "acme", KeyID: "lent", Change: -int64(cent), By: "test"}))
	for _, claim := range []escrow.Claim{
		{Gateway: "live", Seq: 1, InUse: 10 * cent, Least: cent, Need: events.Dollar, Want: 2 * events.Dollar},
		{Gateway: "dead", Seq: 1, Least: cent, Need: events.Dollar, Want: events.Dollar},
		{Gateway: "dead", InUse: 30 * cent, Ended: true},
	} {
		claim.Tenant = "acme"
		claim.KeyID = "lent"
		w.must((&client{world: w}).Publish(ctx, w.topics.Totals, 0, []stream.Record{claim.Record()}))
	}
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("a release that changes a stored format adds a fixture with -new-fixture testdata/vN, and keeps the old ones")
	}
	w := newWorld(t, 1)
	w.longestTurn = 10 * time.Millisecond
	w.must(os.Mkdir(*newFixture, 0o755))
	w.fill(1)
	w.now = time.UnixMilli(w.inputAt)
	n := w.addNode()
	w.settle(n)
	p, err := policy.Parse("policy", fixturePolicy)
	w.must(err)
	_, err = w.admin().Apply(t.Context(), p, "test", "")
	w.must(err)
	w.loop(1)
	w.loop(2)
	before, sequel := w.midway()
	w.publish(before...)
	w.settle(n)
	w.manageCredit()
	w.settle(n)

	n.crash()
	topics, err := json.Marshal(w.logs, json.Deterministic(true), json.FormatNilSliceAsNull(true), json.OmitZeroStructFields(true), jsontext.WithIndent(""))
	w.must(err)
	w.must(os.WriteFile(*newFixture+"/topics.json", topics, 0o644))
	_, err = vfs.Clone(n.disk, vfs.Default, "data/state", *newFixture+"/store")
	w.must(err)
	w.must(os.WriteFile(*newFixture+"/sequel.jsonl", []byte(strings.Join(sequel, "\n")+"\n"), 0o644))
	w.must(os.WriteFile(*newFixture+"/after.txt", []byte(w.playSequel(n, *newFixture)), 0o644))
}
