// Package agents_test runs other people's agents against a scripted model, with doomstop attached
// in each of the ways that it offers. The programs are heavy, so these tests run one at a time.
package agents_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

const prompt = "Fetch the invoice INV-1."

var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

// A world is a processor and a model. Its spend is one figure, so give each run its own.
type world struct {
	*rig.Rig
	t     *testing.T
	url   string // the processor's, for DOOMSTOP_URL
	model *model.Model
}

// newWorld starts a processor with a policy, which may be empty, and a model with a script, which
// may be nil. The test fails if the model has to refuse a request.
func newWorld(t *testing.T, policy string, script model.Script) *world {
	t.Helper()
	rig.Need(t, "node", "python3")
	w := &world{Rig: broker.Rig(t, topics.Layout{Partitions: 2}), t: t}
	w.model = model.Start(t, model.Options{Script: script})
	t.Cleanup(func() {
		if err := w.model.Err(); err != nil {
			t.Error(err)
		}
	})
	var flags []string
	if policy != "" {
		flags = []string{"--policy", rig.File(t, "policy.yaml", policy)}
	}
	w.url = w.Processor(t.TempDir(), flags...).URL()
	return w
}

// direct is the model itself, with no gateway before it.
func (w *world) direct() programs.Endpoint { return programs.Endpoint{URL: w.model.URL} }

// awaitStop waits until a session is stopped for a reason.
func (w *world) awaitStop(reason events.Reason) *events.Command {
	w.t.Helper()
	return w.AwaitCommand("a stop for "+string(reason), func(c *events.Command) bool {
		return c.Action == events.Stop && c.Reason == reason
	})
}

// spent returns what doomstop has charged to the tenant "default" for all that has reached it.
func (w *world) spent() events.Money {
	w.t.Helper()
	w.Settle()
	for line := range strings.Lines(w.Run("budget", "show", "--tenant", "default", "--format", "json")) {
		if !gjson.Get(line, "key_id").Exists() {
			amount, err := events.ParseMoney(gjson.Get(line, "spent_usd").Raw)
			rig.Must(w.t, err)
			return amount
		}
	}
	return 0
}

// awaitCharged waits until doomstop has charged the model's own bill, to the nano-dollar.
func (w *world) awaitCharged() {
	w.t.Helper()
	bill := w.model.Bill()
	if bill == 0 {
		w.t.Fatal("the model has billed nothing")
	}
	var spent events.Money
	defer func() { w.t.Logf("the model billed $%s, and doomstop charged $%s", bill, spent) }()
	rig.Eventually(w.t, "the bill to be charged", func() bool {
		spent = w.spent()
		return spent >= bill
	})
	rig.Equal(w.t, spent, bill)
}
