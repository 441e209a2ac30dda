package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/policy"
)

// SpendQuery asks who spent what. An empty field picks all.
type SpendQuery struct {
	// KeyID and Model may be NoName.
	Tenant, KeyID, Model string
	// Team is a glob of keys, as a shared budget has.
	Team string
	// Spend is kept by the hour, and every hour that overlaps the range is counted.
	Since, Until time.Time
	By           []Dimension
	// Zone is where days, weeks and months begin. Nil is UTC.
	Zone *time.Location
	// MostKeys, if set, is how many keys get rows of their own. Those that spent less are OtherKeys.
	MostKeys int
	// MostSessions is the same for sessions. The zero value is DefaultSessions.
	MostSessions int
}

const (
	// OtherKeys is the KeyID under which a tenant's keys past MostKeys are added up.
	OtherKeys = "(other keys)"
	// NoName stands for an empty key or model, where that would read as any.
	NoName = "(none)"
)

// SpendRow is the spend of one group. It has only the names that were grouped by. An empty KeyID is
// an adjustment of the tenant alone, and an empty Model is spend that no model accounts for. An empty
// SessionID is all that no listed session accounts for.
type SpendRow struct {
	Tenant    *string `json:"tenant,omitzero"`
	KeyID     *string `json:"key_id,omitzero"`
	Model     *string `json:"model,omitzero"`
	SessionID *string `json:"session_id,omitzero"`
	// Start is that of the hour, day, week or month, in the query's zone.
	Start time.Time `json:"start,omitzero"`

	Spent Amount `json:"spent_usd"`
	// Estimated and Adjusted are parts of Spent.
	Estimated Amount `json:"estimated_usd"`
	Adjusted  Amount `json:"adjusted_usd"`
	policy.TokenCounts
	fleet.Catches
}

// Spend returns the groups that have spend, tokens or catches, in the order of the query's dimensions.
// However they are grouped, they add up to the same.
func (s *Service) Spend(ctx context.Context, q SpendQuery) (rows []SpendRow, err error) {
	if !q.Until.IsZero() && !q.Since.Before(q.Until) {
		return nil, refuse(ErrInvalid, "since must be before until")
	}
	if q.MostSessions < 0 || q.MostSessions > MaxSessions {
		return nil, refuse(ErrInvalid, "limit must be from 1 to %d", MaxSessions)
	}
	if !s.admin.Upgraded() {
		return nil, refuse(ErrInvalid, "spend can be shown once every processor runs this release")
	}
	if err := checkNames(q.Tenant, q.KeyID, q.Model, q.Team); err != nil {
		return nil, err
	}
	statement := newStatement(q)
	if slices.Contains(q.By, BySession) {
		if err := s.addSessions(ctx, statement); err != nil {
			return nil, err
		}
		s.CatchUp(ctx) // the totals must cover all that those sessions have spent
	}
	var partial error
	err = consult(ctx, s, s.cluster.Topics.Spend, func(book *spendBook) {
		partial = book.checkWhole(q)
		statement.addBook(book)
	})
	if err = cmp.Or(err, partial); err != nil {
		return nil, err
	}
	statement.leaveTheRest()
	return statement.rows(), nil
}

// overlaps reports whether the range holds any of a span, given in Unix seconds.
func (q SpendQuery) overlaps(start, length int64) bool {
	return start+length > q.Since.Unix() && (q.Until.IsZero() || time.Unix(start, 0).Before(q.Until))
}

// keyTest returns the test of whether the query picks a key.
func (q SpendQuery) keyTest() func(keyID string) bool {
	if q.Team == "" {
		return func(keyID string) bool { return picksName(q.KeyID, keyID) }
	}
	inTeam := policy.KeyMatcher(q.Team)
	return func(keyID string) bool { return keyID != "" && inTeam(keyID) && picksName(q.KeyID, keyID) }
}

func picksName(wanted, name string) bool {
	return wanted == "" || wanted == name || wanted == NoName && name == ""
}

// A spendGroup names a row. What is not grouped by is left empty.
type spendGroup struct {
	tenant, keyID, model, sessionID string
	start                           int64
}

type spendSums struct {
	spent, estimated, adjusted wideSum
	tokens                     policy.TokenCounts
	catches                    fleet.Catches
}

func (s *spendSums) add(a *fleet.Amounts) {
	s.spent.add(a.Spent)
	s.estimated.add(a.Estimated)
	s.adjusted.add(a.Adjusted)
	s.tokens = s.tokens.Plus(a.Tokens)
	s.catches = s.catches.Plus(a.Catches)
}

func (s *spendSums) subtract(part *spendSums) {
	s.spent.add(-int64(part.spent.amount()))
	s.estimated.add(-int64(part.estimated.amount()))
	s.tokens = s.tokens.Above(part.tokens)
	s.catches = s.catches.Above(part.catches)
}

func (s *spendSums) row() SpendRow {
	return SpendRow{Spent: s.spent.amount(), Estimated: s.estimated.amount(), Adjusted: s.adjusted.amount(), TokenCounts: s.tokens, Catches: s.catches}
}

// A statement is the answer to a query, while it is added up.
type statement struct {
	SpendQuery
	period Dimension
	sums   map[spendGroup]*spendSums
	// starts holds the start of the period of each hour that has come up.
	starts map[int64]int64
}

func newStatement(q SpendQuery) *statement {
	q.Zone = cmp.Or(q.Zone, time.UTC)
	return &statement{SpendQuery: q, period: PeriodOf(q.By), sums: map[spendGroup]*spendSums{}, starts: map[int64]int64{}}
}

// groupOf keeps those of the names that are grouped by.
func (st *statement) groupOf(account events.Account, model string) (group spendGroup) {
	for _, d := range st.By {
		switch d {
		case ByTenant:
			group.tenant = account.Tenant
		case ByKey:
			group.keyID = account.KeyID
		case ByModel:
			group.model = model
		}
	}
	return group
}

// startOf returns the start of the period that has an hour. Both are in Unix seconds.
func (st *statement) startOf(hour int64) int64 {
	if st.period == "" {
		return 0
	}
	start, known := st.starts[hour]
	if !known {
		at, _ := st.period.Period(time.Unix(hour, 0), st.Zone)
		start = at.Unix()
		st.starts[hour] = start
	}
	return start
}

func (st *statement) sumsOf(group spendGroup) *spendSums {
	sums := st.sums[group]
	if sums == nil {
		sums = new(spendSums)
		st.sums[group] = sums
	}
	return sums
}

func (st *statement) addBook(b *spendBook) {
	var named map[events.Account]bool
	if st.MostKeys > 0 && slices.Contains(st.By, ByKey) && !slices.Contains(st.By, BySession) {
		named = b.dearestKeys(st.SpendQuery)
	}
	for spend := range b.picked(st.SpendQuery) {
		if named != nil && !named[spend.Account] {
			spend.KeyID = OtherKeys
		}
		st.addDay(spend)
	}
}

func (st *statement) addDay(spend *fleet.DaySpend) {
	group := st.groupOf(spend.Account, spend.Model)
	var sums *spendSums
	for i := range spend.Hours {
		hour := spend.Day.Unix() + int64(spend.Hours[i].Hour)*3600
		if !st.overlaps(hour, 3600) {
			continue
		}
		if start := st.startOf(hour); sums == nil || start != group.start {
			group.start = start
			sums = st.sumsOf(group)
		}
		sums.add(&spend.Hours[i].Amounts)
	}
}

func (st *statement) rows() []SpendRow {
	groups := make([]spendGroup, 0, len(st.sums))
	for group, sums := range st.sums {
		if *sums != (spendSums{}) {
			groups = append(groups, group)
		}
	}
	slices.SortFunc(groups, st.compare)
	rows := make([]SpendRow, len(groups))
	for i, group := range groups {
		rows[i] = st.row(group)
	}
	return rows
}

func (st *statement) compare(a, b spendGroup) int {
	for _, d := range st.By {
		order := cmp.Compare(a.start, b.start)
		switch d {
		case ByTenant:
			order = cmp.Compare(a.tenant, b.tenant)
		case ByKey:
			order = cmp.Compare(a.keyID, b.keyID)
		case ByModel:
			order = cmp.Compare(a.model, b.model)
		case BySession:
			order = cmp.Compare(a.sessionID, b.sessionID)
		}
		if order != 0 {
			return order
		}
	}
	return 0
}

func (st *statement) row(group spendGroup) SpendRow {
	row := st.sums[group].row()
	for _, d := range st.By {
		switch d {
		case ByTenant:
			row.Tenant = new(group.tenant)
		case ByKey:
			row.KeyID = new(group.keyID)
		case ByModel:
			row.Model = new(group.model)
		case BySession:
			row.SessionID = new(group.sessionID)
		default:
			row.Start = time.Unix(group.start, 0).In(st.Zone)
		}
	}
	return row
}

// SpendTotal adds rows up.
func SpendTotal(rows []SpendRow) SpendRow {
	var sums spendSums
	for _, row := range rows {
		sums.add(&fleet.Amounts{Spent: int64(row.Spent), Estimated: int64(row.Estimated), Adjusted: int64(row.Adjusted), Tokens: row.TokenCounts, Catches: row.Catches})
	}
	return sums.row()
}
