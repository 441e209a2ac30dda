package console_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/browser"
	"github.com/doomstop/doomstop/test/rig"
)

// budgetRow returns the text of the row on the Budgets page that begins with a name.
func (c client) budgetRow(name string) string {
	c.tb.Helper()
	for _, row := range parts(c.get("/budgets").body, `<div class="gauge`, "</svg>") {
		if text := textOf("<" + row); strings.HasPrefix(text, name+" ") {
			return text
		}
	}
	c.tb.Fatalf("no budget's row is of %s", name)
	return ""
}

func TestCatchesGoToTheKeyThatOnlyUsageNames(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "")
	lines := append(acme("s").loop("fetch", 6), acme("s").event(`"type":"provider_error","status":"402"`))
	for i, line := range lines {
		if !strings.Contains(line, `"usage"`) {
			lines[i] = strings.Replace(line, `"key_id":"bot",`, "", 1)
		}
	}
	f.fold(lines)
	for _, by := range []string{"key", "key,session"} {
		rows := decode[map[string][]ops.SpendRow](f.get("/v1/spend?by=" + by))["spend"]
		rig.Equal(t, len(rows), 1)
		rig.Equal(t, []any{*rows[0].KeyID, rows[0].Observes, rows[0].Blocks, rows[0].Stops}, []any{"bot", int64(1), int64(3), int64(1)})
	}
	rig.Equal(t, f.firing(), []string{"provider_limit bot", "session_stopped "})
}

func TestABudgetsRowSaysWhatHoldsItAndWhenItRunsOut(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	morning := time.Now().UTC().Truncate(day).Add(-day + 6*time.Hour)
	f.setClock(morning)
	f.serve(`budgets:
  - {limit_usd: 100, limit_reset: daily}
  - {key_id: bot, limit_usd: 60, limit_reset: daily}
  - {key_id: watched, limit_usd: 1, limit_reset: daily, enforce: false}`, "")
	bot := acme("s")
	f.fold(bot.spend("5"), onKey("watched").spend("2"))
	rig.Contains(t, f.budgetRow("acme / watched"), "would be exhausted", "in shadow")
	rig.Equal(t, f.list("state=held"), states{})

	f.setClock(morning.Add(2 * time.Hour))
	f.fold(bot.spend("5"))
	forecast := decode[map[string][]ops.Budget](f.get("/v1/budgets?key_id=bot"))["budgets"][0]
	if early := morning.Add(12 * time.Hour).Sub(forecast.RunsOutAt).Abs(); early > time.Hour { // $50 at $5 an hour
		t.Errorf("it runs out at %s", forecast.RunsOutAt)
	}
	rig.Contains(t, f.budgetRow("acme / bot"), "$10.00 of $60.00", morning.Format("2 Jan 2006 (UTC)"), "runs out in ")
	f.get("/v1/alerts").is(200, `"name":"budget_forecast"`, "Key bot of tenant acme has spent $10.00", "it will run out on")

	f.fold(onKey("other").spend("90"))
	rig.Contains(t, f.budgetRow("acme / bot"), "held by acme")
	rig.Contains(t, f.budgetRow("acme exhausted"), "$102.00 of $100.00")
	f.get("/v1/budgets?key_id=bot").is(200, `"held_by":{"tenant":"acme"}`)
}

func TestABudgetHasOneAlertWhichEndsWithItsNewLimit(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "budgets: [{key_id: bot, limit_usd: 10, warn_at: [0.5, 0.8]}]")
	listed := func(section string) (names []string) {
		for _, alert := range parts(part(f.get("/alerts").body, `id="`+section+`"`, "</section>"), `<div class="alert">`, "</a>") {
			names = append(names, textOf(alert))
		}
		return names
	}
	f.fold(acme("s").spend("11"))
	rig.Equal(t, len(f.firing()), 3)
	rig.Equal(t, listed("firing"), []string{events.AlertBudgetExhausted})

	f.post("/v1/grants", `{"tenant":"acme","key_id":"bot","amount_usd":90,"why":"month end"}`).is(200)
	rig.Equal(t, listed("firing"), nil)
	rig.Equal(t, listed("ended"), []string{events.AlertBudgetExhausted})
	f.get("/alerts").is(200, "has spent $11.00 of its total budget of $100.00. Before that")
	ended := decode[map[string][]events.Alert](f.get("/v1/alerts?status=resolved"))["alerts"]
	if len(ended) != 3 || slices.ContainsFunc(ended, func(a events.Alert) bool { return a.Figures["limit_usd"] != "100" }) {
		t.Errorf("these have ended: %+v", ended)
	}
	f.get("/v1/alerts?status=resolved&tenant=other").is(200, `"alerts":[]`)
}

// brokenAmount names an amount of money that is drawn on more than one line.
const brokenAmount = `(() => {
	const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
	while (texts.nextNode()) {
		for (const amount of texts.currentNode.data.matchAll(/-?\$[\d.]+\d/g)) {
			const range = new Range();
			range.setStart(texts.currentNode, amount.index);
			range.setEnd(texts.currentNode, amount.index + amount[0].length);
			if (new Set([...range.getClientRects()].map(box => Math.round(box.top))).size > 1) return amount[0];
		}
	}
	return "";
})()`

func TestOnAPhoneAmountsStayWholeAndChartsGiveTheirValues(t *testing.T) {
	b := browser.Start(t)
	f := newFleet(t)
	f.setClock(time.Now().Add(-3 * day))
	f.serve("budgets: [{limit_usd: 2500000, limit_reset: monthly}, {key_id: bot, limit_usd: 100000, warn_at: [0.5]}]", "")
	f.fold(acme("earlier").spend("40"))
	f.setClock(time.Now())
	f.fold(acme("one").spend("98765.43"), acme("two").spend("87654.32"), acme("looping").loop("fetch", 6))
	f.Run("budget", "adjust", "-12345.50", "--tenant", "acme", "--key-id", "bot", "--why", "sent twice")
	for _, width := range []int64{320, 375} {
		b.Use(browser.Screen{Width: width, Height: 1600})
		for _, path := range []string{"/", "/sessions", "/session?id=one", "/budgets", "/alerts", "/spend?by=day,model&since=7d"} {
			b.Open(f.base + path)
			b.Eval(`document.querySelectorAll("details").forEach(d => d.open = true)`)
			b.Fits()
			if amount := b.Eval(brokenAmount); amount != "" {
				t.Errorf("%s breaks %s at %d pixels", path, amount, width)
			}
		}
	}

	b.Open(f.base + "/spend?by=model&since=7d")
	b.Shows("$174120.25", "-$12345.50", "Total")
	rig.Equal(t, strings.Contains(b.Text(), "$40.00"), false)
	tabTo(t, b, "Show the values")
	b.Type("\r")
	b.Shows("$40.00", "$174080.25")
	b.Screenshot("values-phone")
	f.fold(acme("later").spend("1"))
	b.Shows("$174081.25") // so the values stay open through an update
}
