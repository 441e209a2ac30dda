package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fleet"
	"github.com/doomstop/doomstop/processor/server/access"
)

// The front page shows the head of each list, or much more with ?all.
const shown, shownAll = 7, 500

// staleAfter is several times the longest wait of a healthy fetch.
const staleAfter = 10 * time.Second

type frontPage struct {
	Tenant           string // of the token, if it has one
	Stale            bool
	Stopped, Blocked int64
	Cost             events.Money
	Catches          top[catch]
	Alerts           top[*events.Alert]
	Tools            top[loopingTool]
	Budgets          top[budget]
}

// top is the head of a list.
type top[T any] struct {
	Shown       []T
	Total, More int64
}

func topOf[T any](all []T, n int) top[T] {
	n = min(n, len(all))
	return top[T]{all[:n], int64(len(all)), int64(len(all) - n)}
}

type loopingTool struct {
	Name     string
	Sessions int64
	Percent  float64 // of the worst tool's
}

type budget struct {
	Tenant, KeyID string
	fleet.Standing
}

// Percent is the share of the limit that is spent, at most 100.
func (b budget) Percent() float64 {
	if b.Remaining() == 0 {
		return 100
	}
	return 100 * float64(b.Spent) / float64(b.Limit)
}

// Tone is the class that colours the budget's bar.
func (b budget) Tone() events.Action {
	switch {
	case b.Remaining() == 0:
		return events.Stop
	case len(b.Budget.WarnAt) > 0 && b.Percent() >= 100*b.Budget.WarnAt[0]:
		return events.Block
	}
	return events.Observe
}

func (c *Console) front(w http.ResponseWriter, r *http.Request) {
	grant, now := access.From(r.Context()), time.Now()
	page := frontPage{Tenant: grant.Tenant, Stale: now.Sub(time.UnixMilli(c.heard.Load())) > staleAfter}

	catches := c.catches.recent(now, func(c catch) bool { return grant.Sees(c.Tenant) })
	looping := map[string]int64{}
	for _, catch := range catches {
		if page.Cost = events.Sum(page.Cost, catch.Cost); catch.Stopped() {
			page.Stopped++
		} else {
			page.Blocked++
		}
		for _, tool := range catch.Tools {
			looping[tool]++
		}
	}
	var tools []loopingTool
	for _, name := range slices.SortedFunc(maps.Keys(looping), func(a, b string) int { return cmp.Or(cmp.Compare(looping[b], looping[a]), cmp.Compare(a, b)) }) {
		tools = append(tools, loopingTool{Name: name, Sessions: looping[name]})
		tools[len(tools)-1].Percent = 100 * float64(looping[name]) / float64(tools[0].Sessions)
	}

	alerts := slices.DeleteFunc(c.alerts.Firing(), func(a *events.Alert) bool { return !grant.Sees(a.Tenant) })
	slices.Reverse(alerts)
	slices.SortStableFunc(alerts, func(a, b *events.Alert) int { return cmp.Compare(urgency(b), urgency(a)) })

	var budgets []budget
	for _, b := range c.balances.All() {
		if grant.Sees(b.Tenant) {
			for _, s := range b.Standings(c.admin.Latest().Policy.For(b.Tenant), now) {
				budgets = append(budgets, budget{b.Tenant, b.KeyID, s})
			}
		}
	}
	slices.SortStableFunc(budgets, func(a, b budget) int { return cmp.Compare(b.Percent(), a.Percent()) })

	n := shown
	if r.URL.Query().Has("all") {
		n = shownAll
	}
	page.Catches, page.Alerts, page.Tools, page.Budgets = topOf(catches, n), topOf(alerts, n), topOf(tools, n), topOf(budgets, n)
	c.render(w, http.StatusOK, "front", page)
}

func urgency(a *events.Alert) int {
	return slices.Index([]string{events.Warning, events.Critical}, a.Severity)
}
