package ops

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/fold/session"
)

// How many sessions get rows of their own in a statement.
const (
	DefaultSessions = 1000
	MaxSessions     = 20_000
)

// A spendFilter is the part of a SpendQuery by which an owner ranks its sessions.
type spendFilter struct {
	KeyID string    `json:"key_id,omitzero"`
	Team  string    `json:"team,omitzero"`
	Model string    `json:"model,omitzero"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`

	picksKey func(keyID string) bool // made when it is first needed
}

func (f *spendFilter) lines(row *session.Row) iter.Seq[*session.SpendLine] {
	if f.picksKey == nil {
		f.picksKey = SpendQuery{KeyID: f.KeyID, Team: f.Team}.keyTest()
	}
	return func(yield func(*session.SpendLine) bool) {
		within := SpendQuery{Since: f.Since, Until: f.Until}
		for line := range row.Spending() {
			picked := within.overlaps(line.Hour*3600, 3600) && f.picksKey(line.KeyID) && picksName(f.Model, line.Model)
			if picked && !yield(line) {
				return
			}
		}
	}
}

// offerSpender lists the session at hand by what it has spent within the query's filter.
func (c *collector) offerSpender(tenant, id string, stored []byte) {
	if c.row.Expired(c.Now.UnixMilli()) {
		return
	}
	place := rank{Tenant: tenant, ID: id}
	found := false
	for line := range c.Spent.lines(&c.row) {
		place.Value = events.Sum(place.Value, line.Spent)
		found = true
	}
	if found {
		c.offer(place, stored)
	}
}

// addSessions gives the dearest live sessions rows of their own.
func (s *Service) addSessions(ctx context.Context, st *statement) error {
	most := cmp.Or(st.MostSessions, DefaultSessions)
	filter := &spendFilter{KeyID: st.KeyID, Team: st.Team, Model: st.Model, Since: st.Since, Until: st.Until}
	replies, err := s.askOwners(ctx, query{Filter: SessionFilter{Tenant: st.Tenant}, Spent: filter, Limit: most, Now: s.Now()})
	if err != nil {
		return err
	}
	dearest := merge(replies).Rows
	var row session.Row
	for _, one := range dearest[:min(most, len(dearest))] {
		if err := row.Decode(one.Row); err != nil {
			return err
		}
		for line := range filter.lines(&row) {
			st.addLine(one.Rank, line)
		}
	}
	return nil
}

func (st *statement) addLine(of rank, line *session.SpendLine) {
	group := st.groupOf(events.Account{Tenant: of.Tenant, KeyID: line.KeyID}, line.Model)
	group.sessionID = of.ID
	group.start = st.startOf(line.Hour * 3600)
	catches := fleet.Catches{Observes: line.Observes, Blocks: line.Blocks, Stops: line.Stops}
	st.sumsOf(group).add(&fleet.Amounts{Spent: line.Spent, Estimated: line.Estimated, Tokens: line.Tokens, Catches: catches})
}

// leaveTheRest takes each listed session's part from the row that has no session, which holds the totals.
func (st *statement) leaveTheRest() {
	for group, part := range st.sums {
		if group.sessionID != "" {
			group.sessionID = ""
			st.sumsOf(group).subtract(part)
		}
	}
}
