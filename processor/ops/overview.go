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
	Sessions int64        `json:"sessions"`
	Cost     events.Money `json:"cost_usd"`
}

func (t *Tally) add(s *Session) { t.merge(Tally{Sessions: 1, Cost: s.Cost}) }

func (t *Tally) merge(other Tally) {
	t.Sessions += other.Sessions
	t.Cost = events.Sum(t.Cost, other.Cost)
}

// Blame is the sessions that are looping on one tool.
type Blame struct {
	Tool string `json:"tool"`
	Tally
	// Stopped counts those that a resume of the tool would lift a stop of.
	Stopped int64 `json:"stopped"`
}

// Sums are of the sessions that are held or were ever caught.
type Sums struct {
	ByState map[State]Tally  `json:"by_state,omitempty"`
	ByTool  map[string]Blame `json:"by_tool,omitempty"`
}

func (sums *Sums) add(s *Session) {
	one := Tally{Sessions: 1, Cost: s.Cost}
	sums.addState(s.State, one)
	blame := Blame{Tool: s.Tool(), Tally: one}
	if s.State == Running || blame.Tool == "" {
		return
	}
	if s.stoppedBy(blame.Tool, time.Time{}) {
		blame.Stopped = 1
	}
	sums.addBlame(blame)
}

func (sums *Sums) merge(other Sums) {
	for state, tally := range other.ByState {
		sums.addState(state, tally)
	}
	for _, blame := range other.ByTool {
		sums.addBlame(blame)
	}
}

func (sums *Sums) addState(state State, tally Tally) {
	if sums.ByState == nil {
		sums.ByState = map[State]Tally{}
	}
	tally.merge(sums.ByState[state])
	sums.ByState[state] = tally
}

func (sums *Sums) addBlame(blame Blame) {
	if sums.ByTool == nil {
		sums.ByTool = map[string]Blame{}
	}
	known := sums.ByTool[blame.Tool]
	blame.merge(known.Tally)
	blame.Stopped += known.Stopped
	sums.ByTool[blame.Tool] = blame
}

// stuck reports whether the session is stopped, held or blocked, or would be.
func (s *Session) stuck() bool {
	onlyWarned := s.State == Observed && s.Latest.Action == events.Observe
	return s.State != Running && !onlyWarned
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
	found, err := s.list(ctx, query{Filter: SessionFilter{Tenant: tenant}, Order: Newest, Limit: limit, Overview: true}, limit)
	if err != nil {
		return nil, err
	}
	tools := slices.SortedFunc(maps.Values(found.Sums.ByTool), func(a, b Blame) int {
		return cmp.Or(cmp.Compare(b.Stopped, a.Stopped), cmp.Compare(b.Sessions, a.Sessions), cmp.Compare(a.Tool, b.Tool))
	})
	return &Overview{ByState: found.Sums.ByState, Stuck: found.page(), Tools: tools}, nil
}

// Tally adds up the sessions in some states.
func (o *Overview) Tally(states ...State) Tally {
	var sum Tally
	for _, state := range states {
		sum.merge(o.ByState[state])
	}
	return sum
}
