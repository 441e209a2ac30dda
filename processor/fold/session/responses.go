package session

import (
	"slices"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// amounts is what a usage record reports.
type amounts struct{ cost, byok, tokens int64 }

func (a *amounts) walk(c *codec.Codec) { c.Ints(&a.cost, &a.byok, &a.tokens) }

// raiseTo takes another report of the same response, and returns what that adds.
func (a *amounts) raiseTo(report amounts) (added amounts) {
	added.cost = max(0, report.cost-a.cost)
	added.tokens = max(0, report.tokens-a.tokens)
	added.byok = min(added.cost, max(0, report.byok-a.byok))
	a.cost += added.cost
	a.tokens += added.tokens
	a.byok += added.byok
	return added
}

// responses holds the most that has been reported for each recent response_id. A second report is
// rare, so the amounts stay as they are stored, one after another in the order of the ids.
type responses struct {
	ids     table.Hashes
	amounts []byte
}

// add takes the amounts reported for a response. It returns what that adds, and whether it is the first.
func (r *responses) add(id uint64, reported amounts, limit int) (added amounts, first bool) {
	i := r.ids.Index(id)
	if i < 0 {
		r.push(id, reported, limit)
		return reported, true
	}
	most, from, to := r.at(i)
	added = most.raiseTo(reported)
	c := codec.Writer(nil)
	most.walk(c)
	r.amounts = slices.Replace(r.amounts, from, to, c.Written()...)
	return added, false
}

func (r *responses) push(id uint64, reported amounts, limit int) {
	if excess := r.ids.Len() - limit; excess >= 0 {
		_, _, end := r.at(excess)
		r.amounts = slices.Delete(r.amounts, 0, end)
	}
	r.ids.Push(id, limit)
	c := codec.Writer(r.amounts)
	reported.walk(c)
	r.amounts = c.Written()
}

// at returns the ith oldest amounts, and where they are stored.
func (r *responses) at(i int) (found amounts, from, to int) {
	c := codec.Reader(r.amounts)
	for range i + 1 {
		found.walk(c)
		rest, _ := c.Rest()
		from, to = to, len(r.amounts)-len(rest)
	}
	return found, from, to
}

func (r *responses) walk(c *codec.Codec) {
	r.ids.Walk(c)
	codec.Copy(c, &r.amounts)
}

func (r *responses) readVersion1(c *codec.Codec) {
	var stored []amounts
	for _, a := range codec.List(c, &stored) {
		var id uint64
		c.Hashes(&id)
		a.walk(c)
		r.push(id, a, len(stored))
	}
}
