package console_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/test/browser"
	"github.com/doomstop/doomstop/test/rig"
)

const hostile = "<img src=x onerror=alert(1)>"

// tabTo presses Tab until the focus is on an element whose label or text begins with some words.
func tabTo(t *testing.T, b *browser.Browser, words string) {
	t.Helper()
	for range 80 {
		b.Type("\t")
		if strings.HasPrefix(b.Eval(`document.activeElement.ariaLabel ?? document.activeElement.innerText`), words) {
			if b.Eval(`getComputedStyle(document.activeElement).outlineStyle`) == "none" {
				t.Errorf("%q does not show that it has the focus", words)
			}
			return
		}
	}
	t.Fatalf("Tab never reaches %q in:\n%s", words, b.Text())
}

// find uses the search box, whose key needs the page's script.
func find(t *testing.T, b *browser.Browser, id string) {
	t.Helper()
	rig.Eventually(t, "the page to load", func() bool { return b.Eval("document.readyState") == "complete" })
	b.Type("/")
	rig.Equal(t, b.Eval("document.activeElement.id"), "search")
	b.Eval("document.activeElement.select()") // unlike a keyboard, the driver sends the character even so
	b.Type(id + "\r")
}

// answer waits for a form's first field to have the focus, and types into it.
func answer(t *testing.T, b *browser.Browser, keys string) {
	t.Helper()
	rig.Eventually(t, "a field to have the focus", func() bool { return b.Eval(`document.activeElement.matches(".confirm input")`) == "true" })
	b.Type(keys)
}

func TestFromAnEmptyFleetToAFixByKeyboard(t *testing.T) {
	b := browser.Start(t)
	file, secrets := tokens(t, access.Token{Operator: true, Name: "on-call"})
	f := newFleet(t)
	f.serve("budgets: [{key_id: trial, limit_usd: 2}]", file)
	api := f.as(secrets[0])
	b.Open(strings.Replace(f.base, "//", "//me:"+secrets[0]+"@", 1))
	b.Shows("Attach your first agent", f.base+"/v1/events", "Bearer")
	b.Screenshot("empty")

	trial := &run{tenant: "acme", key: "trial", id: "crawler", model: "small"}
	f.fold(acme("one").loop("fetch", 6), acme("two").loop("fetch", 6), acme("healthy").work(2), trial.spend("3"))
	b.Shows("3 sessions are stuck", "session_stopped", "$3.00 of $2.00") // with no reload

	tabTo(t, b, "Resume 2 sessions that fetch stopped")
	b.Type("\r")
	b.Shows("Resume 2 sessions?")
	b.Screenshot("resume-tool")
	answer(t, b, " \r")
	b.Shows("The reason is empty")
	answer(t, b, "billing is back\r")
	b.Shows("are resumed", "resumed by on-call")
	rig.Equal(t, api.list("tool=fetch"), states{"one": ops.Running, "two": ops.Running})

	find(t, b, "healthy")
	b.Shows("Timeline", "running")
	tabTo(t, b, "Show arguments")
	b.Type("\r")
	b.Shows("the page called")
	tabTo(t, b, "Stop")
	b.Type("\r")
	b.Shows("Stop healthy?")
	answer(t, b, "a drill\r")
	b.Shows("in force", "a drill")

	find(t, b, "crawler")
	b.Shows("Held: acme / trial")
	tabTo(t, b, "Grant credit")
	b.Type("\r")
	b.Shows("Grant credit to")
	answer(t, b, "5\tmonth end\r")
	b.Shows("The credit is granted", "$3.00 of $2.00 + $5.00 granted")
	tabTo(t, b, "Activity")
	b.Type("\r")
	b.Shows("month end", "a drill", "billing is back", "on-call")
}

func TestAWatchedPageUpdatesOrSaysWhyNot(t *testing.T) {
	b := browser.Start(t)
	f := newFleet(t)
	stop := f.serve("", "")
	watched := acme("watched")
	f.fold(watched.loop("fetch", 3))
	b.Open(f.base + "/session?id=watched")
	b.Shows("Live", "blocked", "$3.00")
	tabTo(t, b, "Show arguments")
	f.fold(watched.loop("fetch", 3))
	b.Shows("in force", "$6.00")
	rig.Equal(t, b.Eval("document.activeElement.innerText"), "Show arguments and errors")

	b.Open(f.base)
	b.Eval(`getSelection().selectAllChildren(document.querySelector("h1"))`)
	b.Shows("Paused while text is selected")
	f.fold(acme("second").loop("fetch", 6))
	b.Eval(`refresh().then(() => document.title = "tried")`)
	rig.Eventually(t, "an attempt to update", func() bool { return b.Eval("document.title") == "tried" })
	rig.Equal(t, b.Eval("getSelection().toString()"), "1 session is stuck")
	b.Eval(`getSelection().removeAllRanges()`)
	b.Shows("Live", "2 sessions are stuck")

	tabTo(t, b, "Live")
	b.Type("\r")
	b.Shows("Paused")
	b.Type("\r")
	stop()
	b.Shows("Out of date", "cannot be updated")
}

// lowContrast names a piece of text whose contrast with what lies behind it is under 4.5 to 1.
const lowContrast = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const luminance = (...layers) => {
		for (const colour of layers) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(v => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	return [...document.querySelectorAll("body *:not(svg *, .timeline *)")].find(e => {
		if (![...e.childNodes].some(n => n.nodeType === 3 && n.data.trim())) return false;
		const behind = [];
		for (let p = e; p; p = p.parentElement) behind.unshift(getComputedStyle(p).backgroundColor);
		const ratio = luminance(...behind) / luminance(getComputedStyle(e).color);
		return Math.max(ratio, 1 / ratio) < 4.5;
	})?.outerHTML ?? "";
})()`

// aDayOfWork folds 24 hours of a small fleet's life.
func aDayOfWork(f *fleet) {
	keys := []run{
		{tenant: "acme", key: "support-bot", model: "gpt-4.1-mini"},
		{tenant: "acme", key: "ci-agents", model: "claude-sonnet-4-5"},
		{tenant: "globex", key: "back-office", model: "gpt-4.1"},
		{tenant: "initech", key: "research", model: "gemini-2.5-pro"},
	}
	names := []string{"support", "coder", "refunds", "research"}
	tools := []string{"fetch_invoice", "edit_file", "fetch_invoice", "web_search"}
	end := time.Now()
	for hour := range 24 {
		f.setClock(end.Add(time.Duration(hour-23) * time.Hour))
		var lines []string
		for k, r := range keys {
			busy := 2 + min(hour, 30-hour) + (hour*7+k*5)%4
			r.id = fmt.Sprintf("%s-%04x", names[k], (hour*4+k+1)*40503%65536)
			lines = append(lines, r.spend(fmt.Sprintf("%.2f", float64(busy)*0.31/float64(k+2)))...)
			steps := (hour*5 + k*3) % 7
			if hour >= 21 && tools[k] == "fetch_invoice" {
				steps = 6
			}
			for range steps {
				lines = append(lines, r.call("0.04", tools[k], "INV-2041", "error", "upstream timed out")...)
			}
			if hour < 21 && steps < 6 {
				lines = append(lines, r.work(2)...)
			}
		}
		f.Publish(lines...)
	}
	trial := &run{tenant: "globex", key: "trial", id: "crawler-8a79", model: "gpt-4.1"}
	traced := &run{tenant: "initech", key: "traced", id: "triage-11c0", model: "gpt-4.1"}
	terse := &run{tenant: "acme", key: "migrations", id: "migrate-07be", model: "gpt-4.1"}
	f.fold(trial.work(12), trial.spend("4.94"), traced.work(2), traced.without(`"arguments"`, 24), terse.without(`"tool_result"`, 8))
}

func TestEveryPageOnEveryScreen(t *testing.T) {
	b := browser.Start(t)
	f := newFleet(t)
	f.setClock(time.Now().Add(-day))
	f.serve("alerts: {tool_failing: {sessions: 2}}\nbudgets: [{key_id: '*', limit_usd: 50, warn_at: [0.8], limit_reset: weekly}, {key_id: trial, limit_usd: 5}]", "")
	aDayOfWork(f)
	stopped := decode[ops.SessionPage](f.get("/v1/sessions?state=stopped")).Sessions[0].ID
	look := func(prefix string, pages map[string]string) {
		for _, screen := range browser.Screens() {
			b.Use(screen)
			for name, path := range pages {
				b.Open(f.base + path)
				b.Shows("doomstop", "Times are UTC")
				b.Fits()
				b.Screenshot(prefix + name + "-" + screen.Name)
				if faint := b.Eval(lowContrast); faint != "" {
					t.Errorf("%s on %s is hard to read: %s", name, screen.Name, faint)
				}
				if dark := b.Eval(`getComputedStyle(document.documentElement).backgroundColor`) == "rgb(17, 21, 28)"; dark != screen.Dark {
					t.Errorf("%s on %s: dark is %t", name, screen.Name, dark)
				}
				rig.Equal(t, b.Eval(`performance.getEntriesByType("resource").filter(r => !r.name.startsWith(location.origin)).length`), "0")
			}
		}
	}
	look("", map[string]string{
		"overview": "/", "sessions": "/sessions", "session": "/session?content=true&id=" + stopped, "resume": "/resume?id=" + stopped,
		"spend": "/spend?by=model", "budgets": "/budgets", "coverage": "/coverage", "alerts": "/alerts", "activity": "/activity",
	})

	long := hostile + strings.Repeat("W", 120)
	odd := &run{tenant: `"` + long, key: long, id: "</a>" + long + "&x=1", model: long}
	f.fold(odd.call("1", long+"\x1b[2J", long, "error", long), odd.loop(long+"\x1b[2J", 6))
	look("odd-", map[string]string{"overview": "/", "session": "/session?content=true&id=" + url.QueryEscape(odd.id), "spend": "/spend?by=key", "coverage": "/coverage"})
	b.Open(f.base)
	b.Shows(hostile, `\x1b[2J`)
}

func TestTheSimulatedFleetFillsTheConsole(t *testing.T) {
	b := browser.Start(t)
	base := rig.Start(t, nil, "dev", "--demo", "--kafka-listen", "127.0.0.1:0", "--http", "127.0.0.1:0").URL()
	b.Open(base)
	b.Shows("repeat_failing", "tool_failing", "budget_exhausted", "fetch_invoice", "Resume")
	b.Screenshot("demo")
	for _, screen := range browser.Screens() {
		b.Use(screen)
		b.Open(base + "/pauses")
		b.Shows("check_stock", "calls failed")
		b.Fits()
		b.Screenshot("pauses-" + screen.Name)
	}
}
