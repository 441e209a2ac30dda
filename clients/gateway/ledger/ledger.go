// Package ledger owns the gateway's answer to "does this request fit?", and sees to it that what a
// request cost reaches Kafka.
//
// Credit is held in escrow. The gateway claims an allowance of each key's credit from the fleet fold,
// and spends only from that. A journal carries what it owes over a crash. The ledger does no network
// I/O: its owner gives it the policy and the balances, and publishes its claims.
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
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/state/timers"
)

// MaxBuffer is the greatest Config.Buffer.
const MaxBuffer = 50_000

// Why a budgeted request cannot be judged now. Each passes by itself.
var (
	ErrUnknown = errors.New("the credit is not known yet; check that Kafka and a processor of this release are running")
	ErrBusy    = errors.New("requests in flight hold the credit that this one needs, and return what they do not use")
	ErrJournal = errors.New("the gateway cannot write its journal")
)

// Config is what a Ledger needs.
type Config struct {
	Dir string
	// Buffer is how many usage events may be on their way to Kafka. Past it they are merged.
	Buffer int
	// Emit is emitter.Emitter's.
	Emit func(*events.Event, func(emitter.Position, error)) error
	Log  hclog.Logger
	// Now is the clock. Nil is the machine's.
	Now func() time.Time
}

// A Ledger is safe for concurrent use.
type Ledger struct {
	config Config
	known  chan struct{} // closed once there is a policy
	due    chan struct{} // Claims has something to say

	mu         sync.Mutex
	journal    *journal
	balances   map[events.Account]heardBalance
	pools      map[events.Account]*pool
	poolsOfKey map[events.Account][]*pool
	tenants    map[string]*tenant
	crowded    map[*tenant]bool // those with deferred pools
	// checks has the time, since opened, at which each pool may next need a claim.
	checks timers.Set[*pool]
	opened time.Time
	// uncounted holds the pools with a charge that Kafka has, and no balance yet.
	uncounted map[*pool]bool
	claims    int64     // made so far
	awake     time.Time // the last call of Claims
	leaving   bool

	// policies runs from the one in force at the last Confirm to the one in force now.
	policies     []*policy.Policy
	confirmed    bool
	installation int // grows with each StartOver
	landings     int64

	outbox
	inheritance
}

// Open takes over the journals in the folder that no running gateway holds.
func Open(config Config) (*Ledger, error) {
	j, err := openJournal(config.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the journal (--data-dir names its folder): %w", err)
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	l := &Ledger{
		config:     config,
		known:      make(chan struct{}),
		due:        make(chan struct{}, 1),
		journal:    j,
		balances:   map[events.Account]heardBalance{},
		pools:      map[events.Account]*pool{},
		poolsOfKey: map[events.Account][]*pool{},
		tenants:    map[string]*tenant{},
		crowded:    map[*tenant]bool{},
		opened:     config.Now(),
		uncounted:  map[*pool]bool{},
		awake:      config.Now(),
	}
	l.merging = map[mergeKey]*Charge{}
	l.inherited = j.entries()
	l.predecessors = j.predecessors
	l.unended = map[events.Account]bool{}
	return l, nil
}

// Name is what allowances know this gateway by. Each start has a new one.
func (l *Ledger) Name() string { return l.journal.gateway }

// Close keeps the journal for the next start, if Kafka has not acknowledged some usage or an
// allowance is still held. Close the emitter first.
func (l *Ledger) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.journal.close(l.holding())
}

// SetPolicy puts a policy in force. Keys that it newly covers are unknown until Confirm.
func (l *Ledger) SetPolicy(p *policy.Policy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.policies) == 0 {
		close(l.known)
	}
	l.policies = append(l.policies, p)
	l.serveAll()
}

// Settings waits until ctx ends for a policy, and returns a tenant's part of it.
func (l *Ledger) Settings(ctx context.Context, tenant string) (*policy.Settings, error) {
	select {
	case <-l.known:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.policies) == 0 {
		return nil, ErrUnknown
	}
	return l.settings(tenant), nil
}

func (l *Ledger) policy() *policy.Policy { return l.policies[len(l.policies)-1] }

func (l *Ledger) settings(tenant string) *policy.Settings { return l.policy().For(tenant) }

// Apply takes in a balance, which may answer a claim and may hold charges that have landed. Balances
// may repeat and come in any order.
func (l *Ledger) Apply(balance *escrow.Balance) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := balance.Account
	answers := slices.ContainsFunc(l.poolsOfKey[id], func(p *pool) bool { return p.allowance.awaits(balance.Allowances[l.holder(p)]) })
	known, found := l.balances[id]
	if found && balance.Before(known.Balance) && !answers {
		return
	}
	for holder, allowance := range balance.Allowances {
		if allowance.Held() > 0 && allowance.Gateway(holder) == l.Name() {
			// A late copy of a claim can revive an allowance, which must be given back again.
			l.pool(events.Account{Tenant: id.Tenant, KeyID: id.KeyID, Model: allowance.Models})
		}
	}
	l.balances[id] = heardBalance{Balance: balance, at: l.config.Now()}
	ofOneKey := id.KeyID != "" && !id.Shared
	switch {
	case id.IsKey():
		l.watchPredecessors(id, balance)
		for _, p := range l.poolsOfKey[id] {
			l.hear(p, balance)
		}
	case ofOneKey:
		for _, p := range l.poolsOfKey[id.Key()] {
			l.serve(p)
		}
	case balance.Short() && l.tenants[id.Tenant] != nil:
		t := l.tenants[id.Tenant]
		for p := range t.sparing {
			l.checkSoon(p, true)
		}
		t.sparing = map[*pool]bool{}
	}
	if ofOneKey {
		l.forgetIfUnused(id)
	}
}

// forgetIfUnused drops the balances of one key, given one of its accounts. Most keys may pass no
// gateway, and a claim brings the balances of one that does.
func (l *Ledger) forgetIfUnused(id events.Account) {
	key := id.Key()
	if len(l.poolsOfKey[key]) > 0 || len(l.balance(key).Allowances) > 0 {
		return
	}
	accounts := []events.Account{id, key}
	if len(l.policies) > 0 {
		accounts = append(accounts, l.policy().Selecting(key)...)
	}
	for _, account := range accounts {
		b, found := l.balances[account]
		if found && account.KeyID != "" && !account.Shared && !l.limitsOverdraft(b.Balance) {
			delete(l.balances, account)
		}
	}
}

// hear gives a pool its key's balance.
func (l *Ledger) hear(p *pool, balance *escrow.Balance) {
	asked := p.allowance.asked
	p.tenant.reported -= p.allowance.requests
	p.allowance.hear(balance.Allowances[l.holder(p)])
	p.tenant.reported += p.allowance.requests
	answered := asked != nil && p.allowance.asked == nil
	if answered {
		p.tenant.open--
		p.tenant.answeredAt = l.config.Now()
		l.endOverdraft(p)
		if asked.Unaccounted > 0 {
			l.notePool(p)
		}
	}
	l.dropCounted(p, func(c *Charge) bool { return c.countedIn(balance) })
	p.allowance.justAnswered = answered
	l.serve(p)
	p.allowance.justAnswered = false
}

// Forget drops the balance of an account whose record has been deleted. The limit holds all the
// same: the fold decides on each allowance, and its next answer brings the balance back.
func (l *Ledger) Forget(account events.Account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.balances, account)
}

// Tick offers held-back usage to the emitter. Call it about once a second.
func (l *Ledger) Tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sendBacklog()
}

// Sync puts the journal on disk, where it also outlives a power cut. Call it about once a second.
func (l *Ledger) Sync() error {
	l.mu.Lock()
	err := l.journal.compact()
	file := l.journal.takeUnsynced()
	l.mu.Unlock()
	if file == nil {
		return err
	}
	if synced := file.Sync(); !errors.Is(synced, os.ErrClosed) { // a rewrite has synced its successor
		err = errors.Join(err, synced)
	}
	return err
}

// note writes an entry whose loss can only make a restart charge too much.
func (l *Ledger) note(e entry) {
	_ = l.journal.write(e) // Sync tries again and reports the error
}

// Status describes a ledger at one moment.
type Status struct {
	// Err is why budgeted requests cannot be judged, or nil.
	Err error
	// Reserved is held for requests in flight. Unconfirmed is spent, and in no balance yet.
	Reserved, Unconfirmed events.Money
	// Buffered counts the charges behind both.
	Buffered int
	// Allowance is what the fleet fold holds for this gateway.
	Allowance events.Money
	// Overdrawn is reserved or spent without an allowance, and not yet known to the fold.
	Overdrawn events.Money
}

// Status returns the totals over all keys.
func (l *Ledger) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	var s Status
	for _, p := range l.pools {
		s.Reserved += p.reserved
		s.Unconfirmed += p.unconfirmed
		s.Buffered += p.charges
		s.Allowance += p.allowance.held
	}
	for _, t := range l.tenants {
		s.Overdrawn += t.overdrawn
	}
	switch {
	case !l.confirmed:
		s.Err = ErrUnknown
	case l.journal.torn:
		s.Err = ErrJournal
	}
	return s
}
