package console_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/browser"
	"github.com/doomstop/doomstop/test/rig"
)

// without is work whose runtime leaves out the arguments, or the events of some types.
func (r *run) without(part string, steps int) (lines []string) {
	for _, line := range r.work(steps) {
		if part == `"arguments"` {
			lines = append(lines, strings.Replace(line, part, `"unsent"`, 1))
		} else if !strings.Contains(line, part) {
			lines = append(lines, line)
		}
	}
	return lines
}

func onKey(key string) *run { return &run{tenant: "acme", key: key, id: key + "-1", model: "small"} }

func (c client) coverage(query string) (keys []string) {
	c.tb.Helper()
	for _, k := range decode[ops.Coverage](c.get("/v1/coverage?" + query)).Keys {
		keys = append(keys, fmt.Sprintf("%s %s %d/%d %v", k.KeyID, k.State, k.Judged, k.Steps, k.Missing))
	}
	return keys
}

func (c client) firing() (alerts []string) {
	c.tb.Helper()
	for _, a := range decode[map[string][]events.Alert](c.get("/v1/alerts"))["alerts"] {
		alerts = append(alerts, a.Name+" "+a.KeyID)
	}
	slices.Sort(alerts)
	return alerts
}

func TestEveryPlaceSaysWhatIsGuarded(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.setClock(time.Now().Add(-3 * time.Hour))
	f.serve("", "")
	blind, bare := onKey("blind"), onKey("bare")
	f.fold(onKey("whole").work(30), blind.without(`"tool_`, 30), bare.without(`"arguments"`, 25),
		onKey("terse").without(`"tool_result"`, 28), onKey("free").without(`"usage"`, 27))

	rig.Equal(t, f.coverage(""), []string{
		"blind unguarded 0/30 {30 0 0 0}", "bare unguarded 0/25 {0 25 0 0}",
		"terse partial 28/28 {0 0 28 0}", "free partial 27/27 {0 0 0 27}", "whole guarded 30/30 {0 0 0 0}",
	})
	f.get("/v1/coverage?limit=1").is(200, `"total":5,"unguarded":2,"partial":2,"steps":140,"judged_steps":85`).lacks("bare")
	f.get("/v1/coverage?limit=0x").is(400, "limit must be")
	f.get("/v1/coverage?limit=0").is(400, "limit must be 1 or more")
	f.get("/coverage").is(200, "2 keys are unguarded", "Calls are missing from 30 of 30 steps", "Send arguments or a loop_key", "Nothing is missing")
	rig.Eventually(t, "the alerts", func() bool { return slices.Equal(f.firing(), []string{"unjudged_runs bare", "unjudged_runs blind"}) })
	f.get("/alerts").is(200, "blind-1", "coverage?key_id=blind")
	rig.Contains(t, f.Run("replay"), "Warning: Key blind of tenant acme is unguarded: 0 of 30 steps could be judged.", "Results are missing from 28 of 28 calls")

	f.setClock(time.Now())
	f.fold(blind.work(30), bare.without(`"arguments"`, 25))
	rig.Eventually(t, "the mended key's alert to end", func() bool { return slices.Equal(f.firing(), []string{"unjudged_runs bare"}) })
	rig.Equal(t, f.coverage("since=1h"), []string{"bare unguarded 0/25 {0 25 0 0}", "blind guarded 30/30 {0 0 0 0}"})
	rig.Contains(t, f.Run("doctor"), "warning  coverage    30 of 55 steps on 2 keys", "Key bare of tenant acme is unguarded", "Send arguments")
	f.Settle()
	rig.Equal(t, f.coverage("tenant=doomstop-doctor"), []string{"default guarded 3/3 {0 0 0 0}"})
}

func TestAnAlertLeadsToTheKeyThatIsUnguarded(t *testing.T) {
	b := browser.Start(t)
	f := startFleet(t, "")
	b.Open(f.base + "/coverage")
	b.Shows("No key has had traffic")
	f.fold(onKey("whole").work(5), onKey("blind").without(`"tool_`, 30))
	b.Shows("1 key is unguarded", "acme / whole", "0% of 30 steps judged") // with no reload

	tabTo(t, b, "Alerts")
	b.Type("\r")
	b.Shows("Open alerts", "cannot be judged")
	tabTo(t, b, "unjudged_runs")
	b.Type("\r")
	b.Shows("0 of 30 steps on 1 key", "turn on the capture of content")
	tabTo(t, b, "acme / blind")
	b.Type("\r")
	b.Shows("blind-1")
}
