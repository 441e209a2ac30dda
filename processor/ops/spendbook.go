package ops

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/state/codec"
)

// A spendBook holds the spend topic's records by the Unix time of their day, and then by account.
// They are packed, since there may be a million accounts.
type spendBook struct {
	days    map[int64]map[events.Account][]byte
	tenants map[string]string // each name once
	// lost has, by tenant, the record of what went with an earlier topic.
	lost map[string]*fleet.DaySpend
	// Scratch space.
	records []fleet.DaySpend
	packed  []byte
}

func (b *spendBook) Add(record *stream.Record) error {
	if len(record.Value) == 0 {
		return nil
	}
	spend, err := fleet.DecodeDaySpend(record.Value)
	if err != nil {
		return err
	}
	if b.days == nil {
		b.days = map[int64]map[events.Account][]byte{}
		b.tenants = map[string]string{}
		b.lost = map[string]*fleet.DaySpend{}
	}
	if spend.Lost != 0 {
		b.lost[spend.Tenant] = spend
		return nil
	}
	day := b.days[spend.Day.Unix()]
	if day == nil {
		day = map[events.Account][]byte{}
		b.days[spend.Day.Unix()] = day
	}
	b.tenants[spend.Tenant] = cmp.Or(b.tenants[spend.Tenant], spend.Tenant)
	account := events.Account{Tenant: b.tenants[spend.Tenant], KeyID: spend.KeyID}

	records := b.unpack(day[account])
	i := slices.IndexFunc(records, func(known fleet.DaySpend) bool { return known.Model == spend.Model && known.Part == spend.Part })
	switch {
	case i < 0:
		records = append(records, *spend)
	case spend.Before(&records[i]):
		return nil
	default:
		records[i] = *spend
	}
	c := codec.Writer(b.packed[:0])
	walkSpend(c, &records)
	b.packed = c.Written()
	day[account] = bytes.Clone(b.packed)
	return nil
}

// unpack returns the records of one account and day, without those names. They last until the next call.
func (b *spendBook) unpack(data []byte) []fleet.DaySpend {
	b.records = b.records[:0]
	if len(data) > 0 {
		walkSpend(codec.Reader(data), &b.records)
	}
	return b.records
}

func walkSpend(c *codec.Codec, records *[]fleet.DaySpend) {
	for i := range codec.List(c, records) {
		r := &(*records)[i]
		codec.String(c, &r.Model)
		c.Ints(&r.Part, &r.Clock, &r.Seq)
		for j := range codec.List(c, &r.Hours) {
			h := &r.Hours[j]
			codec.Int(c, &h.Hour)
			c.Ints(&h.Spent, &h.Estimated, &h.Adjusted, &h.Observes, &h.Blocks, &h.Stops)
			h.Coverage.Walk(c)
			h.Tokens.Walk(c)
		}
	}
}

// picked yields the records that a query may count. Each is valid until the next.
func (b *spendBook) picked(q SpendQuery) iter.Seq[*fleet.DaySpend] {
	picksKey := q.keyTest()
	return func(yield func(*fleet.DaySpend) bool) {
		for start, day := range b.days {
			if !q.overlaps(start, 24*3600) {
				continue
			}
			for account, data := range day {
				if q.Tenant != "" && q.Tenant != account.Tenant || !picksKey(account.KeyID) {
					continue
				}
				for i := range b.unpack(data) {
					spend := &b.records[i]
					spend.Tenant = account.Tenant
					spend.KeyID = account.KeyID
					spend.Day = time.Unix(start, 0)
					if picksName(q.Model, spend.Model) && !yield(spend) {
						return
					}
				}
			}
		}
	}
}

// dearestKeys returns the query's MostKeys accounts that spent or got back most, or nil if there are no more than that.
func (b *spendBook) dearestKeys(q SpendQuery) map[events.Account]bool {
	spent := map[events.Account]float64{}
	for spend := range b.picked(q) {
		for _, hour := range spend.Hours {
			if q.overlaps(spend.Day.Unix()+int64(hour.Hour)*3600, 3600) {
				spent[spend.Account] += float64(hour.Spent)
			}
		}
	}
	if len(spent) <= q.MostKeys {
		return nil
	}
	type spender struct {
		events.Account
		spent float64
	}
	dearest := shortlist[spender]{limit: q.MostKeys, compare: func(x, y spender) int {
		return cmp.Or(cmp.Compare(y.spent, x.spent), x.Compare(y.Account))
	}}
	for account, amount := range spent {
		dearest.offer(spender{Account: account, spent: math.Abs(amount)})
	}
	keys := map[events.Account]bool{}
	for _, one := range dearest.values {
		keys[one.Account] = true
	}
	return keys
}
