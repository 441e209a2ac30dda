package ledger

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// inheritance is what dead gateways have left to this one: usage to send, and allowances to end.
type inheritance struct {
	inherited       []entry // until Recover
	inheritedUnsent int     // how many of them Kafka does not have yet
	// predecessors are watched for good, since a claim of theirs may still be on its way. The journal
	// keeps only those that hold something.
	predecessors []*predecessor
	// unended holds the keys on which a predecessor may hold something.
	unended map[events.Account]bool
	endedAt time.Time
}

// An Offer is a usage event that a dead gateway offered to Kafka, which may or may not hold it.
type Offer struct {
	SessionID, EventID string
	Sent               time.Time
}

// Offers lists what Recover needs to be told about.
func (l *Ledger) Offers() (offers []Offer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.inherited {
		if !e.Sent.IsZero() {
			offers = append(offers, Offer{SessionID: e.Usage.SessionID, EventID: e.ID, Sent: e.Sent})
		}
	}
	return offers
}

// Recover sends what dead gateways owed, but for the event ids that are known to have
// landed. Call it after the first SetPolicy.
func (l *Ledger) Recover(landed map[string]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.inherited {
		if landed[e.ID] {
			l.note(entry{ID: e.ID})
			continue
		}
		c := &Charge{pool: l.pool(e.Usage.Account()), sent: e.Sent, inherited: true}
		c.pool.charges++
		l.owe(c, e.Usage)
		l.backlog = append(l.backlog, c)
		l.inheritedUnsent++
	}
	if l.inheritedUnsent > 0 {
		l.config.Log.Info("charging the requests of a gateway that stopped", "requests", l.inheritedUnsent)
	}
	l.inherited = nil
	l.sendBacklog()
}

// holdings returns the payers for which a key's balance has an allowance of the dead gateway.
func (p *predecessor) holdings(b *escrow.Balance) (payers []events.Account) {
	for holder, allowance := range b.Allowances {
		if allowance.Gateway(holder) == p.Gateway && allowance.Held() > 0 && !allowance.Ended {
			payers = append(payers, events.Account{Tenant: b.Tenant, KeyID: b.KeyID, Model: allowance.Models})
		}
	}
	return payers
}

func (l *Ledger) watchPredecessors(key events.Account, b *escrow.Balance) {
	for _, dead := range l.predecessors {
		dead.Overdrawn = slices.DeleteFunc(dead.Overdrawn, func(payer events.Account) bool {
			return payer.Key() == key && b.Allowances[escrow.Holder(dead.Gateway, payer.Model)].Ended
		})
	}
	if slices.ContainsFunc(l.predecessors, func(dead *predecessor) bool { return len(dead.holdings(b)) > 0 }) {
		l.unended[key] = true
	} else {
		delete(l.unended, key)
	}
}

// endPredecessors returns the claims that end dead gateways' allowances. It waits until all that they
// spent is counted. What their lost requests may have cost beyond the estimates stays held.
func (l *Ledger) endPredecessors(now time.Time) (claims []escrow.Claim) {
	if len(l.predecessors) == 0 || !l.confirmed || now.Sub(l.endedAt) < retryAfter {
		return nil
	}
	l.endedAt = now
	l.journal.predecessors = nil
	for _, dead := range l.predecessors {
		held := slices.Clone(dead.Overdrawn)
		for id := range l.unended {
			held = append(held, dead.holdings(l.balance(id).Balance)...)
		}
		slices.SortFunc(held, events.Account.Compare)
		for _, id := range slices.Compact(held) {
			claim := escrow.Claim{Gateway: dead.Gateway, Account: id, InUse: dead.unaccountedOn(id), Ended: true}
			claim.Overdrawn = slices.Contains(dead.Overdrawn, id)
			claims = append(claims, claim)
		}
		if len(held) > 0 {
			l.journal.predecessors = append(l.journal.predecessors, dead)
		}
	}
	return claims
}
