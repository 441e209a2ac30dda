package ledger

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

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
	openSince       time.Time     // when it was made, or the process last woke from a pause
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
	a.openSince = now
	a.sentAt = now
}

// unansweredFor is how long the fold has had to answer the open claim, or 0 if there is none.
func (a *allowance) unansweredFor(now time.Time) time.Duration {
	if a.asked == nil {
		return 0
	}
	return now.Sub(a.openSince)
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
func (a *allowance) void(now time.Time) {
	a.openSince = now
	a.until = time.Time{}
	a.askedAt = time.Time{}
}
