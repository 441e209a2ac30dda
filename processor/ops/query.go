package ops

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
)

// A query asks the owner of each partition for its first few sessions in an order. The first few of
// the whole fleet are among those.
type query struct {
	Filter SessionFilter `json:"filter"`
	Order  Order         `json:"order"`
	After  *rank         `json:"after,omitzero"`
	Limit  int           `json:"limit"`
	// Overview asks for the sums of one, and lists only the sessions that are stuck.
	Overview bool `json:"overview,omitzero"`
	// Spent asks for the sessions that spent most within it, in place of Order and all of Filter but its tenant.
	Spent *spendFilter `json:"spent,omitzero"`

	// The owner knows only its sessions. What they come to depends on these too.
	Now  time.Time        `json:"now"`
	Held []events.Account `json:"held,omitempty"`
}

// A reply is one partition's answer to a query.
type reply struct {
	Rows []listed `json:"rows,omitempty"`
	// More means that the limit left some out.
	More bool `json:"more,omitzero"`
	// Tally is of the whole list, unless that is in the order byName.
	Tally Tally `json:"tally"`
	Sums  Sums  `json:"sums"`
}

// listed is a session's stored row, and its place in a list.
type listed struct {
	Rank rank   `json:"rank"`
	Row  []byte `json:"row"`
}

// Answer is the owner's side of every question about sessions. It is for runtime.Config.
func Answer(question []byte, rows func(prefix, from []byte, visit func(key, row []byte) bool) error) ([]byte, error) {
	var c collector
	if err := json.Unmarshal(question, &c.query); err != nil {
		return nil, err
	}
	if c.Limit < 1 || c.Limit > wholeListRows {
		return nil, fmt.Errorf("the limit must be from 1 to %d", wholeListRows)
	}
	someBudget := new(Budget) // the asker knows which
	for _, account := range c.Held {
		c.holds.add(account, someBudget)
	}
	from := c.Filter.keyPrefix()
	if c.Order == byName && c.After != nil {
		from = session.Key(nil, c.After.Tenant, c.After.ID)
	}
	if err := cmp.Or(rows(c.Filter.keyPrefix(), from, c.visit), c.err); err != nil {
		return nil, err
	}
	c.cut()
	return json.Marshal(c.reply)
}

// A collector makes a reply, and holds little more than that.
type collector struct {
	query
	holds Holds
	reply reply
	row   session.Row
	err   error
}

func (c *collector) visit(key, row []byte) (more bool) {
	if c.Filter.ID != "" && !session.KeyHasID(key, c.Filter.ID) {
		return true
	}
	if c.err = c.row.Decode(row); c.err != nil {
		return false
	}
	tenant, id := session.SplitKey(string(key))
	if c.Spent != nil {
		c.offerSpender(tenant, id, row)
		return true
	}
	if c.row.Expired(c.Now.UnixMilli()) || !c.Filter.picksRow(tenant, id, &c.row, c.holds) {
		return true
	}
	s := present(tenant, id, &c.row, c.holds, c.Now)
	if !c.Filter.picks(&s) {
		return true
	}
	if c.Overview {
		c.reply.Sums.add(&s)
	}
	if !c.Overview || s.stuck() {
		c.reply.Tally.add(&s)
		c.offer(c.Order.rank(&s), row)
	}
	inOrder := c.Order == byName // as the rows come
	return !inOrder || len(c.reply.Rows) <= c.Limit
}

func (c *collector) offer(place rank, row []byte) {
	if c.After != nil && place.compare(*c.After) <= 0 {
		return
	}
	if c.reply.More && place.compare(c.reply.Rows[c.Limit-1].Rank) > 0 {
		return
	}
	c.reply.Rows = append(c.reply.Rows, listed{Rank: place, Row: bytes.Clone(row)})
	if len(c.reply.Rows) > 2*c.Limit {
		c.cut()
	}
}

// cut sorts the rows, and drops those beyond the limit.
func (c *collector) cut() {
	sortListed(c.reply.Rows)
	if len(c.reply.Rows) > c.Limit {
		c.reply.Rows = c.reply.Rows[:c.Limit]
		c.reply.More = true
	}
}

func sortListed(rows []listed) {
	slices.SortFunc(rows, func(a, b listed) int { return a.Rank.compare(b.Rank) })
}

// merge makes one reply of every partition's. Its rows are the start of the whole list, with none missing.
func merge(replies []reply) (merged reply) {
	var wholeUpTo *rank
	for _, r := range replies {
		merged.Rows = append(merged.Rows, r.Rows...)
		merged.Tally.merge(r.Tally)
		merged.Sums.merge(r.Sums)
		if !r.More {
			continue
		}
		if last := &r.Rows[len(r.Rows)-1].Rank; wholeUpTo == nil || last.compare(*wholeUpTo) < 0 {
			wholeUpTo = last
		}
	}
	if wholeUpTo != nil {
		merged.More = true
		merged.Rows = slices.DeleteFunc(merged.Rows, func(row listed) bool { return row.Rank.compare(*wholeUpTo) > 0 })
	}
	sortListed(merged.Rows)
	return merged
}
