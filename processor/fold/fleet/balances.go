package fleet

import (
	"iter"
	"maps"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// Balances holds the latest balance of each account, from records of the balances topic, for those
// who look them up. It leaves out Seen, which only gateways need. The zero value is ready.
type Balances struct {
	// Nearly all accounts are idle, and take a tenth of the room when they are packed.
	packed  map[string][]byte
	lending map[string]*escrow.Balance // those of which gateways hold something
}

// Add takes in a record, and returns its balance. Records may repeat, and come in any order. One with
// no value removes its account, and has no balance.
func (b *Balances) Add(record *stream.Record) (*escrow.Balance, error) {
	if len(record.Value) == 0 {
		account, _ := events.ParseAccountKey(record.Key)
		b.remove(nameOf(account))
		return nil, nil
	}
	balance, err := escrow.DecodeBalance(record.Value)
	if err == nil {
		b.Put(balance)
	}
	return balance, err
}

// nameOf takes less room than an account, as the key of a map.
func nameOf(account events.Account) string { return strings.Join(account.Names(), separator) }

func accountOf(name string) events.Account {
	tenant, rest, _ := strings.Cut(name, separator)
	if !strings.Contains(rest, separator) { // nearly all are Plain
		return events.Account{Tenant: tenant, KeyID: rest}
	}
	return events.AccountNamed(strings.Split(name, separator))
}

func (b *Balances) remove(name string) {
	delete(b.packed, name)
	delete(b.lending, name)
}

// Put takes in a balance, unless a later one of its account is known.
func (b *Balances) Put(balance *escrow.Balance) {
	if known := b.Of(balance.Account); known != nil && balance.Before(known) {
		return
	}
	if b.packed == nil {
		b.packed = map[string][]byte{}
		b.lending = map[string]*escrow.Balance{}
	}
	name := nameOf(balance.Account)
	b.remove(name)
	if lends(balance) {
		b.lending[name] = balance
	} else {
		b.packed[name] = pack(balance)
	}
}

// Of returns an account's balance, or nil.
func (b *Balances) Of(account events.Account) *escrow.Balance {
	name := nameOf(account)
	data, found := b.packed[name]
	if !found {
		return b.lending[name]
	}
	balance := &escrow.Balance{Account: account}
	unpackBalance(balance, data)
	return balance
}

// All yields the balances of the accounts that are picked, in no order. Each is valid until the next.
func (b *Balances) All(picks func(events.Account) bool) iter.Seq[*escrow.Balance] {
	return func(yield func(*escrow.Balance) bool) {
		for balance := range b.Lending() {
			if picks(balance.Account) && !yield(balance) {
				return
			}
		}
		var balance escrow.Balance
		for name, data := range b.packed {
			balance.Account = accountOf(name)
			if !picks(balance.Account) {
				continue
			}
			unpackBalance(&balance, data)
			if !yield(&balance) {
				return
			}
		}
	}
}

// Lending yields the balances of which gateways hold something, in no order.
func (b *Balances) Lending() iter.Seq[*escrow.Balance] { return maps.Values(b.lending) }

func lends(b *escrow.Balance) bool {
	for _, w := range b.Windows {
		if len(w.Unaccounted) > 0 {
			return true
		}
	}
	return len(b.Allowances) > 0 || b.Escrow.Held > 0 || len(b.Overran) > 0
}

// pack leaves out the names, Seen and all that is about gateways. The result is never stored, so it has no version.
func pack(b *escrow.Balance) []byte {
	var scratch [160]byte
	c := codec.Writer(scratch[:0])
	walkBalance(b, c)
	return append([]byte(nil), c.Written()...)
}

func unpackBalance(b *escrow.Balance, data []byte) {
	b.Version = escrow.BalanceVersion
	clear(b.Windows)
	walkBalance(b, codec.Reader(data))
}

// walkBalance gives the balance a window of each reset of UTC. An absent one reads the same as an empty one.
func walkBalance(b *escrow.Balance, c *codec.Codec) {
	c.Ints(&b.Clock, &b.Seq, &b.ShortAt, (*int64)(&b.Own.Limit))
	codec.String(c, (*string)(&b.Own.Reset))
	codec.String(c, &b.Own.Timezone)
	if b.Windows == nil {
		b.Windows = map[escrow.Reset]escrow.Window{}
	}
	for i := range codec.List(c, &b.Paces) {
		p := &b.Paces[i]
		codec.String(c, &p.Budget)
		c.Bools(&p.BYOK)
		c.Ints((*int64)(&p.Seen), &p.Window, &p.Since, &p.Last, (*int64)(&p.Latest), (*int64)(&p.Earlier))
	}
	var zoned []escrow.Reset
	for reset := range b.Windows {
		if reset.Zone() != "" {
			zoned = append(zoned, reset)
		}
	}
	for i := range codec.List(c, &zoned) {
		codec.String(c, (*string)(&zoned[i]))
	}
	for _, reset := range append(escrow.Resets(), zoned...) {
		w := b.Windows[reset]
		const daySeconds = dayMillis / 1000
		origin := time.Time{}.Unix()
		day := (w.Start.Unix() - origin) / daySeconds
		second := (w.Start.Unix() - origin) % daySeconds
		c.Ints(&day, &second, (*int64)(&w.Spent), (*int64)(&w.BYOK), (*int64)(&w.Granted))
		w.Start = time.Unix(origin+day*daySeconds+second, 0).UTC()
		b.Windows[reset] = w
	}
}
