package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/fleet"
)

// Dimension is something that spend can be grouped by.
type Dimension string

const (
	ByTenant Dimension = "tenant"
	ByKey    Dimension = "key"
	ByModel  Dimension = "model"
	ByDay    Dimension = "day"
	ByHour   Dimension = "hour"
)

// ParseDimensions reads a list such as "tenant,key". An empty one groups nothing.
func ParseDimensions(list string) ([]Dimension, error) {
	var by []Dimension
	for _, name := range strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " "))) {
		d := Dimension(name)
		if name == "key_id" {
			d = ByKey
		}
		if !slices.Contains([]Dimension{ByTenant, ByKey, ByModel, ByDay, ByHour}, d) {
			return nil, refuse(ErrInvalid, "spend cannot be grouped by %.40q; choose from tenant, key, model, day and hour", name)
		}
		if !slices.Contains(by, d) {
			by = append(by, d)
		}
	}
	if slices.Contains(by, ByDay) && slices.Contains(by, ByHour) {
		return nil, refuse(ErrInvalid, "group by day or by hour, not both")
	}
	return by, nil
}

// SpendQuery asks who spent what. An empty field picks all.
type SpendQuery struct {
	Tenant, KeyID, Model string
	// Spend is kept by the hour, and every hour that overlaps the range is counted.
	Since, Until time.Time
	By           []Dimension
	// MostKeys, if set, is how many keys get rows of their own. Those that spent less are OtherKeys.
	MostKeys int
}

// OtherKeys is the KeyID under which a tenant's keys past MostKeys are added up.
const OtherKeys = "(other keys)"

// SpendRow is the spend of one group. It has only the names that were grouped by. An empty KeyID is
// an adjustment of the tenant alone, and an empty Model is spend that no model accounts for.
type SpendRow struct {
	Tenant *string `json:"tenant,omitzero"`
	KeyID  *string `json:"key_id,omitzero"`
	Model  *string `json:"model,omitzero"`
	// Start is that of the UTC day or hour.
	Start time.Time `json:"start,omitzero"`

	Spent Amount `json:"spent_usd"`
	// Estimated and Adjusted are parts of Spent.
	Estimated Amount `json:"estimated_usd"`
	Adjusted  Amount `json:"adjusted_usd"`
	fleet.Catches
}

// Spend returns the groups that have spend or catches, in the order of the query's dimensions.
func (s *Service) Spend(ctx context.Context, q SpendQuery) (rows []SpendRow, err error) {
	if !q.Until.IsZero() && !q.Since.Before(q.Until) {
		return nil, refuse(ErrInvalid, "since must be before until")
	}
	if !s.admin.Upgraded() {
		return nil, refuse(ErrInvalid, "spend can be shown once every processor runs this release")
	}
	err = consult(ctx, s, s.cluster.Topics.Spend, func(book *spendBook) { rows = book.query(q) })
	return rows, err
}

// A spendGroup names a row. What is not grouped by is left empty.
type spendGroup struct {
	tenant, keyID, model string
	start                int64
}

type spendSums struct {
	spent, estimated, adjusted wideSum
	catches                    fleet.Catches
}

func (b *spendBook) query(q SpendQuery) []SpendRow {
	sums := map[spendGroup]*spendSums{}
	var named map[events.Account]bool
	if q.MostKeys > 0 && slices.Contains(q.By, ByKey) {
		named = b.dearestKeys(q)
	}
	for spend := range b.picked(q) {
		if named != nil && !named[spend.Account] {
			spend.KeyID = OtherKeys
		}
		q.add(sums, spend)
	}
	groups := make([]spendGroup, 0, len(sums))
	for group, sum := range sums {
		if *sum != (spendSums{}) {
			groups = append(groups, group)
		}
	}
	slices.SortFunc(groups, q.compare)
	rows := make([]SpendRow, len(groups))
	for i, group := range groups {
		rows[i] = q.row(group, sums[group])
	}
	return rows
}

// overlaps reports whether the range holds any of a span, given in Unix seconds.
func (q SpendQuery) overlaps(start, length int64) bool {
	return start+length > q.Since.Unix() && (q.Until.IsZero() || time.Unix(start, 0).Before(q.Until))
}

func (q SpendQuery) add(sums map[spendGroup]*spendSums, spend *fleet.DaySpend) {
	var group spendGroup
	hourly := false
	for _, d := range q.By {
		switch d {
		case ByTenant:
			group.tenant = spend.Tenant
		case ByKey:
			group.keyID = spend.KeyID
		case ByModel:
			group.model = spend.Model
		case ByDay:
			group.start = spend.Day.Unix()
		case ByHour:
			hourly = true
		}
	}
	var sum *spendSums
	for _, hour := range spend.Hours {
		start := spend.Day.Unix() + int64(hour.Hour)*3600
		if !q.overlaps(start, 3600) {
			continue
		}
		if hourly {
			group.start = start
		}
		if hourly || sum == nil {
			sum = sums[group]
		}
		if sum == nil {
			sum = new(spendSums)
			sums[group] = sum
		}
		sum.spent.add(hour.Spent)
		sum.estimated.add(hour.Estimated)
		sum.adjusted.add(hour.Adjusted)
		sum.catches = sum.catches.Plus(hour.Catches)
	}
}

func (q SpendQuery) compare(a, b spendGroup) int {
	for _, d := range q.By {
		order := cmp.Compare(a.start, b.start)
		switch d {
		case ByTenant:
			order = cmp.Compare(a.tenant, b.tenant)
		case ByKey:
			order = cmp.Compare(a.keyID, b.keyID)
		case ByModel:
			order = cmp.Compare(a.model, b.model)
		}
		if order != 0 {
			return order
		}
	}
	return 0
}

func (q SpendQuery) row(group spendGroup, sum *spendSums) SpendRow {
	row := SpendRow{Spent: sum.spent.amount(), Estimated: sum.estimated.amount(), Adjusted: sum.adjusted.amount(), Catches: sum.catches}
	for _, d := range q.By {
		switch d {
		case ByTenant:
			row.Tenant = new(group.tenant)
		case ByKey:
			row.KeyID = new(group.keyID)
		case ByModel:
			row.Model = new(group.model)
		case ByDay, ByHour:
			row.Start = time.Unix(group.start, 0).UTC()
		}
	}
	return row
}

// SpendTotal adds rows up.
func SpendTotal(rows []SpendRow) SpendRow {
	var sum spendSums
	for _, row := range rows {
		sum.spent.add(int64(row.Spent))
		sum.estimated.add(int64(row.Estimated))
		sum.adjusted.add(int64(row.Adjusted))
		sum.catches = sum.catches.Plus(row.Catches)
	}
	return SpendQuery{}.row(spendGroup{}, &sum)
}
