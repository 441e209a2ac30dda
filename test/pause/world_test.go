// Package pause_test follows the pause of a tool through both folds: in a world that has no broker
// and whose clock it sets, and then with real processors.
package pause_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
)

const (
	homes = 3
	// totalsEvery is how often the workers send totals that a circuit is waiting for.
	totalsEvery = 50 * time.Millisecond

	pausable = "tools: {fetch: {pause_when_failing: true}}"
)

// A world passes everything between the folds in its stored form, and delivers each total and notice twice.
type world struct {
	t      rapid.TB
	policy *policy.Policy
	clock  int64
	offset int64

	folder   session.Folder
	sessions map[[2]string][]byte
	tallies  [homes]fleet.Tally
	pauses   [homes]intake.Pauses
	store    fleet.MemoryStore
	fleet    *fleet.Fold

	// circuits has the commands about tools, and resumed the sessions that were resumed.
	circuits []*events.Command
	resumed  []string
	alerts   []*events.Alert
}

func newWorld(t rapid.TB, policyText string) *world {
	w := &world{t: t, sessions: map[[2]string][]byte{}, store: fleet.MemoryStore{}}
	w.clock = time.Date(2026, 11, 12, 9, 0, 0, 0, time.UTC).UnixMilli()
	for i := range w.tallies {
		w.tallies[i].Source = i
	}
	var err error
	w.fleet, err = fleet.Open(w.store)
	w.must(err)
	w.apply(policyText)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) apply(policyText string) {
	var err error
	w.policy, err = policy.Parse("policy", policyText)
	w.must(err)
	w.fleet.Apply(w.policy, w.clock)
	w.publish()
}

// restart leaves only what has been stored.
func (w *world) restart() {
	w.fleet.Save()
	var err error
	w.fleet, err = fleet.Open(w.store)
	w.must(err)
	for i := range w.pauses {
		w.must(w.pauses[i].Decode(w.pauses[i].Encode(w.clock)))
	}
}

func (w *world) edit(tenant, id string, fold func(*session.State)) {
	var state session.State
	w.must(state.Decode(w.sessions[[2]string{tenant, id}]))
	fold(&state)
	w.sessions[[2]string{tenant, id}] = state.Encode(nil)
}

// send folds an event, and returns its last command.
func (w *world) send(e *events.Event) (last events.Command) {
	w.offset++
	e.ID = fmt.Sprint("e", w.offset)
	e.KeyID = events.Default
	home := stream.Home(e.SessionID, homes)
	w.edit(e.Tenant, e.SessionID, func(state *session.State) {
		pauses, _ := w.pauses[home].On(e, &admin.Entry{}, w.clock, w.offset)
		out := w.folder.FoldUnder(pauses, w.policy, state, e, w.clock)
		w.tallies[home].Count(e, out, w.clock, w.offset+1)
		if n := len(out.Commands); n > 0 {
			last = out.Commands[n-1]
		}
	})
	return last
}

// A call is by default awaited, acme's, of the tool fetch, and with arguments that no other has.
type call struct {
	tenant, session, arguments string
	fails, unawaited, slow     bool
}

// call returns the answer. Unless that refuses the call or it is slow, its result follows.
func (w *world) call(c call) events.Command {
	e := events.Event{Type: events.ToolCall, Tenant: cmp.Or(c.tenant, "acme"), SessionID: c.session, Tool: "fetch", Await: !c.unawaited}
	e.Step = events.StepNumber(int(w.offset))
	e.CallID = fmt.Sprint("c", w.offset)
	e.Arguments = jsontext.Value(cmp.Or(c.arguments, fmt.Sprintf(`{"invoice":%d}`, w.offset)))
	answer := w.send(&e)
	result := events.Event{Type: events.ToolResult, Tenant: e.Tenant, SessionID: c.session, CallID: e.CallID, Status: events.OK}
	result.Output = jsontext.Value(fmt.Sprintf(`"invoice %x"`, w.offset*7919))
	switch {
	case refuses(answer):
		result.Status = events.Blocked
	case c.slow:
		return answer
	case c.fails:
		result.Status = events.Failed
		result.Output = jsontext.Value(`"timeout"`)
	}
	w.send(&result)
	return answer
}

func refuses(answer events.Command) bool {
	return answer.Action == events.Block || answer.Action == events.Stop
}

// wait lets time pass, as the workers would.
func (w *world) wait(d time.Duration) {
	end := w.clock + d.Milliseconds()
	w.clock += min(d, totalsEvery).Milliseconds()
	w.flush()
	for w.fleet.Wake() <= end {
		w.clock = max(w.clock, w.fleet.Wake())
		w.fleet.Tick(w.policy, w.clock)
		w.publish()
	}
	w.clock = end
}

func (w *world) flush() {
	for i := range w.tallies {
		for _, total := range w.tallies[i].Unsent() {
			for range 2 {
				stored, err := fleet.DecodeTotal(total.Encode())
				w.must(err)
				w.fleet.Add(w.policy, stored, w.clock)
			}
		}
	}
	w.publish()
}

func (w *world) publish() {
	out := w.fleet.Take()
	for _, c := range out.Control {
		if c.Command != nil {
			w.circuits = append(w.circuits, c.Command)
		} else if c.Alert.Name == events.AlertToolPaused {
			w.alerts = append(w.alerts, c.Alert)
		}
	}
	for _, notice := range slices.Concat(out.Notices, out.Notices) {
		for home := range homes {
			for _, record := range notice.Records(home, homes) {
				w.notice(home, &record)
			}
		}
	}
}

func (w *world) notice(home int, record *stream.Record) {
	orders, err := w.pauses[home].Read(record, w.clock)
	w.must(err)
	for _, order := range orders {
		w.edit(order.Tenant, order.SessionID, func(state *session.State) {
			for _, c := range w.folder.Resume(w.policy, state, order, w.clock).Commands {
				w.resumed = append(w.resumed, c.SessionID)
			}
		})
	}
}

// paused reports whether the latest command about a tool is a pause, or would be.
func (w *world) paused() bool {
	if len(w.circuits) == 0 {
		return false
	}
	latest := w.circuits[len(w.circuits)-1]
	return cmp.Or(latest.Would, latest.Action) == events.Pause
}

// breakDown has a call fail in as many new sessions as the default needs.
func (w *world) breakDown(template call) {
	template.fails = true
	for range policy.DefaultPause().Sessions {
		template.session = fmt.Sprint("failing-", w.offset)
		w.call(template)
	}
	w.wait(totalsEvery)
}

// traffic has new sessions call at an even pace for a while, and returns how many of the calls ran.
func (w *world) traffic(template call, perSecond int, length time.Duration) (ran int) {
	made := 0
	for passed := totalsEvery; passed <= length; passed += totalsEvery {
		for ; made < int(passed.Seconds()*float64(perSecond)); made++ {
			template.session = fmt.Sprint("passing-", w.offset)
			if !refuses(w.call(template)) {
				ran++
			}
		}
		w.wait(totalsEvery)
	}
	return ran
}
