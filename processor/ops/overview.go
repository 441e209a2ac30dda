package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// Tally counts sessions, and what they have cost.
type Tally struct {
	Sessions int64
	Cost     events.Money
}

func (t *Tally) add(s *Session) {
	t.Sessions++
	t.Cost = events.Sum(t.Cost, s.Cost)
}

// Blame is the sessions that are looping on one tool.
type Blame struct {
	Tool string
	Tally
	// Stopped counts those that ResumeAll would resume.
	Stopped int64
}

// Overview is the state of a fleet, or of one tenant.
type Overview struct {
	// ByState leaves out the running sessions that were never caught.
	ByState map[State]Tally
	// Stuck holds the latest of the sessions that are stopped, held or blocked, or would be.
	Stuck SessionPage
	// Tools is ordered by the sessions stopped, and then by those caught.
	Tools []Blame
}

// Overview sums up the sessions of a tenant or, if that is empty, of all. It lists up to limit of them.
func (s *Service) Overview(ctx context.Context, tenant string, limit int) (*Overview, error) {
	stuck, err := newPager(Paging{Limit: limit})
	if err != nil {
		return nil, err
	}
	overview := &Overview{ByState: map[State]Tally{}}
	tools := map[string]Blame{}
	stuck.page.Truncated, err = s.eachSession(ctx, SessionFilter{Tenant: tenant}, func(found *Session) {
		tally := overview.ByState[found.State]
		tally.add(found)
		overview.ByState[found.State] = tally
		if found.State == Running {
			return
		}
		if found.State != Observed || found.Latest.Action != events.Observe {
			stuck.add(found)
		}
		if tool := found.Tool(); tool != "" {
			blame := tools[tool]
			blame.Tool = tool
			blame.add(found)
			if found.stoppedBy(tool, time.Time{}) {
				blame.Stopped++
			}
			tools[tool] = blame
		}
	})
	overview.Stuck = stuck.finish()
	overview.Tools = slices.SortedFunc(maps.Values(tools), func(a, b Blame) int {
		return cmp.Or(cmp.Compare(b.Stopped, a.Stopped), cmp.Compare(b.Sessions, a.Sessions), cmp.Compare(a.Tool, b.Tool))
	})
	return overview, err
}

// Tally adds up the sessions in some states.
func (o *Overview) Tally(states ...State) Tally {
	var sum Tally
	for _, state := range states {
		sum.Sessions += o.ByState[state].Sessions
		sum.Cost = events.Sum(sum.Cost, o.ByState[state].Cost)
	}
	return sum
}
