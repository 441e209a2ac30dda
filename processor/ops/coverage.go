package ops

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
)

// CoverageQuery asks how much of each key's traffic could be judged.
type CoverageQuery struct {
	events.Account
	// Since is rounded down to the hour. The zero value is a day ago.
	Since time.Time
	// Limit is how many keys are listed. The zero value is DefaultLimit.
	Limit int
}

// Coverage lists the worst keys first. Its figures are of all that the query picks, listed or not.
type Coverage struct {
	Keys      []coverage.Key `json:"keys"`
	Since     time.Time      `json:"since"`
	Total     int64          `json:"total"`
	Unguarded int64          `json:"unguarded"`
	Partial   int64          `json:"partial"`
	Steps     int64          `json:"steps"`
	Judged    int64          `json:"judged_steps"`
}

// Coverage answers from the same records as Spend.
func (s *Service) Coverage(ctx context.Context, q CoverageQuery) (found Coverage, err error) {
	q.Limit = cmp.Or(q.Limit, DefaultLimit)
	if q.Limit < 1 || q.Limit > MaxLimit {
		return found, refuse(ErrInvalid, "limit must be from 1 to %d", MaxLimit)
	}
	if q.Since.IsZero() {
		q.Since = s.Now().Add(-24 * time.Hour)
	}
	if !s.admin.Upgraded() {
		return found, refuse(ErrInvalid, "coverage can be shown once every processor runs this release")
	}
	current := s.admin.Latest().Policy
	alarmOf := func(tenant string) coverage.Alarm { return current.For(tenant).Alerts.UnjudgedRuns.Alarm() }
	err = consult(ctx, s, s.cluster.Topics.Spend, func(book *spendBook) { found = book.coverage(q, alarmOf) })
	return found, err
}

// A countedKey has its figures, and what it takes to word its gaps should it be listed.
type countedKey struct {
	coverage.Key
	counts coverage.Counts
}

func (b *spendBook) coverage(q CoverageQuery, alarmOf func(tenant string) coverage.Alarm) Coverage {
	found := Coverage{Since: q.Since.UTC().Truncate(time.Hour)}
	worst := shortlist[countedKey]{limit: q.Limit, compare: func(x, y countedKey) int { return x.Compare(y.Key) }}
	for account, days := range b.accountsSince(q) {
		var counts coverage.Counts
		for _, hour := range b.hoursOf(account, days, found.Since) {
			counts = counts.Plus(hour)
		}
		if counts.IsZero() {
			continue
		}
		unguarded := false
		if counts.Unguarded > 0 {
			alarm := alarmOf(account.Tenant)
			unguarded = alarm.Rings(counts) || ringsInAnHour(alarm, b.hoursOf(account, days, found.Since))
		}
		key := coverage.Key{Tenant: account.Tenant, KeyID: account.KeyID, Summary: counts.Figures(unguarded)}
		found.add(key.Summary)
		worst.offer(countedKey{Key: key, counts: counts})
	}
	for _, key := range worst.values {
		key.Summary = key.counts.Summarize(key.State == coverage.Unguarded)
		found.Keys = append(found.Keys, key.Key)
	}
	return found
}

// ringsInAnHour keeps a day of good traffic from hiding that a key has just gone bad.
func ringsInAnHour(alarm coverage.Alarm, hours iter.Seq2[int64, coverage.Counts]) bool {
	sums := map[int64]coverage.Counts{}
	for start, counts := range hours {
		sums[start] = sums[start].Plus(counts)
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(sums)), alarm.Rings)
}

func (c *Coverage) add(key coverage.Summary) {
	c.Total++
	c.Steps += key.Steps
	c.Judged += key.Judged
	switch key.State {
	case coverage.Unguarded:
		c.Unguarded++
	case coverage.Partial:
		c.Partial++
	}
}

// accountsSince yields each account that a query picks once, with the days on which it may have records.
// It builds no table of them, since there may be a million.
func (b *spendBook) accountsSince(q CoverageQuery) iter.Seq2[events.Account, []int64] {
	days := slices.DeleteFunc(slices.Collect(maps.Keys(b.days)), func(start int64) bool { return start+24*3600 <= q.Since.Unix() })
	return func(yield func(events.Account, []int64) bool) {
		for i, start := range days {
			for account := range b.days[start] {
				if !q.Picks(account) {
					continue
				}
				yielded := slices.ContainsFunc(days[:i], func(earlier int64) bool { return b.days[earlier][account] != nil })
				if !yielded && !yield(account, days[i:]) {
					return
				}
			}
		}
	}
}

// hoursOf yields the coverage of each model and hour of an account, with the hour's Unix time.
func (b *spendBook) hoursOf(account events.Account, days []int64, since time.Time) iter.Seq2[int64, coverage.Counts] {
	return func(yield func(int64, coverage.Counts) bool) {
		for _, day := range days {
			for _, model := range b.unpack(b.days[day][account]) {
				for _, hour := range model.Hours {
					start := day + int64(hour.Hour)*3600
					if start >= since.Unix() && !yield(start, hour.Coverage) {
						return
					}
				}
			}
		}
	}
}
