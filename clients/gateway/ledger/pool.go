package ledger

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// A pool is this gateway's share of one key's credit. Its allowance counts against the tenant too.
type pool struct {
	id      events.Account
	tenant  *tenant
	loan    loan
	demand  demand
	waiting []*Ticket // in order of arrival
	// refused is set if a request was refused on the word of a balance since the last claim. The next
	// claim brings a fresh one.
	refused  bool
	deferred bool // it is in its tenant's list

	reserved events.Money // for requests in flight
	unseen   events.Money // spent, and not in the key's balance
	doubt    events.Money // perhaps billed beyond what was charged, and in no claim yet
	flying   int          // the requests behind reserved
	flexible int          // the requests, in flight or waiting, that take what credit they can get
	charges  int          // behind reserved and unseen
	landed   []*Charge    // the part of unseen that Kafka has, in order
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

func (p *pool) inUse() events.Money { return p.reserved + p.unseen + p.doubt }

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
func (p *pool) available(now time.Time) events.Money { return p.loan.usable(now) - p.inUse() }

func (p *pool) idle() bool {
	return p.charges == 0 && len(p.waiting) == 0 && p.loan.held == 0 && p.loan.asked == nil && p.doubt == 0 && !p.refused && !p.deferred
}

// A loan is the gateway's side of an allowance. One claim is open at a time.
type loan struct {
	// lent is the allowance or, while a claim is open, the part of it that the claim keeps.
	lent events.Money
	// counted is what the balance has come to hold since the latest claim, which lent had to cover.
	counted events.Money
	until   time.Time
	// held is what the fold keeps from others for this gateway.
	held events.Money
	// requests is how many the fold counts, and called whether it doubts that the gateway is running.
	requests int
	called   bool
	// fresh is set while the requests are served that an answer has just come for.
	fresh bool

	asked           *escrow.Claim // nil once it is answered
	askedAt, sentAt time.Time     // when the latest claim was first and last sent
	answered        int64         // the Seq of the latest claim that was
	denied          bool          // its answer was less than it wanted
	queued          bool          // and too little for the first request, whose place the fold may keep
}

func (n *loan) usable(now time.Time) events.Money {
	if !now.Before(n.until) {
		return 0
	}
	return max(0, n.lent-n.counted)
}

// ask opens a claim. From here on only what it keeps may be used, since the fold may give away the rest.
func (n *loan) ask(claim escrow.Claim, now time.Time) {
	n.lent = claim.Keep
	n.counted = 0
	n.asked = &claim
	n.askedAt = now
	n.sentAt = now
}

func (n *loan) awaits(a escrow.Allowance) bool { return n.asked != nil && a.Seq == n.asked.Seq }

// hear takes in what a balance says of this gateway. Only the answer to the open claim can raise the
// allowance. An operator's release, or a new window, lowers it at any time.
func (n *loan) hear(a escrow.Allowance) {
	n.held = a.Held()
	n.requests = a.Holdings("").Requests
	n.called = n.held > 0 && (a.AnswerBy != 0 || a.Silent)
	usable := a.Lent
	if a.Released {
		usable = 0
	}
	if !n.awaits(a) {
		n.lent = min(n.lent, usable)
		return
	}
	n.lent = usable
	n.until = n.askedAt.Add(a.Life())
	n.answered = a.Seq
	n.denied = a.Lent < n.asked.Want
	n.queued = n.asked.First > 0 && a.Lent < n.asked.InUse+n.asked.First
	n.asked = nil
}

// void stops the use of the allowance until a claim that is made from now on has been answered.
func (n *loan) void() {
	n.until = time.Time{}
	n.askedAt = time.Time{}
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
