package ledger

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// A pool is this gateway's share of one key's credit. Its allowance counts against the tenant too.
type pool struct {
	id        events.Account
	tenant    *tenant
	allowance allowance
	demand    demand
	waiting   []*Ticket // in order of arrival
	// refused is set if a request was refused on the word of a balance since the last claim. The next
	// claim brings a fresh one.
	refused  bool
	deferred bool // it is in its tenant's list

	reserved    events.Money // for requests in flight
	unconfirmed events.Money // spent, and not in the key's balance
	unaccounted events.Money // perhaps billed beyond what was charged, and in no claim yet
	inFlight    int          // the requests behind reserved
	flexible    int          // the requests, in flight or waiting, that take what credit they can get
	charges     int          // behind reserved and unconfirmed
	landed      []*Charge    // the part of unconfirmed that Kafka has, in order
}

func (l *Ledger) pool(id events.Account) *pool {
	if l.tenants[id.Tenant] == nil {
		l.tenants[id.Tenant] = &tenant{sparing: map[*pool]bool{}}
	}
	if l.pools[id] == nil {
		l.pools[id] = &pool{id: id, tenant: l.tenants[id.Tenant]}
	}
	return l.pools[id]
}

func (p *pool) inUse() events.Money { return p.reserved + p.unconfirmed + p.unaccounted }

// count notes that a request has begun or, with -1, ended.
func (p *pool) count(flexible bool, change int) {
	p.tenant.requests += change
	if flexible {
		p.flexible += change
	}
}

// hasUnclaimed reports whether a request waits that no claim has asked for.
func (p *pool) hasUnclaimed() bool {
	return len(p.waiting) > 0 && p.waiting[len(p.waiting)-1].claim == 0
}

// available is what further requests may reserve. It is negative if more is in use than was lent.
func (p *pool) available(now time.Time) events.Money { return p.allowance.usable(now) - p.inUse() }

func (p *pool) idle() bool {
	return p.charges == 0 && len(p.waiting) == 0 && p.allowance.held == 0 && p.allowance.asked == nil && p.unaccounted == 0 && !p.refused && !p.deferred
}

// An allowance is the gateway's side of an escrow.Allowance. One claim is open at a time.
type allowance struct {
	// lent is the allowance or, while a claim is open, the part of it that the claim keeps.
	lent events.Money
	// counted is what the balance has come to hold since the latest claim, which lent had to cover.
	counted events.Money
	until   time.Time
	// held is what the fold keeps from others for this gateway.
	held events.Money
	// requests is how many the fold counts, and mustAnswer whether it wants a sign of life.
	requests   int
	mustAnswer bool
	// justAnswered is set while the requests are served that an answer has just come for.
	justAnswered bool

	asked           *escrow.Claim // nil once it is answered
	askedAt, sentAt time.Time     // when the latest claim was first and last sent
	answered        int64         // the Seq of the latest claim that was
	denied          bool          // its answer was less than it wanted
	queued          bool          // and too little for the first request, whose place the fold may keep
}

func (a *allowance) usable(now time.Time) events.Money {
	if !now.Before(a.until) {
		return 0
	}
	return max(0, a.lent-a.counted)
}

// ask opens a claim. From here on only what it keeps may be used, since the fold may give away the rest.
func (a *allowance) ask(claim escrow.Claim, now time.Time) {
	a.lent = claim.Keep
	a.counted = 0
	a.asked = &claim
	a.askedAt = now
	a.sentAt = now
}

func (a *allowance) awaits(answer escrow.Allowance) bool {
	return a.asked != nil && answer.Seq == a.asked.Seq
}

// hear takes in what a balance says of this gateway. Only the answer to the open claim can raise the
// allowance. An operator's release, or a new window, lowers it at any time.
func (a *allowance) hear(answer escrow.Allowance) {
	a.held = answer.Held()
	a.requests = answer.Holdings("").Requests
	a.mustAnswer = a.held > 0 && (answer.AnswerBy != 0 || answer.Silent)
	usable := answer.Lent
	if answer.Released {
		usable = 0
	}
	if !a.awaits(answer) {
		a.lent = min(a.lent, usable)
		return
	}
	a.lent = usable
	a.until = a.askedAt.Add(answer.Life())
	a.answered = answer.Seq
	a.denied = answer.Lent < a.asked.Want
	a.queued = a.asked.First > 0 && answer.Lent < a.asked.InUse+a.asked.First
	a.asked = nil
}

// void stops the use of the allowance until a claim that is made from now on has been answered.
func (a *allowance) void() {
	a.until = time.Time{}
	a.askedAt = time.Time{}
}

// demandSpan is half of how long demand is remembered. So a spare outlasts the failover of a processor.
const demandSpan = 15 * time.Second

// demand is what a key's requests have lately needed, in the present span and the one before.
type demand struct {
	since         time.Time
	present, last use
}

type use struct{ peak, spent events.Money }

func (d *demand) at(now time.Time) *demand {
	age := now.Sub(d.since)
	if age < demandSpan {
		return d
	}
	d.last = d.present
	if age >= 2*demandSpan {
		d.last = use{}
	}
	d.present = use{}
	d.since = now
	return d
}

// reach notes how much requests need at one moment.
func (d *demand) reach(level events.Money) { d.present.peak = max(d.present.peak, level) }

// spare is enough for twice as many requests at once, and for spending on as before.
func (d *demand) spare() events.Money {
	return 2*max(d.present.peak, d.last.peak) + d.present.spent + d.last.spent
}
