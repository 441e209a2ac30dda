package notice

import (
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
)

func TestANoticeSaysWhyHowMuchWhatNextAndWhere(t *testing.T) {
	const link = " Details: https://example.com/session?id=run-1&tenant=acme"
	for want, c := range map[string]events.Command{
		"doomstop stopped this run: it has spent $51.00 of the $50.00 allowed since a person's last prompt. The session has cost $70.00 in all. " +
			"To go on, a person must send a new prompt, or an operator resume the session with a higher limit." + link: {Reason: events.MaxCost, Rule: events.UnattendedCost, Total: "51", Limit: "50"},
		"doomstop stopped this run: it has spent $70.00 of the $60.00 allowed in this session. To go on, ask an operator to resume the session " +
			"with a higher limit, or wait until 1970-01-02T00:00:00Z." + link: {Reason: events.MaxCost, Total: "70", Limit: "60", Until: time.Unix(86400, 0)},
		"doomstop stopped the sub-agent helper: it reached its max_steps limit (9 of 9). The session has cost $70.00 in all. " +
			"To go on, give its task to another sub-agent, or ask an operator to resume the session." + link: {Scope: events.ScopeAgent, AgentID: "helper", Reason: events.MaxSteps, Total: "9", Limit: "9"},
		"doomstop stopped this run: the budget of the key bot is spent ($3.00 of $2.00). The session has cost $70.00 in all. To go on, ask an operator for more credit. " +
			"Details: https://example.com/budgets?tenant=acme": {Scope: events.ScopeKey, KeyID: "bot", Reason: events.BudgetExhausted, Total: "3", Limit: "2"},
		"": {Reason: events.DoomLoop, Shadow: true},
	} {
		c.Action = events.Stop
		c.Tenant = "acme"
		c.SessionID = "run-1"
		c.Cost = 70 * events.Dollar
		if got := For(&c, "https://example.com/"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestNamesStayTextInANotice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.String().Draw(t, "name")
		c := events.Command{Action: events.Stop, Scope: events.ScopeAgent, Reason: events.Operator, Tenant: name, SessionID: name, AgentID: name, By: name, Why: name}
		if text := For(&c, ""); strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("%q could steer a terminal", text)
		}
	})
	c := events.Command{Action: events.Stop, Reason: events.Operator, Tenant: "acme", SessionID: "it's $(date)"}
	if text := For(&c, ""); !strings.HasSuffix(text, `--tenant=acme -- 'it'\''s $(date)'`) {
		t.Errorf("the command is not safe to paste: %s", text)
	}
}
