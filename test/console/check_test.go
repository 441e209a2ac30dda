package console_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/test/rig"
)

func TestAProgramLearnsOfItsOwnStops(t *testing.T) {
	t.Parallel()
	file, operator := tokens(t, access.Token{Operator: true})
	f := newFleet(t)
	f.setClock(time.Now().Add(-2 * time.Hour))
	f.serve("budgets: [{key_id: trial, limit_usd: 2}]", file)
	var secrets []string
	for _, keyID := range []string{"bot", "clean", "trial"} {
		made := f.as(operator[0]).post("/v1/keys", `{"tenant":"acme","key_id":"`+keyID+`","why":"a batch"}`).is(200)
		secrets = append(secrets, decode[struct {
			Secret string `json:"secret"`
		}](made).Secret)
	}
	bot, clean, trial := f.as(secrets[0]), f.as(secrets[1]), f.as(secrets[2])
	rig.Eventually(t, "the keys to be known", func() bool { return trial.get("/v1/budgets").status == 200 })
	f.fold((&run{tenant: "acme", key: "clean", id: "yesterday"}).loop("fetch", 6), (&run{tenant: "acme", key: "trial", id: "dear"}).spend("3"))
	f.setClock(time.Now())
	lifted := acme("lifted")
	f.fold(acme("looped").loop("fetch", 8), acme("healthy").work(2), lifted.loop("fetch", 6), []string{lifted.event(`"type":"turn"`)})

	stopped := func(c client, query string) string {
		report := decode[ops.StopReport](c.get("/v1/stops?" + query).is(200))
		var subjects []string
		for _, stop := range report.Stops {
			rig.Contains(t, stop.Notice, "doomstop stopped this run", "$", "To go on", "Details: "+f.base)
			subjects = append(subjects, stop.SessionID+" "+string(stop.Reason))
		}
		rig.Equal(t, report.Stopped, subjects != nil)
		slices.Sort(subjects)
		return strings.Join(subjects, ",")
	}
	rig.Equal(t, stopped(bot, "session_id=looped"), "looped doom_loop")
	rig.Equal(t, stopped(bot, "session_id=healthy"), "")
	rig.Equal(t, stopped(bot, "session_id=lifted"), "")
	rig.Equal(t, stopped(bot, "session_id=lifted&since=1h"), "lifted doom_loop")
	rig.Equal(t, stopped(bot, "since=1h"), "lifted doom_loop,looped doom_loop")
	rig.Equal(t, stopped(clean, "since=1h"), "")
	rig.Equal(t, stopped(clean, "since=3h"), "yesterday doom_loop")
	rig.Equal(t, stopped(trial, "since=1h"), " budget_exhausted")
	rig.Equal(t, stopped(trial, "session_id=dear"), " budget_exhausted")
	clean.get("/v1/stops?session_id=looped").is(404)
	clean.get("/v1/stops?since=1h&key_id=bot").is(403)
	bot.get("/v1/stops").is(400)
	bot.get("/v1/stops?since=40d").is(400)

	for args, status := range map[string]int{"looped": 3, "healthy": 0, "--since=1h": 3, "misspelt": 1, "--since=soon": 1} {
		process := rig.Start(t, []string{"DOOMSTOP_TOKEN=" + secrets[0], "DOOMSTOP_URL=" + f.base}, "check", args)
		rig.Equal(t, process.Wait(), status)
	}
}
