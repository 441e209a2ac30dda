package ops

import (
	"cmp"
	"context"
	"encoding/base64"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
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
	byName    Order = "name"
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
}

// A rank is a session's place in a list. A cursor is the rank of the last one on its page, so that
// sessions which come and go meanwhile move no other to a page that has been read.
type rank struct {
	Value  int64  `json:"v"`
	Tenant string `json:"t"`
	ID     string `json:"s"`
}

func (o Order) rank(s *Session) rank {
	place := rank{Tenant: s.Tenant, ID: s.ID}
	switch o {
	case Newest:
		place.Value = s.Changed().UnixMilli()
	case Costliest:
		place.Value = int64(s.Cost)
	}
	return place
}

// compare puts the greater value first. Equal ones are in the order of their stored keys.
func (a rank) compare(b rank) int {
	switch {
	case a.Value != b.Value:
		return cmp.Compare(b.Value, a.Value)
	case a.Tenant == b.Tenant:
		return cmp.Compare(a.ID, b.ID)
	}
	return session.CompareTenants(a.Tenant, b.Tenant)
}

func (p Paging) query(f SessionFilter) (query, error) {
	q := query{Filter: f, Order: cmp.Or(p.Order, Newest), Limit: cmp.Or(p.Limit, DefaultLimit)}
	if q.Order != Newest && q.Order != Costliest {
		return q, refuse(ErrInvalid, "sort must be %s or %s", Newest, Costliest)
	}
	if q.Limit < 1 || q.Limit > MaxLimit {
		return q, refuse(ErrInvalid, "limit must be from 1 to %d", MaxLimit)
	}
	if p.Cursor == "" {
		return q, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil || json.Unmarshal(text, &q.After) != nil {
		return q, refuse(ErrInvalid, "the cursor must be the next_cursor of an earlier page")
	}
	return q, nil
}

func (l *listing) page() SessionPage {
	page := SessionPage{Sessions: l.sessions, Total: l.Tally.Sessions, Cost: l.Tally.Cost}
	if l.More {
		text, _ := json.Marshal(l.Rows[len(l.Rows)-1].Rank) // names are valid UTF-8
		page.Next = base64.RawURLEncoding.EncodeToString(text)
	}
	return page
}

// Sessions returns one page of the sessions that a filter picks.
func (s *Service) Sessions(ctx context.Context, f SessionFilter, paging Paging) (SessionPage, error) {
	q, err := paging.query(f)
	if err != nil {
		return SessionPage{}, err
	}
	found, err := s.list(ctx, q, q.Limit)
	if err != nil {
		return SessionPage{}, err
	}
	return found.page(), nil
}
