package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
)

// Tally keeps the running totals of one partition of the events topic.
type Tally struct {
	Source int
	// Store holds the totals, under keys that begin with Tag. Without one, all stay in memory.
	Store Store
	Tag   byte
	err   error

	totals  map[Subject]*tallied
	unsent  []*tallied
	unsaved []*tallied
	ready   []Total // cut off by a new minute or round
	minute  int64

	// The place of the event at hand.
	clock, next int64
}

type tallied struct {
	Total
	unsent, unsaved bool
}

func (t *Tally) find(s Subject) *tallied {
	if total := t.totals[s]; total != nil {
		return total
	}
	if t.totals == nil {
		t.totals = map[Subject]*tallied{}
	}
	total := &tallied{Total: Total{Version: formatVersion, Subject: s, Source: t.Source}}
	t.totals[s] = total
	if t.Store == nil {
		return total
	}
	data, err := t.Store.Get(t.key(s))
	if len(data) > 0 {
		var stored *Total
		if stored, err = DecodeTotal(data); err == nil {
			total.Total = *stored
			total.Version = formatVersion
			total.Sessions = nil
		}
	}
	t.err = cmp.Or(t.err, err)
	return total
}

func (t *Tally) key(s Subject) []byte { return append([]byte{t.Tag}, s.Key()...) }

// Err is the first failure of the store. After one, nothing that the tally gives may be used.
func (t *Tally) Err() error { return t.err }

// Crowded reports whether it is time to publish what is Unsent, and then to Save.
func (t *Tally) Crowded() bool { return len(t.totals) >= decodedRoom }

// Save puts the totals that have grown in the store. Take what is Unsent first.
func (t *Tally) Save() {
	for _, total := range t.unsaved {
		total.unsaved = false
		t.Store.Put(t.key(total.Subject), total.Encode())
	}
	t.unsaved = nil
	if t.Crowded() && len(t.unsent) == 0 {
		t.totals = nil
	}
}

// Count adds what the session fold made of an event, which lies just below the offset next.
func (t *Tally) Count(e *events.Event, out *session.Output, clock, next int64) {
	if out.Repeat {
		return
	}
	t.clock = clock
	t.next = next
	who := events.AlertSession{Tenant: e.Tenant, ID: e.SessionID, Tool: cmp.Or(out.Tool, out.SessionTool), Cost: out.Cost}
	if out.Stopped {
		who.Tool = cmp.Or(out.Stop.Tool, who.Tool)
		t.add(Subject{Kind: Stops, Account: events.Account{Tenant: e.Tenant}}, Counts{Count: 1}).name(who)
	}
	// Often only usage names the key, so all else goes to the one that the session last named.
	key := events.Account{Tenant: e.Tenant, KeyID: cmp.Or(out.KeyID, e.KeyID)}
	t.countUsage(e, out, who)
	t.countCoverage(e, out, who)
	if out.Caught != "" {
		catches := Catches{Observes: oneIf(out.Caught == events.Observe), Blocks: oneIf(out.Caught == events.Block), Stops: oneIf(out.Caught == events.Stop)}
		t.add(Subject{Kind: Model, Account: key, Name: out.Model}, Counts{Catches: catches})
	}
	calls := Counts{Count: oneIf(out.Failed), OK: oneIf(out.Succeeded), Failing: oneIf(out.NewlyFailing), Looping: oneIf(out.NewlyLooping)}
	if !calls.isZero() {
		total := t.add(Subject{Kind: Tool, Name: out.Tool}, calls)
		if out.Failed || out.NewlyLooping {
			total.name(who)
		}
	}
	t.countCircuit(e, out)
	if e.Type == events.ProviderError && (e.Status == "402" || e.LimitSource != "") {
		t.add(Subject{Kind: Provider, Account: key, Name: e.LimitSource}, Counts{Count: 1}).name(who)
	}
}

func (t *Tally) countUsage(e *events.Event, out *session.Output, who events.AlertSession) {
	spend := int64(out.Spend)
	if spend > 0 {
		// A key's spend goes by this total alone, which is the same whichever release folded the events.
		// The model's total only says where a part of it went.
		t.add(Subject{Kind: Spend, Account: e.Account()}, Counts{Nano: spend, BYOK: int64(out.BYOKSpend)}).name(who)
	}
	t.countModels(e, out)
	if out.Unpriced {
		t.add(Subject{Kind: Unpriced, Account: events.Account{Tenant: e.Tenant}, Name: out.UnpricedModel}, Counts{Count: 1, Nano: spend}).name(who)
	}
	if out.Unreported {
		t.add(Subject{Kind: Unreported, Account: events.Account{Tenant: e.Tenant}, Name: e.Model}, Counts{Count: 1, Nano: spend}).name(who)
	}
}

// countCoverage adds to the model's total, which most steps touch anyway, so a key needs no more totals.
func (t *Tally) countCoverage(e *events.Event, out *session.Output, who events.AlertSession) {
	if out.Coverage.IsZero() {
		return
	}
	total := t.add(Subject{Kind: Model, Account: events.Account{Tenant: e.Tenant, KeyID: out.KeyID}, Name: out.Model}, Counts{Coverage: out.Coverage})
	if out.Coverage.Unguarded > 0 {
		total.name(who)
	}
	if out.Coverage.Unread > 0 {
		t.add(Subject{Kind: Unread, Account: events.Account{Tenant: e.Tenant, KeyID: out.KeyID}, Name: e.Span.Unread}, Counts{Count: 1}).name(who)
	}
}

func (t *Tally) countModels(e *events.Event, out *session.Output) {
	byok := int64(out.BYOKSpend)
	for share := range out.Shares(e.Model) {
		cost := int64(share.Cost)
		counts := Counts{Nano: cost, BYOK: min(cost, byok), Estimated: cost * oneIf(share.Estimated), Tokens: share.Tokens}
		byok -= counts.BYOK
		t.add(Subject{Kind: Model, Account: e.Account(), Name: share.Model}, counts)
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func (t *Tally) add(s Subject, counts Counts) *tallied {
	t.beginMinute()
	total := t.find(s)
	if total.day() < t.clock/dayMillis {
		total.Counts = Counts{}
		total.Round = 0
	}
	sum := total.Counts.plus(counts)
	if sum.full() {
		t.ready = t.Unsent()
		sum = Counts{}.plus(counts)
		total.Round++
	}
	total.Counts = sum
	if cmp.Or(cmp.Compare(t.clock, total.Clock), cmp.Compare(t.next, total.Next)) > 0 { // see SameMinute
		total.Clock = t.clock
		total.Next = t.next
	}
	if !total.unsent {
		total.unsent = true
		t.unsent = append(t.unsent, total)
	}
	if !total.unsaved {
		total.unsaved = true
		t.unsaved = append(t.unsaved, total)
	}
	return total
}

// beginMinute cuts the totals off at a new minute. What a total adds is dated by its clock, so one
// never spans two minutes, let alone two days, however much of a backlog is folded at once.
func (t *Tally) beginMinute() {
	minute := t.clock / minuteMillis
	if minute <= t.minute {
		return
	}
	t.ready = t.Unsent()
	t.minute = minute
}

// SameMinute reports whether events at two clocks may be counted in any order.
func SameMinute(a, b int64) bool { return a/minuteMillis == b/minuteMillis }

// name offers a session as an example of what the total counts.
func (t *tallied) name(who events.AlertSession) {
	if !strings.HasPrefix(who.ID, events.Unattached) {
		t.Sessions = keepDearest(t.Sessions, who)
	}
}

// Unsent returns the totals that have grown since the last call. They must be published in order.
func (t *Tally) Unsent() []Total {
	totals := t.ready
	// A key's total tells gateways that its spend is counted, so it comes after those of its models.
	slices.SortStableFunc(t.unsent, func(a, b *tallied) int { return cmp.Compare(oneIf(a.Kind == Spend), oneIf(b.Kind == Spend)) })
	for _, total := range t.unsent {
		totals = append(totals, total.Total)
		total.unsent = false
		total.Sessions = nil
	}
	t.ready = nil
	t.unsent = t.unsent[:0]
	return totals
}

// TotalExpired reports whether a stored total is of an earlier day.
func TotalExpired(stored []byte, clock int64) bool {
	total, err := DecodeTotal(stored)
	return err == nil && total.day() < clock/dayMillis
}
