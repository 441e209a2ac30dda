package console_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

const day = 24 * time.Hour

func TestAnOldStopIsShownUntilItsSessionExpires(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.setClock(time.Now().Add(-9 * day))
	stop := f.serve("", "")
	f.fold(acme("ancient").loop("fetch", 6))
	f.setClock(time.Now().Add(-4 * day))
	f.fold(acme("old").loop("fetch", 6))
	rig.Equal(t, f.list(""), states{"ancient": ops.Stopped, "old": ops.Stopped})
	f.get("/").is(200, "5 days ago")

	stop()
	f.setClock(time.Now())
	f.serve("", "")
	rig.Equal(t, f.list(""), states{"old": ops.Stopped})
	f.get("/v1/sessions/ancient").is(404)
	f.get("/session?id=ancient").is(200, "of tenant acme has expired", "fetch")
	f.get("/session?id=old").is(200, "in force")
	f.post("/v1/tools/fetch/resume", "why=at+last").is(200, `"resumed":1`)
}

func TestABudgetHoldsItsSessionsUntilMidnightOrAGrant(t *testing.T) {
	t.Parallel()
	midnight := time.Now().UTC().Truncate(day).Add(-day)
	f := newFleet(t)
	f.setClock(midnight.Add(-time.Hour))
	f.serve("max_cost_usd: 8\nmax_cost_window: day\nbudgets: [{key_id: '*', limit_usd: 10, limit_reset: daily}]", "")
	elsewhere := &run{tenant: "acme", key: "other", id: "elsewhere", model: "large"}
	spender := acme("spender")
	f.fold(acme("quiet").work(1), acme("busy").spend("3"), spender.spend("7"), elsewhere.spend("9"))

	rig.Equal(t, f.list("state=held"), states{"quiet": ops.Held, "busy": ops.Held, "spender": ops.Held})
	rig.Equal(t, f.list("key_id=other"), states{"elsewhere": ops.Stopped})
	rig.Equal(t, f.session("quiet").HeldBy.ResetsAt, midnight)
	f.get("/").is(200, "4 sessions are stuck", "quiet", "budget_exhausted")
	f.get("/session?id=quiet").is(200, "has spent $10.01 of its $10.00 budget", "Grant credit")
	f.get("/v1/spend?by=model").is(200, `{"model":"small","spent_usd":10.01`, `{"model":"large","spent_usd":9,"estimated_usd":0,"adjusted_usd":0,`, `"stops":1`)

	f.post("/v1/grants", `{"tenant":"acme","key_id":"bot","amount_usd":0.5,"why":"month end"}`).is(200)
	f.Settle()
	rig.Equal(t, f.list("state=held"), states{})
	f.fold(acme("busy2").spend("1"))
	rig.Equal(t, len(f.list("state=held")), 4)

	// No event comes after midnight.
	f.setClock(midnight.Add(time.Second))
	rig.Equal(t, f.list("state=held,stopped"), states{})
	rig.Equal(t, f.session("elsewhere").State, ops.Running)
	f.get("/v1/budgets?key_id=bot").is(200, `"spent_usd":0,"limit_usd":10,`)
	f.get("/").is(200, "Nothing is stuck")
	f.AwaitCommand("the key's resume at midnight", func(c *events.Command) bool { return c.Scope == events.ScopeKey && c.Reason == events.NewWindow })
}

func TestAFiringAlertHasItsLatestFigures(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "")
	for n := 1; n <= 3; n++ {
		f.fold(acme(fmt.Sprint("s", n)).loop("fetch", 6))
		rig.Eventually(t, "the alert to count the session", func() bool {
			return strings.Contains(f.get("/alerts").body, fmt.Sprintf("had %d session", n))
		})
	}
	f.get("/v1/alerts?tenant=acme").is(200, `"sessions":3`, `"session_id":"s3"`)
}

func TestARestartWithAnEmptyDiskLosesNothing(t *testing.T) {
	t.Parallel()
	r := broker.Rig(t, topics.Layout{Partitions: 3})
	first := r.Processor(t.TempDir())
	stopped := acme("stopped")
	r.Publish(append(stopped.loop("fetch", 6), acme("healthy").work(2)...)...)
	r.Settle()
	rig.Equal(t, newClient(t, first.URL()).list(""), states{"stopped": ops.Stopped})
	first.Stop()

	r.Publish(stopped.spend("4")...)
	second := newClient(t, r.Processor(t.TempDir()).URL())
	r.Settle()
	rig.Equal(t, second.list("state=all"), states{"stopped": ops.Stopped, "healthy": ops.Running})
	second.get("/").is(200, "1 session is stuck", "$10.00")
	second.post("/v1/sessions/stopped/resume", "why=mended").is(200, `"state":"running"`)
}

func TestEitherProcessorOnApacheKafkaShowsAndActsOnEverySession(t *testing.T) {
	rig.Need(t, "java")
	t.Parallel()
	apache, err := rig.StartApache(kafka.Options{})
	rig.Must(t, err)
	t.Cleanup(apache.Close)
	r := apache.Rig(t, topics.Layout{Partitions: 4})
	var consoles []client
	for range 2 {
		consoles = append(consoles, newClient(t, r.Processor(t.TempDir()).URL()))
	}
	for _, c := range consoles {
		rig.Eventually(t, "each processor to own half", func() bool {
			return strings.Contains(c.get("/metrics").body, `doomstop_partitions{fold="session"} 2`)
		})
	}
	byHome := map[int]string{}
	for n := 0; len(byHome) < 4; n++ {
		id := fmt.Sprint("s", n)
		byHome[stream.Home(id, 4)] = id
	}
	for _, id := range byHome {
		r.Publish(append(acme(id).loop("fetch", 6), acme("healthy-"+id).work(1)...)...)
	}
	r.Settle()
	for i, acting := range consoles {
		watching := consoles[1-i]
		rig.Equal(t, len(watching.list("state=stopped")), len(byHome))
		for _, id := range byHome {
			watching.get("/session?id=healthy-"+id).is(200, "running")
			acting.post("/resume?id="+id, "why=mended").is(303)
			rig.Equal(t, watching.session(id).State, ops.Running)
		}
		r.Settle()
		rig.Equal(t, watching.list("state=stopped"), states{})
		for _, id := range byHome {
			acting.post("/v1/sessions/"+id+"/stop", "why=again").is(200)
		}
		r.Settle()
	}
}
