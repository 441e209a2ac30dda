package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/runtime"
	"github.com/doomstop/doomstop/processor/summaries"
)

// listEffort is about how many of each partition's latest sessions are read for a list that
// includes some that were never caught.
const listEffort = 2000

// SessionFilter picks sessions. An empty field picks all.
type SessionFilter struct {
	// Without States, the list has every session that is held or was ever caught.
	States               []State
	Tenant, KeyID, Model string
	// Tool is one that the session was caught looping on.
	Tool string
	// Search is a session's whole id or, for one that was caught, part of its id, tenant, key, tool or rule.
	Search string
	// Shadow picks those whose latest catch would have been a block or a stop.
	Shadow bool

	// Of the sessions that were never caught, a list reads the latest, unless one of these is set.
	caughtOnly, thorough bool
}

func (f *SessionFilter) check() error {
	for _, state := range f.States {
		if !slices.Contains(States(), state) {
			return refuse(ErrInvalid, "there is no state %q; use one of %v", state, States())
		}
	}
	return checkNames(f.Tenant, f.KeyID, f.Model, f.Tool, f.Search)
}

// picksSummary is the part of the filter that needs no State.
func (f *SessionFilter) picksSummary(tenant string, s *session.Summary) bool {
	return (f.Tenant == "" || f.Tenant == tenant) &&
		(f.KeyID == "" || f.KeyID == s.KeyID) &&
		(f.Model == "" || f.Model == s.Model) &&
		(f.Tool == "" || loopedOn(s, f.Tool)) &&
		(!f.Shadow || s.Latest.Shadow && s.Latest.Action != events.Observe)
}

func loopedOn(s *session.Summary, tool string) bool {
	if s.Latest.Reason == events.DoomLoop && s.Latest.Tool == tool {
		return true
	}
	return slices.ContainsFunc(s.Stops, func(stop session.Stop) bool { return stop.Tool == tool })
}

func (f *SessionFilter) picksState(state State) bool {
	return len(f.States) == 0 || slices.Contains(f.States, state)
}

func mentions(s *Session, lowerCase string) bool {
	for _, text := range [...]string{s.ID, s.Tenant, s.KeyID, s.Tool(), s.Latest.Rule} {
		if strings.Contains(strings.ToLower(text), lowerCase) {
			return true
		}
	}
	return false
}

// eachSession passes on the sessions that a filter picks, in no order. Each is valid only during
// the call. It reports whether some that were never caught have been left out.
func (s *Service) eachSession(ctx context.Context, f SessionFilter, visit func(*Session)) (truncated bool, err error) {
	if err := f.check(); err != nil {
		return false, err
	}
	holds, err := s.Holds(ctx)
	if err != nil {
		return false, err
	}
	var named, others []runtime.Session
	if f.Search != "" {
		named, err = s.findLive(ctx, f.Tenant, f.Search)
		if err != nil {
			return false, err
		}
	}
	accounts, needed := f.uncaughtAccounts(holds)
	if !s.admin.Upgraded() { // the release that is still folding writes no summaries
		accounts = nil
		needed = true
	}
	if needed {
		query := runtime.SessionQuery{Accounts: accounts, Effort: listEffort}
		if f.thorough {
			query.Effort = 0
		}
		others, truncated, err = runtime.RecentSessions(ctx, s.cluster, s.admin, query)
		if err != nil {
			return false, err
		}
	}

	now := s.Now()
	search := strings.ToLower(f.Search)
	var current Session
	consider := func(tenant, id string, summary *session.Summary) {
		if !f.picksSummary(tenant, summary) || strings.HasPrefix(id, events.Unattached) {
			return
		}
		current = present(tenant, id, summary, holds, now)
		uneventful := current.State == Running && current.Latest.Action == ""
		if uneventful && len(f.States) == 0 && id != f.Search {
			return
		}
		if f.picksState(current.State) && (search == "" || mentions(&current, search)) {
			visit(&current)
		}
	}
	// Of the three sources, the first that has a session is the most recent.
	isNamed := func(tenant, id string) bool {
		return id == f.Search && slices.ContainsFunc(named, func(p runtime.Session) bool { return p.Tenant == tenant })
	}
	for i := range named {
		consider(named[i].Tenant, named[i].ID, &named[i].Summary)
	}
	others = s.dropExpired(others)
	err = consult(ctx, s, s.cluster.Topics.Summaries, func(table *summaries.Table) {
		for r := range table.Live(now) {
			if !isNamed(r.Tenant, r.ID) {
				consider(r.Tenant, r.ID, &r.Summary)
			}
		}
		for i := range others {
			p := &others[i]
			r := table.Get(p.Tenant, p.ID)
			if (r == nil || r.Expired(now)) && !isNamed(p.Tenant, p.ID) {
				consider(p.Tenant, p.ID, &p.Summary)
			}
		}
	})
	return truncated, err
}

// uncaughtAccounts says whose sessions the filter may pick although they have no summary. Nil means everyone's.
func (f *SessionFilter) uncaughtAccounts(holds Holds) (accounts []runtime.Account, needed bool) {
	switch {
	case f.caughtOnly || f.Tool != "" || f.Shadow:
		return nil, false
	case slices.Contains(f.States, Running) && f.Tenant == "" && f.KeyID == "":
		return nil, true
	case slices.Contains(f.States, Running):
		return []runtime.Account{{Tenant: f.Tenant, KeyID: f.KeyID}}, true
	case !f.picksState(Held):
		return nil, false
	}
	for _, budget := range holds {
		otherTenant := f.Tenant != "" && f.Tenant != budget.Tenant
		otherKey := f.KeyID != "" && budget.KeyID != "" && f.KeyID != budget.KeyID
		if !otherTenant && !otherKey {
			accounts = append(accounts, runtime.Account{Tenant: budget.Tenant, KeyID: cmp.Or(budget.KeyID, f.KeyID)})
		}
	}
	return accounts, len(accounts) > 0
}

// AllSessions returns every session that a filter picks, by tenant and id.
func (s *Service) AllSessions(ctx context.Context, f SessionFilter) ([]Session, error) {
	var all []Session
	f.thorough = true
	_, err := s.eachSession(ctx, f, func(found *Session) { all = append(all, *found) })
	slices.SortFunc(all, func(a, b Session) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.ID, b.ID))
	})
	return all, err
}

// stoppedBy reports whether a stop is in force that came from a time on and, unless tool is empty, for looping on it.
func (s *Session) stoppedBy(tool string, since time.Time) bool {
	return slices.ContainsFunc(s.Stops, func(stop session.Stop) bool {
		return (tool == "" || stop.Tool == tool) && !stop.Time.Before(since)
	})
}
