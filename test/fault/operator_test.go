package fault_test

import (
	"fmt"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/test/rig"
)

// operatorActs begin while the other faults last, and may fail for them.
func operatorActs() [][]fault {
	act := func(name string, ends stage, do func(f *fleet, t *tenant) (finish func())) fault {
		strike := func(f *fleet, r *round, _ int) func() { return do(f, r.tenant) }
		return fault{struck: "operator", name: name, ends: ends, strike: strike}
	}
	var (
		grants  = act("grants", caughtUp, grant)
		applies = act("applies a policy", caughtUp, raiseLimit)
		rotates = act("makes a key", caughtUp, rotateKey)
		pauses  = act("pauses a tool", drained, pauseTool)
	)
	return [][]fault{{grants, pauses}, {applies}, {rotates}, {applies, rotates}, {grants, pauses}, {applies}, {rotates, pauses}, nil, {grants}}
}

// insist begins a command. The function that it returns waits for it, and repeats it if it has failed.
func (f *fleet) insist(args ...string) (finish func() (results string)) {
	p := f.begin(args...)
	return func() string {
		rig.Eventually(f.t, p.String()+" to succeed", func() bool {
			if p.Wait() == 0 {
				return true
			}
			p = f.begin(args...)
			return false
		})
		return p.Stdout()
	}
}

func raiseLimit(f *fleet, t *tenant) func() {
	t.tightest.limit += raise
	finish := f.insist("policy", "apply", rig.File(f.t, "policy.yaml", f.policy()))
	return func() { finish() }
}

// grant reads in the log how often it took effect, since a command that failed may have.
func grant(f *fleet, t *tenant) func() {
	finish := f.insist("budget", "grant", raise.String(), "--tenant", t.name, "--key-id", mainKey, "--why", t.name)
	return func() {
		finish()
		log, err := admin.Load(rig.Context(f.t), f.Cluster, nil)
		rig.Must(f.t, err)
		person := t.budgets[0]
		for _, entry := range log.Entries() {
			if entry.Kind == admin.Grant && entry.Why == t.name {
				person.granted += raise
			}
		}
	}
}

// rotateKey makes another secret for the main key, with which the round's last callers come.
func rotateKey(f *fleet, t *tenant) func() {
	finish := f.insist("key", "create", "--tenant", t.name, "--key-id", mainKey, "--why", t.name)
	return func() { t.secrets[mainKey] = strings.TrimSpace(finish()) }
}

// pauseTool wants the pause obeyed once the other faults are over, and no longer after a resume.
func pauseTool(f *fleet, t *tenant) func() {
	const tool = "deploy"
	finish := f.insist("tool", "pause", tool, "--tenant", t.name, "--why", t.name)
	expect := func(session string, want events.Action) {
		f.Settle() // the fleet fold pauses the tool, and then tells the session fold
		f.Settle()
		f.Publish(fmt.Sprintf(`{"type":"tool_call","tenant":%q,"session_id":%q,"id":"e","step":1,"call_id":"c","tool":%q,"arguments":{},"await":true}`, t.name, session, tool))
		answer := f.AwaitCommand("an answer", func(c *events.Command) bool { return c.Tenant == t.name && c.SessionID == session })
		if answer.Action != want {
			f.t.Errorf("%s: a call %s got %s, want %s", t.name, session, answer.Action, want)
		}
	}
	return func() {
		finish()
		expect("during the pause", events.Block)
		f.insist("tool", "resume", tool, "--tenant", t.name, "--why", t.name)()
		expect("after the pause", events.Allow)
	}
}
