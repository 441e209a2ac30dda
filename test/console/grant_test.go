package console_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/browser"
	"github.com/doomstop/doomstop/test/rig"
)

type granted struct {
	Grant   ops.Grant    `json:"grant"`
	Budgets []ops.Budget `json:"budgets"`
}

// credit says what each budget has been granted, by how often it resets.
func (g granted) credit() map[string]string {
	credit := map[string]string{}
	for _, b := range g.Budgets {
		credit[string(b.Reset)] = b.Granted.String()
	}
	return credit
}

func TestAGrantIsTakenBackOnceFromTheWindowsThatHaveIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	noon := time.Now().UTC().Truncate(day).Add(-36 * time.Hour)
	f.setClock(noon)
	f.serve("budgets: [{key_id: '*', limit_usd: 5, limit_reset: daily}, {key_id: '*', limit_usd: 10}]", "")
	grant := func(amount string) reply {
		return f.post("/v1/grants", `{"tenant":"acme","key_id":"bot","why":"more","amount_usd":`+amount+`}`)
	}
	takeBack := func(g granted) reply {
		return f.post(fmt.Sprintf("/v1/grants/%d/take-back", g.Grant.Number), `{"why":"a slip"}`)
	}
	grant("1000000.01").is(400, "at most $1,000,000")
	yesterdays := decode[granted](grant("20"))

	f.setClock(noon.Add(day))
	todays := decode[granted](grant("3"))
	f.fold(acme("s").spend("6"))
	for range 2 {
		rig.Equal(t, decode[granted](takeBack(yesterdays)).credit(), map[string]string{"daily": "3", "never": "3"})
	}
	rig.Equal(t, f.session("s").State, ops.Running)
	f.post(fmt.Sprintf("/v1/grants/%d/take-back?tenant=globex", todays.Grant.Number), `{"why":"x"}`).is(404)
	f.post("/v1/grants/1/take-back", `{"why":"x"}`).is(404, "no grant")

	f.Run("budget", "take-back", fmt.Sprint(todays.Grant.Number), "--why", "that too")
	rig.Equal(t, f.session("s").State, ops.Held)
	rig.Equal(t, strings.Count(f.Run("budget", "grants"), "(taken back)"), 2)
	f.Run("replay", "--verify")
}

func TestFormsTakeWhatPeopleType(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "budgets: [{key_id: '*', limit_usd: 5}]")
	spaced := &run{tenant: "acme", key: "spaced ", id: "spaced", model: "small"}
	f.fold(acme("s").loop("fetch", 3), spaced.loop("fetch", 3))
	for _, page := range []string{"/sessions", "/budgets"} {
		f.get(page+"?key_id=bot+&tenant=+acme").is(200, "acme / bot").lacks("spaced")
		f.get(page+"?key_id=spaced+&exact=true").is(200, "acme / spaced ").lacks("acme / bot")
	}
	f.get("/spend?key_id=bot+").is(200, "$3.00")
	f.get("/session?id=spaced").is(200, "exact=true") // the link to its key
	f.post("/pause", "tool=fetch+&tenant=acme+&why=x").is(303)
	f.get("/v1/pauses").is(200, `"tenant":"acme"`, `"tool":"fetch"`)

	const address = "/grant?tenant=acme&key_id=bot"
	f.post(address, "amount_usd=1,50&why=x").is(400, "The amount must be", `value="1,50"`).lacks("Amount_usd")
	f.get("/sessions?limit=many").is(400, "The limit must be")
	f.post(address, f.form(address, "amount_usd", "$1,000 ", "why", "x")).is(303)
	f.get("/v1/grants?tenant=acme").is(200, `"amount_usd":1000`)
	rig.Equal(t, strings.HasPrefix(f.with("Origin", "https://elsewhere.example").get("/").is(403).body, "{"), false)
}

func TestAGrantToANewNameAsksAgainAndADoubleClickCountsOnce(t *testing.T) {
	b := browser.Start(t)
	f := startFleet(t, "budgets: [{key_id: '*', limit_usd: 5}]")
	f.fold(acme("s").spend("1"))
	address := f.base + "/grant?tenant=acme&key_id=bott"
	b.Open(address)
	answer(t, b, "$20\tmonth end\r")
	b.Shows("it may be misspelt", "The name is right")
	f.get("/v1/grants").is(200, `"grants":[]`)
	b.Screenshot("asks-again")

	answer(t, b, "\t\t ")
	b.Eval(`fetch(location.href, {method: "POST", body: new URLSearchParams(new FormData(document.querySelector(".confirm")))}).then(() => document.title = "sent")`)
	rig.Eventually(t, "the first click", func() bool { return b.Eval("document.title") == "sent" })
	b.Type("\t\r")
	b.Shows("The credit is granted")
	rig.Equal(t, strings.Count(f.get("/v1/grants").is(200).body, `"amount_usd":20`), 1)

	b.Open(address)
	b.Shows("Its latest grants")
	b.Use(browser.Screens()[2])
	b.Fits()
	b.Screenshot("grant-phone")
	tabTo(t, b, "Take back $20.00")
	b.Type("\r")
	b.Shows("Take $20.00 back")
	b.Screenshot("take-back-phone")
	answer(t, b, "misspelt\r")
	b.Shows("The grant is taken back")
	f.get("/v1/grants").is(200, `"taken_back":true`)
}
