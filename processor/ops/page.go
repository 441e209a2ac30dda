package ops

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
)

// The sizes of a page.
const (
	DefaultLimit = 50
	MaxLimit     = 1000
)

// Order is what comes first in a list.
type Order string

const (
	Newest    Order = "recent" // by Session.Changed
	Costliest Order = "cost"
)

// Paging picks one page of a list. The zero value is the first page of the newest.
type Paging struct {
	Order  Order
	Limit  int
	Cursor string // the Next of the page before
}

// SessionPage is one page of a list.
type SessionPage struct {
	Sessions []Session `json:"sessions"`
	// Total and Cost are of the whole list.
	Total int64        `json:"total"`
	Cost  events.Money `json:"cost_usd"`
	Next  string       `json:"next_cursor,omitzero"`
	// Truncated means that, of the sessions that were never caught, only the latest active are listed.
	Truncated bool `json:"truncated,omitzero"`
}

// A rank is a session's place in a list. A cursor is the rank of the last one on its page, so that
// sessions which come and go meanwhile move no other to a page that has been read.
type rank struct {
	Value  int64  `json:"v"`
	Tenant string `json:"t"`
	ID     string `json:"s"`
}

func (a rank) compare(b rank) int {
	if a.Value != b.Value {
		return cmp.Compare(b.Value, a.Value)
	}
	return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.ID, b.ID))
}

// A pager collects a page from sessions in any order, holding little more than the page.
type pager struct {
	Paging
	after *rank
	page  SessionPage
}

func newPager(p Paging) (*pager, error) {
	p.Order = cmp.Or(p.Order, Newest)
	p.Limit = cmp.Or(p.Limit, DefaultLimit)
	if p.Order != Newest && p.Order != Costliest {
		return nil, refuse(ErrInvalid, "sort must be %s or %s", Newest, Costliest)
	}
	if p.Limit < 1 || p.Limit > MaxLimit {
		return nil, refuse(ErrInvalid, "limit must be from 1 to %d", MaxLimit)
	}
	collected := &pager{Paging: p}
	if p.Cursor == "" {
		return collected, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil || json.Unmarshal(text, &collected.after) != nil {
		return nil, refuse(ErrInvalid, "the cursor must be the next_cursor of an earlier page")
	}
	return collected, nil
}

func (p *pager) rank(s *Session) rank {
	if p.Order == Costliest {
		return rank{Value: int64(s.Cost), Tenant: s.Tenant, ID: s.ID}
	}
	return rank{Value: s.Changed().UnixMilli(), Tenant: s.Tenant, ID: s.ID}
}

func (p *pager) add(s *Session) {
	p.page.Total++
	p.page.Cost = events.Sum(p.page.Cost, s.Cost)
	place := p.rank(s)
	if p.after != nil && place.compare(*p.after) <= 0 {
		return
	}
	// One more than the limit is kept, to know whether there is another page.
	kept := p.page.Sessions
	if len(kept) > p.Limit {
		if place.compare(p.rank(&kept[p.Limit])) > 0 {
			return
		}
		kept = kept[:p.Limit]
	}
	i, _ := slices.BinarySearchFunc(kept, place, func(s Session, place rank) int { return p.rank(&s).compare(place) })
	p.page.Sessions = slices.Insert(kept, i, *s)
}

func (p *pager) finish() SessionPage {
	if len(p.page.Sessions) > p.Limit {
		p.page.Sessions = p.page.Sessions[:p.Limit]
		text, _ := json.Marshal(p.rank(&p.page.Sessions[p.Limit-1])) // names are valid UTF-8
		p.page.Next = base64.RawURLEncoding.EncodeToString(text)
	}
	return p.page
}

// Sessions returns one page of the sessions that a filter picks.
func (s *Service) Sessions(ctx context.Context, f SessionFilter, paging Paging) (SessionPage, error) {
	collected, err := newPager(paging)
	if err != nil {
		return SessionPage{}, err
	}
	collected.page.Truncated, err = s.eachSession(ctx, f, collected.add)
	return collected.finish(), err
}
