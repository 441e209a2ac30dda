// Package ledger owns the gateway's answer to "does this request fit?". An account's
// credit is its limit, less the fleet fold's balance, less what this gateway has reserved
// or spent that the balance does not yet hold. A journal carries the last part over a crash.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/emitter"
	"github.com/doomstop/doomstop/processor/fleet"
	"github.com/doomstop/doomstop/processor/policy"
)

// MaxBuffer charges of maxCharge each cannot overflow a sum.
const (
	MaxBuffer = 50_000
	maxCharge = 100_000 * events.Dollar
)

// Why a budgeted request cannot be judged now. Each passes by itself.
var (
	ErrUnknown     = errors.New("the balance is not known yet; check that Kafka and a processor are running")
	ErrBacklog     = errors.New("too much usage is waiting to be counted; check that Kafka and a processor are running")
	ErrUnconfirmed = errors.New("this gateway holds max_unconfirmed_usd of spend that other gateways cannot see yet")
	ErrJournal     = errors.New("the gateway cannot write its journal")
)

// Config is what a Ledger needs.
type Config struct {
	Dir string
	// Buffer is how many charges may be unconfirmed, at most MaxBuffer.
	Buffer int
	// MaxUnconfirmed, unless 0, caps what one account may have reserved or unconfirmed.
	MaxUnconfirmed events.Money
	// Emit is emitter.Emitter's.
	Emit func(*events.Event, func(emitter.Position, error)) error
	// Dropped is called for each unbudgeted usage that is lost to a full buffer.
	Dropped func()
	Log     hclog.Logger
}

// A Ledger is safe for concurrent use.
type Ledger struct {
	config Config

	mu       sync.Mutex
	journal  *journal
	accounts map[accountID]*account
	// policies runs from the one in force at the last Confirm to the one in force now.
	policies  []*policy.Policy
	confirmed bool
	inherited []entry   // from dead gateways, until Recover
	unsent    []*Charge // settled, and refused by the emitter
	open      int       // charges that some account still holds
	landings  int64
	changed   chan struct{} // closed and replaced when a waiting request might now pass
}

// Open takes over the journals in the folder that no running gateway holds.
func Open(config Config) (*Ledger, error) {
	j, err := openJournal(config.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the journal (--data-dir names its folder): %w", err)
	}
	l := &Ledger{config: config, journal: j, accounts: map[accountID]*account{}, changed: make(chan struct{})}
	for _, e := range j.owed {
		l.inherited = append(l.inherited, e)
	}
	return l, nil
}

// Close keeps what Kafka has not acknowledged for the next start. Close the emitter first.
func (l *Ledger) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.journal.close()
}

// SetPolicy puts a policy in force. Accounts that it newly covers are unknown until Confirm.
func (l *Ledger) SetPolicy(p *policy.Policy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.policies = append(l.policies, p)
	l.announce()
}

// Settings waits until ctx ends for a policy, and returns a tenant's part of it.
func (l *Ledger) Settings(ctx context.Context, tenant string) (settings *policy.Settings, err error) {
	err = l.patiently(ctx, func() error {
		if len(l.policies) == 0 {
			return ErrUnknown
		}
		settings = l.settings(tenant)
		return nil
	})
	return settings, err
}

func (l *Ledger) settings(tenant string) *policy.Settings {
	return l.policies[len(l.policies)-1].For(tenant)
}

// patiently calls try under the lock, again at each change while its error may soon pass.
func (l *Ledger) patiently(ctx context.Context, try func() error) error {
	for {
		l.mu.Lock()
		err, changed := try(), l.changed
		l.mu.Unlock()
		if !errors.Is(err, ErrUnknown) && !errors.Is(err, ErrUnconfirmed) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return err
		}
	}
}

func (l *Ledger) announce() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// Apply takes in a balance, and lets go of the charges that it holds. Balances may
// repeat and come in any order.
func (l *Ledger) Apply(balance *fleet.Balance) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(accountID{balance.Tenant, balance.KeyID})
	if balance.Seq < a.balance.Seq {
		return
	}
	a.balance = balance
	l.forget(a, a.sees)
}

// A Mark is a moment in a ledger's life.
type Mark struct {
	landings int64
	policies int
}

// Mark begins a confirmation. It reports whether one is due: at the start, after a change
// of policy, or because no balance has shown a charge that landed before the given time.
func (l *Ledger) Mark(overdue time.Time) (m Mark, due bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	due = !l.confirmed || len(l.policies) > 1
	for _, a := range l.accounts {
		due = due || len(a.landed) > 0 && a.landed[0].landedAt.Before(overdue)
	}
	return Mark{l.landings, len(l.policies)}, due && len(l.policies) > 0
}

// Confirm says that the folds have counted all that Kafka held at the mark, and that every
// balance they then published has been applied. So an account with none has spent nothing.
// Confirm each mark before taking the next.
func (l *Ledger) Confirm(m Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.confirmed, l.policies = true, slices.Clone(l.policies[m.policies-1:])
	for _, a := range l.accounts {
		l.forget(a, func(c *Charge) bool { return c.landing <= m.landings })
	}
	l.announce()
}

// Doubt is a usage event that a dead gateway offered to Kafka, which may or may not hold it.
type Doubt struct {
	SessionID, EventID string
	Sent               time.Time
}

// Doubts lists what Recover needs to be told about.
func (l *Ledger) Doubts() (doubts []Doubt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.inherited {
		if !e.Sent.IsZero() {
			doubts = append(doubts, Doubt{e.Usage.SessionID, e.ID, e.Sent})
		}
	}
	return doubts
}

// Recover sends what dead gateways owed, but for the event ids that are known to have
// landed. Call it after the first SetPolicy and before the first Mark.
func (l *Ledger) Recover(landed map[string]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.inherited {
		if landed[e.ID] {
			l.note(entry{ID: e.ID})
			continue
		}
		l.config.Log.Info("charging a request of a gateway that stopped", "tenant", e.Usage.Tenant, "key_id", e.Usage.KeyID, "was_in_flight", e.Sent.IsZero())
		l.settle(l.hold(e.Usage, 0), e.Usage)
	}
	l.inherited = nil
}

// Maintain offers refused usage to the emitter again and puts the journal on disk, where it
// also outlives a power cut. Call it about once a second.
func (l *Ledger) Maintain() error {
	l.mu.Lock()
	unsent := l.unsent
	l.unsent = nil
	for _, c := range unsent {
		l.send(c)
	}
	err := l.journal.compact()
	file := l.journal.file
	l.mu.Unlock()
	if synced := file.Sync(); !errors.Is(synced, os.ErrClosed) { // a rewrite has synced its successor
		err = errors.Join(err, synced)
	}
	return err
}

// note writes an entry whose loss can only make a restart charge too much.
func (l *Ledger) note(e entry) {
	_ = l.journal.write(e) // Maintain tries again and reports the error
}

// Status describes a ledger at one moment.
type Status struct {
	// Err is why budgeted requests cannot be judged, or nil.
	Err error
	// Reserved is held for requests in flight. Unconfirmed is spent, and in no balance yet.
	Reserved, Unconfirmed events.Money
	// Buffered counts the requests behind both.
	Buffered int
}

// Status returns the totals over all keys.
func (l *Ledger) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Status{Buffered: l.open}
	unconfirmed := map[string][2]events.Money{} // by tenant: in its keys' accounts, and in its own
	for id, a := range l.accounts {
		sums := unconfirmed[id.tenant]
		if id.keyID == "" {
			s.Reserved += a.reserved
			sums[1] = a.unseen.total(true)
		} else {
			sums[0] += a.unseen.total(true)
		}
		unconfirmed[id.tenant] = sums
	}
	for _, sums := range unconfirmed {
		s.Unconfirmed += max(sums[0], sums[1])
	}
	switch {
	case !l.confirmed:
		s.Err = ErrUnknown
	case l.open >= l.config.Buffer:
		s.Err = ErrBacklog
	case l.journal.torn:
		s.Err = ErrJournal
	}
	return s
}
