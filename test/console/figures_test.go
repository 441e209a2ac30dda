package console_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/words"
	"github.com/doomstop/doomstop/test/rig"
)

var (
	seed      = flag.Uint64("seed", 1, "of the generated fleets and questions")
	questions = flag.Int("questions", 12, "how many generated questions the pages, the API and the command line are asked")
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// A charge is usage, or with no session an adjustment, as the test itself has booked it.
type charge struct {
	run
	at                    time.Time
	amount                ops.Amount
	input, cached, output int64
}

const companyPolicy = `
budgets:
  - {limit_usd: 900, limit_reset: monthly, timezone: Europe/Berlin, warn_at: [0.01, 0.02]}
  - {key_id: "eng-*", shared: true, limit_usd: 5000}
  - {key_id: "*", limit_usd: 400, limit_reset: weekly}
  - {key_id: "sales", model: "large", limit_usd: 1, enforce: false}
`

// tenWeeks folds generated usage and adjustments that end at the present, and returns them.
func tenWeeks(f *fleet, random *rand.Rand) (charges []charge) {
	end := time.Now().Truncate(time.Hour)
	f.setClock(end.Add(-71 * day))
	f.serve(companyPolicy, "")
	for hours := 70 * 24; hours > 0; hours -= 1 + random.IntN(1+hours/8) {
		at := end.Add(-time.Duration(hours) * time.Hour).Add(time.Duration(random.IntN(45)) * time.Minute)
		f.setClock(at)
		var lines []string
		for range 3 {
			c := charge{at: at, amount: ops.Amount(random.Int64N(3_000_000_000)), input: 500 + random.Int64N(9000), cached: random.Int64N(500), output: random.Int64N(900)}
			c.run = run{tenant: pick(random, "acme", "r&d <b>"), key: pick(random, "eng-1", "eng-2", "sales"), model: pick(random, "small", "large", "")}
			c.id = fmt.Sprint("s", hours/50, "/", random.IntN(3))
			c.step = len(charges)
			lines = append(lines, c.event(fmt.Sprintf(`"type":"usage","model":%q,"cost_usd":%s,"input_tokens":%d,"cache_read_tokens":%d,"output_tokens":%d`,
				c.model, c.amount, c.input, c.cached, c.output)))
			charges = append(charges, c)
		}
		f.Publish(lines...)
	}
	f.setClock(time.Now())
	f.Settle()
	for _, days := range []int{1, 3, 20} {
		c := charge{run: pick(random, charges...).run, at: end.Truncate(day).Add(-time.Duration(days) * day), amount: pick[ops.Amount](random, -6_250_000_000, -4e9)}
		c.id, c.model = "", ""
		f.Run("budget", "adjust", c.amount.String(), "--tenant", c.tenant, "--key-id", c.key, "--day", c.at.UTC().Format(time.DateOnly), "--why", "sent twice")
		charges = append(charges, c)
	}
	return charges
}

func generateQuestion(random *rand.Rand, n int) url.Values {
	date := func(daysAgo int) string { return time.Now().AddDate(0, 0, -daysAgo).Format(time.DateOnly) }
	way := []string{"tenant", "tenant,key", "model", "tenant,session"}[n%4]
	q := url.Values{
		"by":       {pick(random, "", "", "day,", "week,", "month,") + way},
		"since":    {pick(random, "24h", "7d", "7d", "30d", "90d", date(4), date(40))},
		"timezone": {pick(random, "UTC", "Europe/Berlin", "America/Los_Angeles", "Asia/Kolkata")},
	}
	if q.Get("since") != "24h" && random.IntN(3) == 0 {
		q.Set("until", date(2))
	}
	if filter := pick(random, "", "", "tenant=acme", "key_id=sales", "team=eng-*", "model=small", "model=(none)"); filter != "" {
		name, value, _ := strings.Cut(filter, "=")
		q.Set(name, value)
	}
	return q
}

// booked adds up the charges that a question picks, with no help from the product.
func booked(t *testing.T, charges []charge, q url.Values) (total ops.SpendRow, bySession map[string]ops.Amount) {
	zone, err := escrow.LoadZone(q.Get("timezone"))
	rig.Must(t, err)
	hourOf := func(text string) time.Time {
		at, err := time.ParseInLocation(time.DateOnly, text, zone)
		if err != nil {
			hours := map[string]time.Duration{"": -24, "24h": 24, "7d": 7 * 24, "30d": 30 * 24, "90d": 90 * 24}[text]
			at = time.Now().Add(-hours * time.Hour)
		}
		return at.Truncate(time.Hour)
	}
	bySession = map[string]ops.Amount{}
	for _, c := range charges {
		inTeam, _ := path.Match(cmp.Or(q.Get("team"), "*"), c.key)
		named := cmp.Or(q.Get("tenant"), c.tenant) == c.tenant && cmp.Or(q.Get("key_id"), c.key) == c.key
		ofModel := q.Get("model") == "" || q.Get("model") == cmp.Or(c.model, "(none)")
		if !inTeam || !named || !ofModel || c.at.Before(hourOf(q.Get("since"))) || !c.at.Before(hourOf(q.Get("until"))) {
			continue
		}
		total.Spent += c.amount
		total.Input += c.input
		total.CacheRead += c.cached
		total.Output += c.output
		bySession[c.tenant+c.id] += c.amount
		if c.id == "" {
			total.Adjusted += c.amount
		}
	}
	return total, bySession
}

// printed words a row's figures as the page does.
func printed(row ops.SpendRow) string {
	unlessZero := func(text string) string {
		if text == "0" || text == "$0.00" {
			return ""
		}
		return text
	}
	return fmt.Sprint([]string{row.Spent.USD(), unlessZero(row.Adjusted.USD()),
		unlessZero(words.Count(row.Input)), unlessZero(words.Count(row.CacheRead)), unlessZero(words.Count(row.Output))})
}

func (r tableRow) printed() string {
	return fmt.Sprint([]string{r.cells["Spent"], r.cells["Adjusted"], r.cells["Tokens in"], r.cells["Cached"], r.cells["Tokens out"]})
}

func nameOf(row ops.SpendRow) string {
	var names []string
	for i, name := range []*string{row.Tenant, row.KeyID, row.Model, row.SessionID} {
		if name != nil {
			names = append(names, cmp.Or(*name, []string{"", "(no key)", "(no model)", ops.OtherSessions}[i]))
		}
	}
	return strings.Join(names, " / ")
}

// The answers to one question, by every way of asking.
type answers struct {
	api               []ops.SpendRow
	page, csv, cliCSV string
	booked            ops.SpendRow
	bySession         map[string]ops.Amount
}

// ask begins again if the hour changes meanwhile, since a range such as 7d then moves.
func (f *fleet) ask(charges []charge, q url.Values) (a answers) {
	for hour := -1; hour != time.Now().Hour(); {
		hour = time.Now().Hour()
		args := []string{"spend", "--format", "csv"}
		for name := range q {
			args = append(args, "--"+strings.ReplaceAll(name, "_", "-"), q.Get(name))
		}
		cli := f.Start(args...)
		a.api = decode[map[string][]ops.SpendRow](f.get("/v1/spend?" + q.Encode()))["spend"]
		a.page = f.get("/spend?" + q.Encode()).is(200).body
		a.csv = f.get("/spend.csv?" + q.Encode()).is(200).body
		a.cliCSV = cli.Succeeds()
		a.booked, a.bySession = booked(f.t, charges, q)
	}
	return a
}

func checkSpend(t *testing.T, a answers) {
	rig.Equal(t, ops.SpendTotal(a.api), a.booked)
	rig.Equal(t, a.csv, "\ufeff"+a.cliCSV)
	var want, got []string
	listed := map[string]ops.Amount{}
	byStart := map[int64][]ops.SpendRow{}
	for _, row := range a.api {
		rig.Contains(t, a.csv, fmt.Sprintf(",%s,0,%s,%d,%d,%d,0\n", row.Spent, row.Adjusted, row.Input, row.Output, row.CacheRead))
		want = append(want, nameOf(row)+printed(row))
		if !row.Start.IsZero() {
			byStart[row.Start.Unix()] = append(byStart[row.Start.Unix()], row)
		}
		if row.SessionID != nil && *row.SessionID != "" {
			listed[*row.Tenant+*row.SessionID] += row.Spent
		}
	}
	rig.Equal(t, strings.Count(a.csv, "\n"), 1+len(a.api))
	for session, spent := range listed {
		rig.Equal(t, spent, a.bySession[session])
	}
	for _, rows := range byStart {
		want = append(want, "subtotal"+printed(ops.SpendTotal(rows)))
	}
	if len(a.api) > 0 {
		want = append(want, "total"+printed(a.booked))
	}
	for _, row := range spendRows(a.page) {
		if strings.HasSuffix(row.class, "total") {
			row.name = row.class
		}
		got = append(got, row.name+row.printed())
	}
	rig.Equal(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	rig.Equal(t, chartTotal(a.page, "Spend"), a.booked.Spent.USD())
}

// checkChart holds each step of the chart to the API's row for it.
func (f *fleet) checkChart(t *testing.T, since, step string) {
	var got, want []string
	for hour := -1; hour != time.Now().Hour(); {
		hour = time.Now().Hour()
		got = parts(part(f.get("/spend?timezone=Asia/Tokyo&since="+since).body, "<details>", "</details>"), `<b class="figure">`, "</b>")
		want = nil
		for _, row := range slices.Backward(decode[map[string][]ops.SpendRow](f.get("/v1/spend?timezone=Asia/Tokyo&since=" + since + "&by=" + step))["spend"]) {
			want = append(want, row.Spent.USD())
		}
	}
	rig.Equal(t, got, want)
}

func (f *fleet) checkBudgets(t *testing.T) {
	api := decode[map[string][]ops.Budget](f.get("/v1/budgets"))["budgets"]
	rows := parts(f.get("/budgets").body, `<div class="gauge`, "</svg>")
	lines := slices.Collect(strings.Lines(f.Run("budget", "show", "--format", "json")))
	rig.Equal(t, []int{len(rows), len(lines)}, []int{len(api), len(api)})
	for i, b := range api {
		var shown ops.Budget
		rig.Must(t, json.Unmarshal([]byte(lines[i]), &shown))
		rig.Equal(t, []any{shown.Account, shown.Spent, shown.Limit, shown.State}, []any{b.Account, b.Spent, b.Limit, b.State})
		figures := fmt.Sprintf("%s of %s", b.Spent.USD(), b.BaseLimit().USD())
		if b.Granted > 0 {
			figures += " + " + b.Granted.USD() + " granted"
		}
		phrases := []string{b.Tenant, b.KeyID, b.Model, figures + " · " + b.Window()}
		hasAll := func(row string) bool {
			return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(textOf(row), phrase) })
		}
		if !slices.ContainsFunc(rows, hasAll) {
			t.Errorf("no row has %q", phrases)
		}
	}
}

func (f *fleet) checkOverview(t *testing.T) {
	tiles := map[string]string{}
	var spend ops.SpendRow
	for hour := -1; hour != time.Now().Hour(); {
		hour = time.Now().Hour()
		for _, tile := range linksIn(part(f.get("/").body, `<ul class="tiles">`, "</ul>")) {
			name, figures, _ := strings.Cut(tile.text, " ")
			tiles[name] = figures
		}
		spend = ops.SpendTotal(decode[map[string][]ops.SpendRow](f.get("/v1/spend?since=24h"))["spend"])
	}
	rig.Equal(t, tiles["Spend"], spend.Spent.USD()+" in 24 hours")
	for name, states := range map[string]string{"Stopped": "stopped,agent_stopped", "Held": "held", "Blocked": "blocked", "Observed": "observed"} {
		list := decode[ops.SessionPage](f.get("/v1/sessions?state=" + states))
		rig.Equal(t, tiles[name], fmt.Sprintf("%d %s spent", list.Total, list.Cost.USD()))
	}
	incidents := map[string]bool{}
	for _, a := range decode[map[string][]events.Alert](f.get("/v1/alerts"))["alerts"] {
		incidents[cmp.Or(string(a.Figures["limit_usd"]), a.Incident)+a.Tenant+a.KeyID] = true // one for each budget
	}
	rig.Equal(t, tiles["Alerts"], fmt.Sprint(len(incidents), " firing now"))
}

func TestEveryFigureOnAPageIsThatOfTheAPIAndTheCommandLine(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	f := newFleet(t)
	charges := tenWeeks(f, random)
	for n := range *questions {
		q := generateQuestion(random, n)
		a := f.ask(charges, q)
		t.Run(q.Encode(), func(t *testing.T) { checkSpend(t, a) })
	}
	f.get("/spend?by=session&since=24h").is(200, `href="session?id=s0`)
	f.get("/v1/spend?by=session&since=24h&limit=1").is(200, `"session_id":""`, `"session_id":"s0/`)
	f.get("/spend?timezone=Mars").is(400, "Europe/Berlin", `value="Mars"`)
	f.checkChart(t, "24h", "hour")
	f.checkChart(t, "7d", "day")

	f.fold(acme("stopped").loop("fetch", 6), acme("blocked").loop("fetch", 3), acme("observed").loop("fetch", 2))
	f.post("/v1/grants", `{"tenant":"acme","key_id":"sales","amount_usd":7,"why":"month end"}`).is(200)
	f.checkBudgets(t)
	f.checkOverview(t)
}
