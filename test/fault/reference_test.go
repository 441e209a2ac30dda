package fault_test

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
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
	policy   *policy.Policy
	ids      map[string]bool
	sessions map[string]*session.State
	spent    map[[2]string]events.Money // by tenant and key, added up here and not by the fleet fold
}

// foldOffline folds the events under a policy of its own, to which it adds some lines.
func foldOffline(t *testing.T, load *workload.Workload, morePolicy string) *reference {
	// A key has a 200th of the sessions, at about 66 cents each. So some keys run out.
	budgets := fmt.Sprintf("budgets: [{key_id: '*', limit_usd: %.2f}]\n", 0.7*float64(load.Sessions)/200)
	p, err := policy.Parse("policy", budgets+morePolicy)
	rig.Must(t, err)
	r := &reference{policy: p, ids: map[string]bool{}, sessions: map[string]*session.State{}, spent: map[[2]string]events.Money{}}
	var folder session.Folder
	var tally fleetfold.Tally
	for sample := range load.Range(0, load.Events, nil) {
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
			r.ids[c.ID()] = true
		}
	}
	t.Logf("%d events lead to %d commands, of which %d are budget stops", load.Events, len(r.ids), len(r.ids)-before)
	if before == 0 || len(r.ids) == before {
		t.Fatal("that proves too little")
	}
	return r
}

func (r *reference) compare(f *fleet) {
	t := f.t
	ctx := rig.Context(t)
	commands, _ := f.Control()
	invented, deliveries := 0, 0
	for _, c := range commands {
		if !r.ids[c.ID] {
			invented++
			t.Logf("invented: %+v", c)
		}
	}
	f.Each(f.Topics.Control, 0, func(record *stream.Record) {
		if c, _ := events.DecodeControl(record.Value); c.Command != nil {
			deliveries++
		}
	})
	lost := len(r.ids) - (len(commands) - invented)
	t.Logf("%d commands lost, %d invented, %d redelivered", lost, invented, deliveries-len(commands))
	if lost+invented > 0 {
		t.Fail()
	}

	log, err := admin.Load(ctx, f.Cluster, nil)
	rig.Must(t, err)
	sessions, err := ops.New(f.Cluster, log, f.Cluster.Log()).AllSessions(ctx, ops.SessionFilter{States: ops.States()})
	rig.Must(t, err)
	if len(sessions) != len(r.sessions) {
		t.Errorf("%d sessions, want %d", len(sessions), len(r.sessions))
	}
	for _, s := range sessions {
		if want := r.sessions[s.ID].Summary(); !reflect.DeepEqual(timeless(s.Summary), timeless(want)) {
			t.Fatalf("got %+v, want %+v", s, want)
		}
	}

	var balances fleetfold.Balances
	rig.Must(t, f.Cluster.ReadToEnd(ctx, f.Topics.Balances, 0, 0, func(record *stream.Record) error {
		_, err := balances.Add(record)
		return err
	}))
	spent := map[[2]string]events.Money{}
	for b := range balances.All(func(a events.Account) bool { return !strings.HasPrefix(a.Tenant, roundTenantPrefix) }) {
		spent[[2]string{b.Tenant, b.KeyID}] = b.Windows[escrow.Never].Spent
	}
	t.Logf("%d sessions and %d accounts compared", len(sessions), len(spent))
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
	}
	return s
}
