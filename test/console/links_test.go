package console_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/links"
	"github.com/doomstop/doomstop/test/rig"
)

var linksOfAKind = flag.Int("links", 1, "how many links of each kind are followed")

const troubledPolicy = `
alerts: {tool_failing: {sessions: 2}}
budgets:
  - {limit_usd: 400, limit_reset: monthly, timezone: Asia/Kolkata, warn_at: [0.01]}
  - {key_id: "eng-*", shared: true, limit_usd: 20, warn_at: [0.5]}
  - {key_id: "eng-*", model: "large*", limit_usd: 1}
  - {key_id: "trial*", limit_usd: 2, warn_at: [0.5]}
  - {key_id: "shadow*", limit_usd: 1, limit_reset: weekly, enforce: false}
`

// troubles gives one tenant all that an alert may be about, under names that an address must escape.
func troubles(random *rand.Rand, tenant string) (lines []string) {
	name := func(start string) string {
		return start + pick(random, "", " &x=1", "#top", "%2F", "+ü", "/../", `"><b>`) + fmt.Sprint(random.IntN(1000))
	}
	session := func(key string) *run {
		return &run{tenant: tenant, key: name(key), id: name(key), model: name("large")}
	}
	tokensOf := func(r *run, fields string) []string {
		return []string{r.event(fmt.Sprintf(`"type":"usage","model":%q%s`, r.model, fields))}
	}
	helper, unnamed, refused := session("parent"), session("unnamed"), session("refused")
	helper.agent = "helper"
	unnamed.model = ""
	looped, failed := name("fetch"), name("flaky")
	return slices.Concat(
		helper.loop(looped, 6), session("blocked").loop(looped, 3), session("observed").loop(name("search"), 2),
		session("unlucky").loop(failed, 1), session("hapless").loop(failed, 1),
		session("eng-a").spend("6"), session("eng-b").spend("7"), session("trial").spend("3"), session("shadow").spend("2"),
		unnamed.spend("30"), tokensOf(session("unpriced"), `,"output_tokens":10`), tokensOf(session("unreported"), ""),
		[]string{refused.event(`"type":"provider_error","status":"402"`)}, session("terse").without(`"arguments"`, 24),
	)
}

// aTroubledFleet has alerts that are firing, grouped and ended, and more keys than a page lists.
func aTroubledFleet(t *testing.T, random *rand.Rand) *fleet {
	f := newFleet(t)
	f.setClock(time.Now().Add(-3 * day))
	f.serve(troubledPolicy, "")
	f.fold(troubles(random, "last week"))
	for _, ago := range []time.Duration{3 * time.Hour, 2 * time.Hour, time.Hour} {
		f.setClock(time.Now().Add(-ago))
		f.fold((&run{tenant: "r&d", key: "steady", id: fmt.Sprint("steady ", ago), model: "small"}).spend("25"))
	}
	f.setClock(time.Now())
	var crowd []string
	for n := range 230 {
		r := &run{tenant: "crowd", key: fmt.Sprint("k", n), id: fmt.Sprint("c", n), model: fmt.Sprint("m", n%15)}
		crowd = append(crowd, r.event(fmt.Sprintf(`"type":"usage","model":%q,"output_tokens":%d`, r.model, 1000+random.IntN(9000))))
	}
	f.fold(troubles(random, "r&d"), crowd)
	f.Run("budget", "adjust", "-12.50", "--tenant", "r&d", "--why", "a refund")
	return f
}

// A promise is what a link says of the page that it leads to.
type promise struct {
	from, address string
	// phrases are in the page's text, and total is what its chart of spend adds up to.
	phrases []string
	total   string
	// mayBeEmpty is for a link that chooses a view, and says nothing of what is in it.
	mayBeEmpty bool
	// kind sets apart what the address does not.
	kind string
}

// shape is the same for links of one kind.
func (p promise) shape() string {
	address, _ := url.Parse(p.address)
	query := address.Query()
	if p.mayBeEmpty {
		return fmt.Sprint(p.kind, address.Path, query.Get("by"), query.Get("state"))
	}
	from, _, _ := strings.Cut(p.from, "?")
	noName := strings.Contains(p.address, url.QueryEscape("(none)"))
	return fmt.Sprint(from, p.kind, address.Path, query.Get("by"), query.Get("state"), query.Has("until"), query.Has("team"), noName)
}

// promisesOf reads every link of a page.
func promisesOf(address, page string) (promises []promise) {
	for _, nav := range parts(page, "<nav", "</nav>") {
		for _, l := range linksIn(nav) {
			promises = append(promises, promise{address: l.address, mayBeEmpty: true})
		}
		page = strings.Replace(page, nav, "", 1)
	}
	made := map[string]promise{}
	for _, row := range spendRows(page) {
		for _, l := range row.links {
			if strings.HasPrefix(l.address, "spend") {
				made[l.address] = promise{total: row.cells["Spent"]}
			}
		}
	}
	for _, spender := range parts(part(page, `id="spenders"`, "</section>"), `<div class="gauge`, "</div>") {
		for _, l := range linksIn(spender) {
			made[l.address] = promise{total: part(spender, `<span class="figure">`, "<")}
		}
	}
	for _, tile := range linksIn(part(page, `<ul class="tiles">`, "</ul>")) {
		switch words := strings.Fields(tile.text); words[0] {
		case "Spend":
			made[tile.address] = promise{total: words[1]}
		case "Stopped", "Held", "Blocked", "Observed":
			made[tile.address] = promise{phrases: []string{words[1] + " session", words[2] + " spent"}, mayBeEmpty: words[1] == "0", kind: "tile"}
		}
	}
	for _, l := range linksIn(part(page, "<main", "</main>")) {
		p := made[l.address]
		p.address = l.address
		p.mayBeEmpty = p.mayBeEmpty || l.text == "Cancel" || strings.HasPrefix(l.text, "Back to")
		if target, _ := url.Parse(l.address); target.Path == "session" {
			p.phrases = []string{target.Query().Get("id"), "Timeline"}
		}
		promises = append(promises, p)
	}
	for i := range promises {
		promises[i].from = address
	}
	return promises
}

// follow checks a promise, and returns those of the page that it leads to.
func (f *fleet) follow(p promise) []promise {
	reply := f.get("/" + strings.TrimPrefix(p.address, "./"))
	content := part(reply.body, "<main", "</main>")
	text := textOf(content)
	// The overview and the alerts have several lists, of which some may be empty.
	empty := strings.Contains(content, `class="empty"`) && !strings.Contains(content, `<div class="alert`)
	fail := func(what string) { f.t.Errorf("%s links to %s, which %s: %.400s", p.from, p.address, what, text) }
	switch {
	case reply.status != 200:
		fail(fmt.Sprint("has status ", reply.status))
	case empty && !p.mayBeEmpty:
		fail("is empty")
	case p.total != "" && chartTotal(content, "Spend") != p.total:
		fail("does not add up to " + p.total)
	}
	for _, phrase := range p.phrases {
		if !strings.Contains(text, phrase) {
			fail("lacks " + phrase)
		}
	}
	return promisesOf(p.address, reply.body)
}

func kindOf(a *events.Alert) string {
	if a.Figures["grouped_alerts"] != "" {
		return a.Name + " " + a.Status + " in a group"
	}
	return a.Name + " " + a.Status
}

// awaitEveryKindOfAlert returns the latest alert of each incident. Old ones end only when a worker
// has seen that the clock has moved.
func (f *fleet) awaitEveryKindOfAlert() (alerts []*events.Alert) {
	for _, kind := range []string{"session_stopped firing", "session_stopped resolved", "tool_failing firing", "tool_failing resolved",
		"budget_warning firing", "budget_exhausted firing", "spend_spike firing", "provider_limit firing", "provider_limit resolved",
		"unpriced_model firing", "unpriced_model firing in a group", "estimated_usage resolved", "unjudged_runs firing", "unjudged_runs resolved"} {
		rig.Eventually(f.t, "an alert that is "+kind, func() bool {
			_, alerts = f.Control()
			latest := map[string]*events.Alert{}
			for _, a := range alerts {
				latest[a.Incident] = a
			}
			alerts = slices.DeleteFunc(alerts, func(a *events.Alert) bool { return latest[a.Incident] != a })
			return slices.ContainsFunc(alerts, func(a *events.Alert) bool { return kindOf(a) == kind })
		})
	}
	return alerts
}

func TestEveryLinkFindsWhatItPromised(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 1))
	f := aTroubledFleet(t, random)
	waiting := []promise{{address: "./"}, {address: "spend?by=key"}, {address: "spend?by=week,model&since=30d&timezone=Asia/Kolkata"}}
	for _, a := range f.awaitEveryKindOfAlert() {
		waiting = append(waiting, promise{from: kindOf(a), address: links.Alert(a), phrases: []string{cmp.Or(a.Tool, a.KeyID)}})
		for _, s := range a.Sessions {
			waiting = append(waiting, promise{from: "an alert", address: links.Session(s.Tenant, s.ID), phrases: []string{s.ID}})
		}
	}

	// These need a gateway, traces, days of spend or a wrong clock to fire.
	for _, name := range []string{events.AlertCreditHeld, events.AlertUnreadUsage, events.AlertBudgetForecast, events.AlertClockJump} {
		a := &events.Alert{Name: name, Tenant: "r&d", Since: time.Now()}
		waiting = append(waiting, promise{from: name, address: links.Alert(a), phrases: []string{a.Tenant}})
	}

	followed := map[string]int{}
	for len(waiting) > 0 {
		i := random.IntN(len(waiting))
		next := waiting[i]
		waiting[i] = waiting[len(waiting)-1]
		waiting = waiting[:len(waiting)-1]
		if shape := next.shape(); followed[shape] < *linksOfAKind {
			followed[shape]++
			waiting = append(waiting, f.follow(next)...)
		}
	}
	t.Logf("followed %d kinds of link", len(followed))
	rig.Contains(t, f.get("/spend?by=key").body, "(other keys)", "(no key)")
}
