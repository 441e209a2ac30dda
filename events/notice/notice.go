// Package notice owns what people are told of a stop. A command's message is for the model. Its
// notice says that doomstop acted, why, at what cost, how to go on and where to look. Every way in
// gives the same words.
package notice

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/links"
)

// For returns the notice of a stop, or of a warning that a cost cap is near. Any other command has
// none. It is one line, whatever the names in it hold. console is the console's address, or "".
func For(c *events.Command, console string) string {
	var sentences []string
	switch {
	case c.Shadow:
		return ""
	case c.Action == events.Stop:
		sentences = []string{"doomstop stopped " + subject(c) + ": " + cause(c) + ".", cost(c), remedy(c)}
	case c.Action == events.Observe && c.Reason == events.MaxCost:
		sentences = []string{"doomstop will stop this run at its cost limit: " + cause(c) + ".", prevention(c)}
	default:
		return ""
	}
	sentences = slices.DeleteFunc(sentences, func(s string) bool { return s == "" })
	return events.Printable(strings.Join(sentences, " ") + " Details: " + whereToLook(c, console))
}

func subject(c *events.Command) string {
	if c.Scope == events.ScopeAgent {
		return "the sub-agent " + c.AgentID
	}
	return "this run"
}

func cause(c *events.Command) string {
	switch {
	case c.Reason == events.DoomLoop:
		return "it was going round in a loop (" + join(": ", c.Rule, c.Evidence) + ")"
	case c.Reason == events.Operator:
		return join(": ", cmp.Or(c.By, "an operator")+" ended it", strings.TrimRight(c.Why, ". "))
	case c.Reason == events.BudgetExhausted:
		return "the budget of " + account(c) + " is spent" + figures(c)
	case c.Rule == events.UnattendedCost:
		return spent(c) + " since a person's last prompt"
	case c.Reason == events.MaxCost:
		return spent(c) + " in this session"
	}
	return "it reached its " + string(c.Reason) + " limit" + figures(c)
}

func account(c *events.Command) string {
	if c.Scope == events.ScopeKey {
		return "the key " + c.KeyID
	}
	return "the tenant " + c.Tenant
}

func spent(c *events.Command) string {
	if c.Limit == "" {
		return "it has spent all that is allowed"
	}
	return fmt.Sprintf("it has spent %s of the %s allowed", dollars(c.Total), dollars(c.Limit))
}

func figures(c *events.Command) string {
	switch {
	case c.Limit == "" || c.Total == "":
		return ""
	case c.Reason == events.BudgetExhausted:
		return fmt.Sprintf(" (%s of %s)", dollars(c.Total), dollars(c.Limit))
	}
	return fmt.Sprintf(" (%s of %s)", c.Total, c.Limit)
}

func dollars(n events.Number) string {
	amount, err := events.ParseMoney(string(n))
	if err != nil {
		return string(n)
	}
	return amount.USD()
}

// cost is left out where the cause has given the same amount.
func cost(c *events.Command) string {
	if c.Cost == 0 || c.Reason == events.MaxCost && c.Total == c.Cost.Number() {
		return ""
	}
	return "The session has cost " + c.Cost.USD() + " in all."
}

// remedy always names the operator, since in some runs no prompt counts as a person's.
func remedy(c *events.Command) string {
	var ways string
	switch {
	case c.Rule == events.UnattendedCost:
		ways = "a person must send a new prompt, or an operator resume the session with a higher limit"
	case c.Scope == events.ScopeAgent:
		ways = "give its task to another sub-agent, or ask an operator to resume the session"
	case c.Reason == events.DoomLoop || c.Reason == events.MaxSteps:
		ways = "send a new prompt, or ask an operator to resume the session"
	case c.Reason == events.BudgetExhausted:
		ways = "ask an operator for more credit"
	case c.Reason == events.MaxCost:
		ways = "ask an operator to resume the session with a higher limit"
	default:
		ways = "ask an operator to resume the session"
	}
	if !c.Until.IsZero() {
		ways += ", or wait until " + c.Until.UTC().Format(time.RFC3339)
	}
	return "To go on, " + ways + "."
}

func prevention(c *events.Command) string {
	if c.Rule == events.UnattendedCost {
		return "A new prompt starts that count again."
	}
	return "An operator can raise the limit."
}

// whereToLook is a page of the console or, with no address for that, a command.
func whereToLook(c *events.Command, console string) string {
	ofAccount := c.SessionID == "" || c.Reason == events.BudgetExhausted
	console = strings.TrimRight(console, "/")
	switch {
	case console != "" && ofAccount:
		return console + "/budgets?" + url.Values{"tenant": {c.Tenant}}.Encode()
	case console != "":
		return console + "/" + links.Session(c.Tenant, c.SessionID)
	case ofAccount:
		return "doomstop budget show --tenant=" + shellWord(c.Tenant)
	}
	return "doomstop session show --tenant=" + shellWord(c.Tenant) + " -- " + shellWord(c.SessionID)
}

var plainWord = regexp.MustCompile(`^[\w.:@/-]+$`)

// shellWord quotes a name that an agent chose, since a person may paste the command.
func shellWord(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// join leaves out a part that is empty.
func join(separator, first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + separator + second
}
