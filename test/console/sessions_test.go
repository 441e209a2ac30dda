package console_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/rig"
)

func TestEachSessionIsShownInItsPresentState(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "tenants: {trial: {enforce: false}}")
	stopped := acme("stopped")
	recovered := acme("recovered")
	helper := acme("helper")
	helper.agent = "reader"
	shadow := &run{tenant: "trial", key: "k", id: "shadow", model: "large"}
	f.fold(stopped.loop("fetch", 6), acme("blocked").loop("fetch", 3), acme("observed").loop("search", 2), acme("healthy").work(3),
		recovered.loop("fetch", 3), recovered.work(2), helper.loop("read", 6), shadow.loop("fetch", 6))

	caught := states{"stopped": ops.Stopped, "blocked": ops.Blocked, "observed": ops.Observed, "recovered": ops.Running, "helper": ops.AgentStopped, "shadow": ops.Observed}
	rig.Equal(t, f.list(""), caught)
	rig.Equal(t, f.list("state=stopped"), states{"stopped": ops.Stopped})
	rig.Equal(t, f.list("state=running"), states{"recovered": ops.Running, "healthy": ops.Running})
	rig.Equal(t, f.list("state=blocked,observed&tenant=acme"), states{"blocked": ops.Blocked, "observed": ops.Observed})
	rig.Equal(t, f.list("tool=search"), states{"observed": ops.Observed})
	rig.Equal(t, f.list("key_id=k"), states{"shadow": ops.Observed})
	rig.Equal(t, f.list("model=large"), states{"shadow": ops.Observed})
	rig.Equal(t, f.list("shadow=true"), states{"shadow": ops.Observed})
	rig.Equal(t, f.list("q=LOCK"), states{"blocked": ops.Blocked})
	rig.Equal(t, f.list("q=healthy"), states{"healthy": ops.Running})
	rig.Equal(t, f.list("q=stopped"), states{"stopped": ops.Stopped})
	rig.Equal(t, len(f.list("state=all")), 7)
	f.get("/sessions?shadow=true").is(200, "would stop")

	// A stopped session that spends on has its present cost.
	f.fold(stopped.spend("24"))
	rig.Equal(t, decode[ops.SessionPage](f.get("/v1/sessions?state=stopped")).Sessions[0].Cost, 30*dollar)
	f.get("/").is(200, "$30.00")

	// What the command line does shows on the pages, and the other way round.
	f.Run("session", "resume", "stopped", "--why", "mended", "--by", "ada")
	rig.Equal(t, f.list("q=stopped"), states{"stopped": ops.Running})
	rig.Equal(t, f.list("state=stopped"), states{})
	f.get("/sessions").is(200, "resumed by ada")
	f.post("/v1/sessions/healthy/stop", `{"why":"a drill"}`).is(200, `"state":"stopped"`)
	rig.Equal(t, f.list("state=stopped"), states{"healthy": ops.Stopped})
	if shown := f.Run("session", "show"); !strings.Contains(shown, "operator localhost (a drill)") || !strings.Contains(shown, "reader stopped at") {
		t.Error(shown)
	}
}

func TestASessionIsFoundByItsIDAlone(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "")
	const odd = "a/b c?d#e%+é"
	twin := &run{tenant: "globex", key: "bot", id: "twin", model: "small"}
	// Nothing waits for a processor here.
	f.Publish(acme(odd).work(2)...)
	rig.Equal(t, f.session(odd).Steps, 2)
	f.fold(acme("twin").work(1), twin.work(2))

	f.get("/session?id="+url.QueryEscape(odd)).is(200, "running", "$0.02")
	rig.Equal(t, f.get("/search?q=+"+url.QueryEscape(odd)).is(303).header.Get("Location"), "session?id="+url.QueryEscape(odd)+"&tenant=acme")
	f.get("/v1/sessions/twin").is(409, "2 tenants")
	f.post("/v1/sessions/twin/stop", `{"why":"x"}`).is(409)
	rig.Equal(t, decode[ops.Session](f.get("/v1/sessions/twin?tenant=globex")).Steps, 2)
	rig.Equal(t, f.get("/session?id=twin").is(303).header.Get("Location"), "sessions?q=twin")
	f.get("/sessions?q=twin").is(200, "2 sessions", "globex")
	f.get("/v1/sessions/nobody").is(404)
	f.get("/session?id=nobody").is(404, "No such session")
	f.post("/v1/sessions/nobody/resume", `{"tenant":"acme","why":"x"}`).is(404)

	// With its tenant, a session can be stopped before it begins.
	f.post("/v1/sessions/early/stop", `{"tenant":"acme","why":"ahead of time"}`).is(200, `"stopped":true`)
	f.fold(acme("early").work(1))
	f.get("/session?id=early").is(200, "in force", "ahead of time")
}

func TestASessionShowsEachStopAndItsTrueCost(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "max_steps: 5000\nmax_cost_usd: 1000")
	twice := acme("twice")
	f.fold(twice.loop("fetch", 6), acme("long").work(1200))
	f.post("/v1/sessions/twice/resume", `{"tenant":"acme","why":"billing is back"}`).is(200, `"state":"running"`)
	f.fold(twice.loop("search", 6))
	f.get("/session?id=twice").is(200, ">ended<", "resumed by localhost: billing is back", ">in force<", "$12.00").lacks("private-")
	f.get("/session?id=twice&content=true").is(200, "private-argument", "private-error")
	f.get("/session?id=long").is(200, "1,200 steps: $12.00")
}

func TestPagesReachEveryCatchAndOneActionResumesATool(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "")
	const many = 1100 // more than one entry of the admin log holds
	var lines []string
	for n := range many {
		lines = append(lines, acme(fmt.Sprint("s", n)).loop("fetch", 6)...)
	}
	f.fold(lines, acme("other").loop("search", 7))

	for _, order := range []string{"recent", "cost"} {
		seen := map[string]bool{}
		for cursor, pages := "", 0; pages == 0 || cursor != ""; pages++ {
			page := decode[ops.SessionPage](f.get("/v1/sessions?state=stopped&limit=300&sort=" + order + "&cursor=" + cursor))
			rig.Equal(t, page.Total, many+1)
			rig.Equal(t, len(page.Sessions), min(300, many+1-len(seen)))
			for _, s := range page.Sessions {
				seen[s.ID] = true
			}
			cursor = page.Next
		}
		rig.Equal(t, len(seen), many+1)
	}
	rig.Equal(t, f.list("sort=cost&limit=1"), states{"other": ops.Stopped})
	f.get("/sessions").is(200, "1,101 sessions", "Next page")

	f.post("/v1/tools/fetch/resume", `{"why":"x","dry_run":true}`).is(200, `"resumed":0`, `"s1099"`)
	f.post("/v1/tools/fetch/resume", `{"why":"x","tenant":"globex"}`).is(200, `"resumed":0`)
	f.post("/v1/tools/fetch/resume", `{"why":"billing is back"}`).is(200, `"resumed":1100`)
	f.Settle()
	rig.Equal(t, f.list("state=stopped"), states{"other": ops.Stopped})
}

func TestBadRequestsAreExplained(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "")
	f.fold(acme("s").work(1))
	for path, cause := range map[string]string{
		"/v1/sessions?state=stuck":                 "no state",
		"/v1/sessions?limit=5000":                  "limit must be",
		"/v1/sessions?limit=ten":                   "whole number",
		"/v1/sessions?cursor=abc":                  "next_cursor",
		"/v1/sessions?sort=name":                   "sort must be",
		"/v1/sessions?q=%ff":                       "UTF-8",
		"/v1/sessions/" + strings.Repeat("x", 300): "256 bytes",
		"/v1/spend?by=colour":                      "by must be",
		"/v1/spend?since=soon":                     "since must be",
	} {
		f.get(path).is(400, cause)
	}
	for body, cause := range map[string]string{
		``:                            "why is empty",
		`{"why":"  "}`:                "why is empty",
		`{"why":`:                     "not a JSON object",
		`{"why":["x"]}`:               "must be text",
		`{"why":"x","tenat":"acme"}`:  "no parameter",
		`{"why":"x","add_usd":-1}`:    "not negative",
		`{"why":"x","add_usd":"few"}`: "in dollars",
		`{"why":"` + strings.Repeat("x", 2000) + `"}`: "longer than",
	} {
		f.post("/v1/sessions/s/resume", body).is(400, cause)
	}
	f.post("/v1/sessions/s/stop", strings.Repeat("x", 100_000)).is(413)
	f.post("/v1/grants", `{"tenant":"acme","amount_usd":5,"why":"x"}`).is(404, "no budget")
	f.get("/v1/actions").is(200).lacks(`"resume"`, `"stop"`, `"grant"`)

	f.post("/v1/sessions/s/stop", "\ufeff{\"why\":\"saved by an editor\"}\r\n").is(200)
	f.post("/v1/sessions/s/resume", "why=from+a+form&add_usd=2.50").is(200, `"granted_usd":2.5`)
}
