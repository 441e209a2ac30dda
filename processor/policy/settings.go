package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

const day = 24 * time.Hour

func readSettings(n node, builtIn map[string]Price) *Settings {
	n.only("mode", "enforce", "allow_final_response", "max_steps", "max_cost_usd", "max_cost_window", "max_total_tokens",
		"max_agents", "session_ttl", "rules", "tools", "prices", "fallback_price", "budgets", "alerts", "tenants")
	s := defaults()

	var mode string
	oneOf(n.child("mode"), &mode, "progress", "strict")
	s.Strict = mode == "strict"
	n.child("enforce").boolean(&s.Enforce)
	n.child("allow_final_response").boolean(&s.AllowFinalResponse)
	n.child("session_ttl").duration(&s.SessionTTL, time.Second, 3650*day)
	readCaps(n, s)

	for rule := range Rules {
		s.anyTool.Rules[rule].Enforce = s.Enforce
	}
	readRules(n.child("rules"), &s.anyTool)
	readTools(n.child("tools"), s)

	s.builtIn, s.prices = builtIn, map[string]Price{}
	for model, entry := range n.child("prices").entries() {
		s.prices[model] = readPrice(entry)
		// gpt-4.1 also prices openai/gpt-4.1, but a name with a provider or date prices only itself.
		if !modelDressing.MatchString(model) {
			s.prices[plainModel(model)] = s.prices[model]
		}
	}
	if entry := n.child("fallback_price"); entry.value != nil {
		if s.fallback = readPrice(entry); s.fallback.Input == 0 || s.fallback.Output == 0 {
			entry.fail("a model with no price is never free; give a free model its own entry under prices")
		}
	}
	for _, entry := range n.child("budgets").items() {
		b := readBudget(entry)
		if slices.ContainsFunc(s.Budgets, func(o Budget) bool { return o.KeyID == b.KeyID && o.Reset == b.Reset }) {
			entry.fail("an earlier budget has the same key_id and limit_reset; keep one")
		}
		s.Budgets = append(s.Budgets, b)
	}
	readAlerts(n.child("alerts"), &s.Alerts)
	return s
}

func readCaps(n node, s *Settings) {
	n.child("max_steps").count(&s.MaxSteps)
	n.child("max_total_tokens").count(&s.MaxTotalTokens)
	if n.child("max_agents").count(&s.MaxAgents); s.MaxAgents > MaxAgentsLimit {
		n.child("max_agents").fail("can never fire, because a session tells at most %d sub-agents apart; lower it", MaxAgentsLimit)
	}
	oneOf(n.child("max_cost_window"), &s.MaxCostWindow, PerSession, PerTurn, PerDay)
	if cost := n.child("max_cost_usd"); cost.off() {
		s.MaxCost = 0
	} else if cost.money(&s.MaxCost); s.MaxCost == 0 {
		cost.fail("0 would stop every session; give an amount, or off")
	}
}

func readRules(n node, tool *Tool) {
	var names []string
	for rule := range Rules {
		names = append(names, rule.String())
		entry, ladder := n.child(rule.String()), &tool.Rules[rule]
		if entry.off() {
			*ladder = Ladder{Enforce: ladder.Enforce}
		} else if entry.value != nil {
			readLadder(entry, ladder)
		}
	}
	n.only(names...)
}

func readLadder(n node, l *Ladder) {
	n.only("observe", "block", "stop", "enforce")
	n.child("observe").count(&l.Observe)
	n.child("block").count(&l.Block)
	n.child("stop").count(&l.Stop)
	n.child("enforce").boolean(&l.Enforce)
	names, rungs := [...]string{"observe", "block", "stop"}, [...]int64{l.Observe, l.Block, l.Stop}
	for low := range rungs {
		for high := len(rungs) - 1; high > low; high-- {
			if rungs[high] != 0 && rungs[low] >= rungs[high] {
				n.fail("%[1]s (%[2]d) can never fire, because %[3]s is %[4]d; lower %[1]s or raise %[3]s", names[low], rungs[low], names[high], rungs[high])
				return
			}
		}
	}
	if l.Block == 1 || l.Stop == 1 {
		n.fail("a count of 1 is a first attempt, not a loop; block and stop start at 2")
	}
}

func readTools(n node, s *Settings) {
	s.tools = map[string]*Tool{}
	var globs []string
	for name, entry := range n.entries() {
		entry.only("loop_key", "rules")
		tool := s.anyTool
		readRules(entry.child("rules"), &tool)
		if key := entry.child("loop_key"); key.off() {
			tool.Exempt = true
		} else if key.value != nil {
			tool.LoopKey = readLoopKey(key)
		}
		s.tools[name] = &tool
		if strings.ContainsAny(name, "*?") {
			globs = append(globs, name)
		}
	}
	slices.SortStableFunc(globs, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, glob := range globs {
		pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob))
		s.globs = append(s.globs, toolGlob{regexp.MustCompile("(?s)^" + pattern + "$"), s.tools[glob]})
	}
}

func readLoopKey(n node) *LoopKey {
	var k LoopKey
	switch n.value.(type) {
	case map[string]any:
		n.only("fields", "ignore", "normalize", "strip_prefix")
		k = LoopKey{Fields: n.child("fields").names(), Ignore: n.child("ignore").names(), StripPrefix: n.child("strip_prefix").names()}
		for _, item := range n.child("normalize").items() {
			var step string
			oneOf(item, &step, "trim", "lowercase", "collapse_whitespace")
			k.Normalize = append(k.Normalize, step)
		}
	case bool:
	default:
		k.Fields = n.names()
	}
	if len(k.Fields)+len(k.Ignore)+len(k.Normalize)+len(k.StripPrefix) == 0 {
		n.fail("says nothing; give a list of fields, a map of fields, ignore, normalize or strip_prefix, or false")
	}
	return &k
}

func readPrice(n node) (p Price) {
	n.only("input", "output", "cache_read", "cache_write")
	if n.child("input").value == nil || n.child("output").value == nil {
		n.fail("needs input and output, in dollars per million tokens")
	}
	n.child("input").money(&p.Input)
	n.child("output").money(&p.Output)
	p.CacheRead, p.CacheWrite = p.Input, p.Input
	n.child("cache_read").money(&p.CacheRead)
	n.child("cache_write").money(&p.CacheWrite)
	return p
}

func readBudget(n node) Budget {
	n.only("key_id", "limit_usd", "limit_reset", "warn_at", "include_byok_in_limit")
	b := Budget{Reset: Never, IncludeBYOK: true}
	if key := n.child("key_id"); key.value != nil {
		b.KeyID = key.name()
	}
	if n.child("limit_usd").value == nil {
		n.fail("needs limit_usd")
	}
	n.child("limit_usd").money(&b.Limit)
	oneOf(n.child("limit_reset"), &b.Reset, Resets()...)
	n.child("include_byok_in_limit").boolean(&b.IncludeBYOK)
	for _, item := range n.child("warn_at").items() {
		var share float64
		item.ratio(&share, 1)
		b.WarnAt = append(b.WarnAt, share)
	}
	slices.Sort(b.WarnAt)
	return b
}

func readAlerts(n node, a *Alerts) {
	n.only("session_stopped", "spend_spike", "tool_failing", "provider_limit", "unpriced_model")
	read := func(name string, t *Threshold, longest time.Duration, keys ...string) {
		entry := n.child(name)
		if entry.off() {
			*t = Threshold{}
			return
		}
		entry.only(append(keys, "window")...)
		entry.child("window").duration(&t.Window, time.Second, longest)
		entry.child("sessions").count(&t.Count)
		entry.child("errors").count(&t.Count)
		entry.child("factor").ratio(&t.Ratio, 1000)
		entry.child("error_rate").ratio(&t.Ratio, 1)
		entry.child("min_usd").money(&t.Spend)
		if entry.child("sessions").off() || entry.child("errors").off() {
			*t = Threshold{}
		}
	}
	read("session_stopped", &a.SessionStopped, day, "sessions")
	read("spend_spike", &a.SpendSpike, day, "factor", "min_usd")
	read("tool_failing", &a.ToolFailing, day, "sessions", "error_rate")
	read("provider_limit", &a.ProviderLimit, day, "errors")
	read("unpriced_model", &a.UnpricedModel, 30*day)
}
