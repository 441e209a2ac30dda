package admin

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
)

// Subject says in a few words what an entry acts on.
func (e *Entry) Subject() string {
	account := strings.TrimSuffix(e.Tenant+"/"+e.KeyID, "/")
	if e.Model != "" {
		account += " on " + e.Model
	}
	switch e.Kind {
	case Install, Apply:
		return e.Policy.Digest
	case Upgrade:
		return fmt.Sprintf("rules %d, prices of %s", e.Policy.Basis.Rules, e.Policy.Basis.Prices.Date)
	case Prices:
		return "prices of " + e.Policy.Basis.Prices.Date
	case Stop, Resume:
		return e.sessionNames() + e.toolName() + e.credit()
	case Verdict:
		return e.sessionNames() + " " + e.finding()
	case TakeBack:
		return fmt.Sprintf("%s -%s, the grant of action %d", account, e.Amount.USD(), e.Undoes)
	case PauseTool, ResumeTool:
		return e.Tool + " for " + cmp.Or(e.Tenant, "every tenant")
	case Grant:
		return account + e.credit()
	case Adjust:
		return account + " " + e.adjustment()
	case Release:
		return strings.TrimSpace(account + " " + e.Gateway)
	}
	return ""
}

func (e *Entry) sessionNames() string {
	if len(e.Sessions) == 1 {
		return e.Sessions[0].Tenant + "/" + e.Sessions[0].ID
	}
	return words.Plural(len(e.Sessions), "session")
}

func (e *Entry) toolName() string {
	if e.Tool == "" {
		return ""
	}
	return " stopped on " + e.Tool
}

func (e *Entry) finding() string {
	alarm := e.Finding.Rule
	if e.Finding.Tool != "" {
		alarm += " on " + e.Finding.Tool
	}
	if e.Finding.Loop {
		return "was a loop (" + alarm + ")"
	}
	return "was not a loop (" + alarm + ")"
}

func (e *Entry) credit() string {
	if e.Amount == 0 {
		return ""
	}
	return " +" + e.Amount.USD()
}

func (e *Entry) adjustment() string {
	if e.Change < 0 {
		return "-" + events.Money(-e.Change).USD()
	}
	return "+" + events.Money(e.Change).USD()
}
