package fleet

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

const (
	// heldShare is the part of the remaining credit that must be held before anybody is told: a hundredth.
	heldShare = 100
	// namedGateways is how many gateways an alert names.
	namedGateways = 5
)

// heldAlert keeps an alert firing while credit is held that no request in flight will give back.
func (f *Fold) heldAlert(s *subject, standings []escrow.Standing) {
	in := s.Open[events.AlertCreditHeld]
	var worst *escrow.Standing
	var most events.Money
	for i, standing := range standings {
		held, _ := standing.Withheld("")
		large := standing.Remaining() > 0 && held >= standing.Remaining()/heldShare
		matters := (large || in != nil) && !standing.Budget.Shadow
		if matters && held > most {
			worst = &standings[i]
			most = held
		}
	}
	switch {
	case worst == nil && in == nil:
		return
	case worst == nil:
		f.end(s, events.AlertCreditHeld, "No credit is held any more.", map[string]events.Number{"held_usd": "0"})
		return
	case in == nil:
		f.fire(s, events.AlertCreditHeld, f.aboutBudget(*worst, heldReading(s, *worst)), strconv.FormatInt(s.Books.Balance.Seq, 10))
	default:
		f.update(in, f.aboutBudget(*worst, heldReading(s, *worst)))
	}
	if !worst.End.IsZero() {
		s.Wake = min(s.Wake, worst.End.UnixMilli())
	}
}

func heldReading(s *subject, standing escrow.Standing) reading {
	held, gateways := standing.Withheld("")
	var causes []string
	if amount := standing.Unaccounted.Total(); amount > 0 {
		causes = append(causes, amount.USD()+" for requests whose cost was lost in a crash or never reported")
	}
	if amount := standing.Escrow.Silent.Total(); amount > 0 {
		causes = append(causes, amount.USD()+" by a gateway that has gone silent")
	}
	who := gateways[0]
	if len(gateways) > 1 {
		who = "GATEWAY` for each of `" + strings.Join(gateways[:min(len(gateways), namedGateways)], "`, `")
	}
	summary := fmt.Sprintf("%s cannot use %s of its %s budget of %s. It is held: %s. Add what the provider billed with `doomstop budget adjust`, "+
		"and free the rest with `doomstop budget release %s`. `doomstop budget allowances` lists all that is held.",
		s.accountName(), held.USD(), adjective(standing), standing.Limit.USD(), strings.Join(causes, ", and "), who)
	return reading{size: int64(max(held, events.Dollar)), alert: events.Alert{
		Name:     events.AlertCreditHeld,
		Severity: events.Warning,
		Summary:  summary,
		Figures:  map[string]events.Number{"held_usd": held.Number()},
	}}
}
