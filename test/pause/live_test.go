package pause_test

import (
	"bufio"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

func callLine(tenant, id string, step int) string {
	return fmt.Sprintf(`{"type":"tool_call","tenant":%q,"session_id":%q,"id":"e%d","step":%[3]d,"call_id":"c%[3]d","tool":"fetch","arguments":{},"await":true}`, tenant, id, step)
}

func resultLine(tenant, id string, step int, status events.Status) string {
	return fmt.Sprintf(`{"type":"tool_result","tenant":%q,"session_id":%q,"call_id":"c%d","status":%q}`, tenant, id, step, status)
}

// answer makes an awaited call that does not run, and returns what it was told.
func answer(r *rig.Rig, tenant, id string, step int) string {
	r.Publish(callLine(tenant, id, step), resultLine(tenant, id, step, events.Blocked))
	c := r.AwaitCommand("an answer", func(c *events.Command) bool {
		return c.Tenant == tenant && c.SessionID == id && c.Step == events.StepNumber(step)
	})
	return strings.TrimSpace(fmt.Sprint(c.Action, " ", c.Reason))
}

func TestAPauseSurvivesAFailoverAndIsReplayed(t *testing.T) {
	t.Parallel()
	r := broker.Rig(t, topics.Layout{Partitions: homes})
	policy := rig.File(t, "policy.yaml", "tools: {fetch: {pause_when_failing: {window: 1h, rest: 1h}}}")
	first := r.Processor(t.TempDir(), "--policy", policy)
	for n := range 5 {
		r.Publish(callLine("acme", fmt.Sprint(n), 1), resultLine("acme", fmt.Sprint(n), 1, events.Failed))
	}
	r.Settle()
	rig.Equal(t, answer(r, "acme", "before", 1), "block tool_paused")
	r.Run("tool", "pause", "fetch", "--tenant", "globex", "--why", "it leaks", "--by", "ada")
	first.Stop()

	url := r.Processor(t.TempDir()).URL()
	for step := 1; step <= 5; step++ {
		rig.Equal(t, answer(r, "acme", "after", step), "block tool_paused")
	}
	rig.Equal(t, answer(r, "acme", "after", 6), "stop doom_loop")
	rig.Equal(t, answer(r, "globex", "after", 1), "block tool_paused")
	rig.Equal(t, answer(r, "initech", "after", 1), "allow")

	shown := r.Run("tool", "show", "--format", "json")
	rig.Equal(t, gjson.Get(shown, "..#.[tenant,spared_calls]").Raw, `[["acme",6],["globex",1]]`)
	_, reply := rig.Post(t.Context(), http.DefaultClient, url+"/v1/events", "", `{"type":"ping","tenant":"acme","session_id":"new"}`)
	rig.Equal(t, gjson.Get(reply, "commands.#.[action,tool]").Raw, `[["pause","fetch"]]`)
	// These sessions began after the pauses, so their timelines must look further back.
	_, page := rig.Get(url+"/session?tenant=acme&id=after", "")
	rig.Contains(t, page, "5 of its 5 calls failed")
	_, page = rig.Get(url+"/session?tenant=globex&id=after", "")
	rig.Contains(t, page, "ada paused it: it leaks")

	r.Run("tool", "resume", "fetch", "--all-tenants", "--why", "mended")
	rig.Equal(t, answer(r, "acme", "after", 7), "allow")
	rig.Equal(t, answer(r, "globex", "later", 1), "allow")
	r.Start("tool", "resume", "fetch", "--tenant", "acme", "--why", "again").Fails("is not paused")
	r.Start("tool", "pause", "fetch", "--why", "for whom?").Fails("--all-tenants")

	r.Settle()
	commands, _ := r.Control()
	verdict := r.Run("replay", "--verify", "--format", "json")
	rig.Equal(t, gjson.Get(verdict, "[matched,differences]").Raw, fmt.Sprintf("[%d,0]", len(commands)))
	export := filepath.Join(t.TempDir(), "history.jsonl.gz")
	r.Run("export", export)
	replayed := r.Run("replay", "--format", "json", export)
	for _, c := range commands {
		if c.SessionID != "" {
			rig.Contains(t, replayed, c.ID)
		}
	}
}

func TestAPauseForEveryTenantReachesEachStream(t *testing.T) {
	t.Parallel()
	r := broker.Rig(t, topics.Layout{Partitions: 1})
	url := r.Processor(t.TempDir()).URL()
	r.Run("tool", "pause", "before", "--all-tenants", "--why", "a test")
	request, err := http.NewRequestWithContext(rig.Context(t), http.MethodGet, url+"/v1/commands?tenant=acme&session_id=s", nil)
	rig.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	r.Run("tool", "pause", "private", "--tenant", "globex", "--why", "a test")
	r.Run("tool", "pause", "after", "--all-tenants", "--why", "a test")

	var tools []string
	for lines := bufio.NewScanner(response.Body); len(tools) < 2 && lines.Scan(); {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok && gjson.Get(data, "action").Str == "pause" {
			tools = append(tools, gjson.Get(data, "tool").Str)
		}
	}
	rig.Equal(t, fmt.Sprint(tools), "[before after]")
}

func TestSuggestProposesAPauseWhereFailuresCameTogether(t *testing.T) {
	t.Parallel()
	var history strings.Builder
	for n := range 60 {
		for tool, fails := range map[string]bool{"together": n/6 == 3, "scattered": n%6 == 0, "broken": true} {
			head := fmt.Sprintf(`{"session_id":"%s%d","time":"2026-11-12T09:%02d:00Z","step":1,"call_id":"c",`, tool, n, n/6)
			status := map[bool]events.Status{true: events.Failed, false: events.OK}[fails]
			fmt.Fprintf(&history, "%s\"type\":\"tool_call\",\"tool\":%q}\n%[1]s\"type\":\"tool_result\",\"status\":%[3]q}\n", head, tool, status)
		}
	}
	suggested := rig.Start(t, nil, "replay", "--suggest", rig.File(t, "history.jsonl", history.String())).Succeeds()
	rig.Contains(t, suggested, "6 of 6 calls then, and 0 of 54 otherwise.\n  \"together\":\n    pause_when_failing: true\n")
	rig.Equal(t, strings.Count(suggested, "pause_when_failing"), 1)
}
