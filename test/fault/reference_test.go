package fault_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	fleetfold "github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/test/bench/workload"
	"github.com/doomstop/doomstop/test/rig"
)

// reference is what the events lead to with no Kafka and no fault.
type reference struct {
	policy *policy.Policy
	// ids holds the identity of each command, and stops those of the budgets' stops.
	ids, stops map[string]bool
	sessions   map[string]*session.State
	spent      map[[2]string]events.Money // by tenant and key, added up here and not by the fleet fold
}

func (f *fleet) foldOffline() *reference {
	t := f.t
	p, err := policy.Parse("policy", f.policy())
	rig.Must(t, err)
	r := &reference{policy: p, ids: map[string]bool{}, stops: map[string]bool{}, sessions: map[string]*session.State{}, spent: map[[2]string]events.Money{}}
	var folder session.Folder
	var tally fleetfold.Tally
	for sample := range f.allEvents {
		e, err := events.Decode(sample.JSON)
		rig.Must(t, err)
		if r.sessions[e.SessionID] == nil {
			r.sessions[e.SessionID] = new(session.State)
		}
		out := folder.Fold(p, r.sessions[e.SessionID], e, 1)
		tally.Count(e, out, 1, 0)
		for _, c := range out.Commands {
			r.ids[c.ID] = true
		}
		if e.Cost != nil {
			r.spent[[2]string{e.Tenant, e.KeyID}] += *e.Cost
			r.spent[[2]string{e.Tenant, ""}] += *e.Cost
		}
	}
	fold := fleetfold.New()
	before := len(r.ids)
	for _, total := range tally.Unsent() {
		fold.Add(p, &total, 1)
	}
	for _, c := range fold.Take().Control {
		if c.Command != nil {
			r.stops[identity(c.Command)] = true
		}
	}
	maps.Copy(r.ids, r.stops)
	t.Logf("%d events lead to %d commands, of which %d are budget stops", f.load.Events, len(r.ids), len(r.ids)-before)
	if before == 0 || len(r.ids) == before {
		t.Fatal("that proves too little")
	}
	return r
}

func (f *fleet) allEvents(yield func(workload.Event) bool) {
	for _, r := range f.rounds {
		for third := range thirds {
			for e := range r.events(f.load, third) {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// ofWorkload is false for the tenants of the rounds, whose commands depend on when their callers were served.
func ofWorkload(tenant string) bool { return !strings.HasPrefix(tenant, tenantPrefix) }

// identity is a command's id. A budget's stop is known by its account, since its id also counts the
// times that a broker's clock was set back.
func identity(c *events.Command) string {
	if c.SessionID == "" {
		return fmt.Sprint(c.Action, " ", c.Tenant, "/", c.KeyID)
	}
	return c.ID
}

func (r *reference) compare(f *fleet) {
	r.compareCommands(f)
	r.compareStops(f)
	r.compareSessions(f)
	r.compareSpend(f)
}

func (r *reference) compareCommands(f *fleet) {
	missing := maps.Clone(r.ids)
	delivered := map[string]bool{}
	invented, redelivered := 0, 0
	f.Each(f.Topics.Control, 0, func(record *stream.Record) {
		control, err := events.DecodeControl(record.Value)
		rig.Must(f.t, err)
		c := control.Command
		switch {
		case c == nil || !ofWorkload(c.Tenant):
			return
		case delivered[c.ID]:
			redelivered++
		case !missing[identity(c)]:
			invented++
			f.t.Logf("invented: %s", record.Value)
		}
		delivered[c.ID] = true
		delete(missing, identity(c))
	})
	f.t.Logf("%d commands lost, %d invented, %d redelivered", len(missing), invented, redelivered)
	if len(missing)+invented > 0 {
		f.t.Errorf("lost: %v", slices.Sorted(maps.Keys(missing)))
	}
}

// compareStops reads what a runtime that starts now would.
func (r *reference) compareStops(f *fleet) {
	stops := map[string]bool{}
	f.Each(f.Topics.Stops, 0, func(record *stream.Record) {
		if control, _ := events.DecodeControl(record.Value); control.Command != nil && ofWorkload(control.Command.Tenant) {
			stops[identity(control.Command)] = true
		}
	})
	if !maps.Equal(stops, r.stops) {
		f.t.Errorf("the stops topic has %v, want %v", stops, r.stops)
	}
}

func (r *reference) compareSessions(f *fleet) {
	t := f.t
	ctx := rig.Context(t)
	log, err := admin.Load(ctx, f.Cluster, nil)
	rig.Must(t, err)
	sessions, err := ops.New(f.Cluster, log, f.Cluster.Log()).AllSessions(ctx, ops.SessionFilter{States: ops.States()})
	rig.Must(t, err)
	sessions = slices.DeleteFunc(sessions, func(s ops.Session) bool { return !ofWorkload(s.Tenant) })
	if len(sessions) != len(r.sessions) {
		t.Errorf("%d sessions, want %d", len(sessions), len(r.sessions))
	}
	for _, s := range sessions {
		if want := r.sessions[s.ID].Summary(); !reflect.DeepEqual(timeless(s.Summary), timeless(want)) {
			t.Errorf("got %+v, want %+v", s, want)
			break
		}
	}
	t.Logf("%d sessions compared", len(sessions))
}

// compareSpend holds the balances and the statement to the events.
func (r *reference) compareSpend(f *fleet) {
	t := f.t
	stated := f.spentByTenant()
	for account, want := range r.spent {
		if tenant, key := account[0], account[1]; key == "" && stated[tenant] != want {
			t.Errorf("spend gives $%s for %s, want $%s", stated[tenant], tenant, want)
		}
	}
	var balances fleetfold.Balances
	rig.Must(t, f.Cluster.ReadToEnd(rig.Context(t), f.Topics.Balances, 0, 0, func(record *stream.Record) error {
		_, err := balances.Add(record)
		return err
	}))
	spent := map[[2]string]events.Money{}
	for b := range balances.All(func(a events.Account) bool { return ofWorkload(a.Tenant) }) {
		spent[[2]string{b.Tenant, b.KeyID}] = b.Windows[escrow.Never].Spent
	}
	t.Logf("%d accounts compared", len(spent))
	if !maps.Equal(spent, r.spent) {
		t.Errorf("spent %v, want %v", spent, r.spent)
	}
}

// timeless leaves out what follows the brokers' clock, which the offline fold does not have.
func timeless(s session.Summary) session.Summary {
	s.Began = time.Time{}
	s.LastActive = time.Time{}
	s.Expires = time.Time{}
	s.Latest.Time = time.Time{}
	s.Resumed.Time = time.Time{}
	for i := range s.Stops {
		s.Stops[i].Time = time.Time{}
		s.Stops[i].ID = ""
	}
	return s
}
