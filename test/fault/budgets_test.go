package fault_test

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// Each round has a tenant, whose callers spend about 0.8 cents a request. Most of them use one key and
// one model.
const (
	tenantPrefix = "round-"
	mainKey      = "eng-ana"
	otherKey     = "eng-bo"
	mainModel    = "gpt-4.1"
	otherModel   = "gpt-5"

	tightLimit = 2 * events.Dollar
	looseLimit = 3 * events.Dollar
	// ownLimit comes with the other key, which is made at run time.
	ownLimit = events.Dollar * 3 / 10
	// raise is what an operator adds, by a policy or a grant.
	raise     = events.Dollar / 2
	overdraft = events.Dollar / 10
)

// A use is whom and what a request is billed to.
type use struct{ key, model string }

func anyone(use) bool { return true }

// A budget is one of a tenant's, with what this test knows of it apart from doomstop's own code.
type budget struct {
	name    string
	setting string // its line of policy, but for the limit; empty for a key's own
	selects func(use) bool
	// window names the window that holds a time.
	window         func(time.Time) string
	limit, granted events.Money
}

type tenant struct {
	name      string
	budgets   []*budget
	tightest  *budget
	overdraft events.Money
	forgets   bool
	secrets   map[string]string // by key
	// shown holds the times that the brokers' clocks showed during its round.
	shown []time.Time
}

// everyKindOfBudget returns a person's, a company's, a team's and a model's.
func everyKindOfBudget() []*budget {
	kolkata, _ := time.LoadLocation("Asia/Kolkata") // the data is embedded
	in := func(zone *time.Location, layout string) func(time.Time) string {
		return func(at time.Time) string { return at.In(zone).Format(layout) }
	}
	return []*budget{
		{name: "person", setting: "key_id: " + mainKey + ", limit_reset: daily", selects: func(u use) bool { return u.key == mainKey }, window: in(time.UTC, time.DateOnly)},
		{name: "company", setting: "limit_reset: never", selects: anyone, window: forEver},
		{name: "team", setting: "key_id: 'eng-*', shared: true, limit_reset: daily, timezone: Asia/Kolkata", selects: anyone, window: in(kolkata, time.DateOnly)},
		{name: "model", setting: "model: " + mainModel + ", limit_reset: monthly", selects: func(u use) bool { return u.model == mainModel }, window: in(time.UTC, "2006-01")},
	}
}

// newTenant makes each kind of budget the tightest in turn.
func newTenant(r *round) *tenant {
	t := &tenant{name: fmt.Sprint(tenantPrefix, r.number), budgets: everyKindOfBudget(), secrets: map[string]string{}}
	for _, b := range t.budgets {
		b.limit = looseLimit
	}
	t.tightest = t.budgets[r.number%len(t.budgets)]
	t.tightest.limit = tightLimit
	if r.number%3 == 1 {
		t.overdraft = overdraft
	}
	t.forgets = r.has(func(f fault) bool { return f.forgets })
	t.budgets = append(t.budgets, &budget{name: "key", selects: func(u use) bool { return u.key == otherKey }, window: forEver, limit: ownLimit})
	t.secrets[mainKey] = "secret-" + t.name
	return t
}

func forEver(time.Time) string { return "" }

func (f *fleet) makeOtherKey(t *tenant) {
	secret := f.run("key", "create", "--tenant", t.name, "--key-id", otherKey, "--limit-usd", ownLimit.String(), "--why", t.name)
	t.secrets[otherKey] = strings.TrimSpace(secret)
}

// policy returns the text that should be in force now.
func (f *fleet) policy() string {
	// A key of the workload has a 200th of the sessions, at about 66 cents each. So some keys run out.
	text := fmt.Sprintf("budgets: [{key_id: 'key-*', limit_usd: %.2f}]\ntenants:\n", 0.7*float64(f.load.Sessions)/200)
	for _, r := range f.rounds {
		text += fmt.Sprintf("  %s:\n    outage_overdraft_usd: %s\n    budgets:\n", r.tenant.name, r.tenant.overdraft)
		for _, b := range r.tenant.budgets {
			if b.setting != "" {
				text += fmt.Sprintf("      - {%s, limit_usd: %s}\n", b.setting, b.limit)
			}
		}
	}
	return text
}

// A bill is what the provider has charged one tenant.
type bill map[use]events.Money

func (b bill) of(selects func(use) bool) (sum events.Money) {
	for u, cost := range b {
		if selects(u) {
			sum += cost
		}
	}
	return sum
}

func (t *tenant) windowsShown(b *budget) int {
	windows := map[string]bool{}
	for _, at := range t.shown {
		windows[b.window(at)] = true
	}
	return len(windows)
}

// compareBills holds each tenant's bill to its limits, and to what doomstop says that it has spent.
// That is exact or, where a gateway lost requests, covers the bill together with what stays held.
func (f *fleet) compareBills() {
	rig.Must(f.t, f.gateways.model.Err())
	bills := map[string]bill{}
	for _, r := range f.rounds {
		bills[r.tenant.name] = bill{}
	}
	requests := f.gateways.model.Requests()
	for _, request := range requests {
		tenant, key, _ := strings.Cut(request.History[0].Text, " ")
		bills[tenant][use{key, request.Model}] += request.Cost
	}
	spent := f.spentByTenant()
	held := f.sumByKey("held_usd", "budget", "allowances")

	var inOneWindow []float64
	for _, r := range f.rounds {
		t := r.tenant
		if !t.forgets {
			delete(held, t.name) // only a gateway that was killed may leave credit held
		}
		fullest := f.checkLimits(t, bills[t.name], held[t.name])
		if t.overdraft == 0 && t.windowsShown(t.tightest) == 1 {
			inOneWindow = append(inOneWindow, fullest)
		}
		total := bills[t.name].of(anyone)
		stillHeld := held[t.name].of(anyone)
		f.t.Logf("%s was billed $%s, is charged $%s, and has $%s held", t.name, total, spent[t.name], stillHeld)
		covered := t.forgets && spent[t.name]+stillHeld >= total
		if spent[t.name] != total && !covered {
			f.t.Errorf("%s is charged wrongly", t.name)
		}
	}
	f.t.Logf("%d requests; in the %d rounds with one window and no overdraft, the fullest budget was billed %.1f%% to %.1f%% of its limit",
		len(requests), len(inOneWindow), 100*slices.Min(inOneWindow), 100*slices.Max(inOneWindow))
}

// checkLimits wants no more than one limit billed for each window that the brokers' clocks showed, and
// any overdraft. No caller may have been refused while all its budgets had over a tenth, and ten cents, left
// beside what `budget allowances` shows as held. It returns the greatest share of a limit that was billed.
func (f *fleet) checkLimits(t *tenant, billed, held bill) (fullest float64) {
	var full []*budget
	var figures []string
	for _, b := range t.budgets {
		sum := billed.of(b.selects)
		windows := t.windowsShown(b)
		most := b.limit*events.Money(windows) + b.granted + t.overdraft*events.Money(len(f.gateways.machines))
		if sum > most {
			f.t.Errorf("%s: the %s budget allows $%s in %d windows, and was billed $%s", t.name, b.name, most, windows, sum)
		}
		usable := b.limit
		if windows == 1 { // otherwise the grant may have gone to a window that nobody spent in again
			usable += b.granted
		}
		if sum+held.of(b.selects) >= usable-max(usable/10, events.Dollar/10) {
			full = append(full, b)
		}
		fullest = max(fullest, float64(sum)/float64(b.limit+b.granted))
		figures = append(figures, fmt.Sprintf("%s $%s of $%s × %d", b.name, sum, b.limit+b.granted, windows))
	}
	f.t.Logf("%s, with an overdraft of $%s: %s", t.name, t.overdraft, strings.Join(figures, ", "))
	for u := range billed {
		if !slices.ContainsFunc(full, func(b *budget) bool { return b.selects(u) }) {
			f.t.Errorf("%s: %v was refused with credit left", t.name, u)
		}
	}
	return fullest
}

func (f *fleet) spentByTenant() map[string]events.Money {
	afterEveryClock := time.Now().Add(2 * jump).Format(time.RFC3339)
	spent := map[string]events.Money{}
	for tenant, byKey := range f.sumByKey("spent_usd", "spend", "--by", "tenant,key", "--until", afterEveryClock) {
		spent[tenant] = byKey.of(anyone)
	}
	return spent
}

// sumByKey adds up a field over the lines of JSON that a command prints. It returns a bill for each
// tenant, with all of a key's amount under the main model.
func (f *fleet) sumByKey(field string, args ...string) map[string]bill {
	sums := map[string]bill{}
	for line := range strings.Lines(f.run(append(args, "--format", "json")...)) {
		amount, err := events.ParseMoney(gjson.Get(line, field).Raw)
		rig.Must(f.t, err)
		tenant := gjson.Get(line, "tenant").String()
		if sums[tenant] == nil {
			sums[tenant] = bill{}
		}
		sums[tenant][use{gjson.Get(line, "key_id").String(), mainModel}] += amount
	}
	return sums
}
