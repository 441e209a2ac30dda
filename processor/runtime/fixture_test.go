package runtime

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/state/changelog"
	"github.com/doomstop/doomstop/state/codec"
)

// loop is the nth step of a session that repeats a failing call.
func (w *world) loop(n int) {
	for _, rest := range []string{`"usage","cost_usd":0.25`, `"tool_call","tool":"t","arguments":{"q":"x"}`, `"tool_result","status":"error","output":"took 5ms"`} {
		value := fmt.Appendf(nil, `{"session_id":"kept","key_id":"kept","step":%d,"call_id":"c%d","type":%s}`, n, n, rest)
		w.must((&client{world: w}).Publish(w.t.Context(), w.topics.Events, stream.Home("kept", homes), []stream.Record{{Value: value}}))
	}
}

// summaries describes every session and account in words that no format changes.
func (w *world) summaries() string {
	var lines []string
	for p := range homes {
		stored := changelog.Log{Kafka: &client{world: w}, Topic: w.topics.SessionChangelog, Partition: p}
		values, _, err := stored.Load(w.t.Context())
		w.must(err)
		for key, value := range values {
			if key[0] != sessionTag {
				continue
			}
			var s session.State
			w.must(s.Decode(value))
			if s.Expired(w.inputAt) {
				continue
			}
			_, id := session.SplitKey(key)
			sum := s.Summary()
			lines = append(lines, fmt.Sprintf("session %s: %d steps, %d calls, $%s, stopped %t\n", id, sum.Steps, sum.ToolCalls, sum.Cost, sum.Stopped))
		}
	}
	spent := map[string]string{}
	for _, r := range w.logs[w.topics.Balances][0].Records {
		b, err := escrow.DecodeBalance(r.Value)
		w.must(err)
		spent[string(r.Key)] = fmt.Sprintf("account %s/%s: $%s\n", b.Tenant, b.KeyID, b.Windows[escrow.Never].Spent)
	}
	return strings.Join(slices.Sorted(slices.Values(slices.AppendSeq(lines, maps.Values(spent)))), "")
}

// loopOn carries on from the first fixture, which has no sequel.
func (w *world) loopOn(n *node, _ string) string {
	w.loop(3)
	w.settle(n)
	return w.summaries()
}

// fixtureAge is later than any record of a fixture, from its last event.
const fixtureAge = time.Minute

// playSequel folds the events that follow a fixture, and then lets two days pass. It describes what
// came of both.
func (w *world) playSequel(n *node, dir string) string {
	sequel, err := os.ReadFile(dir + "/sequel.jsonl")
	w.must(err)
	stored := len(w.logs[w.topics.Control][0].Records)
	w.now = time.UnixMilli(w.inputAt).Add(fixtureAge)
	w.longestTurn = 10 * time.Millisecond
	w.inputAt += 1000
	w.publish(slices.Collect(strings.Lines(string(sequel)))...)
	w.settle(n)
	told := w.summaries() + w.credit()

	w.now = w.now.Add(48 * time.Hour)
	w.must((&client{world: w}).Publish(w.t.Context(), w.topics.Totals, 0, []stream.Record{{}}))
	w.settle(n)
	return told + w.controlSince(stored)
}

func (w *world) publish(lines ...string) {
	for _, line := range lines {
		value := []byte(strings.TrimSpace(line))
		w.must((&client{world: w}).Publish(w.t.Context(), w.topics.Events, stream.Home(events.SessionOf(value), homes), []stream.Record{{Value: value}}))
	}
}

// credit describes the grants and the allowances.
func (w *world) credit() string {
	lines := map[string]string{}
	for _, r := range w.logs[w.topics.Balances][0].Records {
		b, err := escrow.DecodeBalance(r.Value)
		w.must(err)
		line := ""
		if granted := b.Windows[escrow.Never].Granted; granted > 0 {
			line = fmt.Sprintf("grant to %s/%s: $%s\n", b.Tenant, b.KeyID, granted)
		}
		for _, gateway := range slices.Sorted(maps.Keys(b.Allowances)) {
			held := b.Allowances[gateway].Held() + b.Unaccounted(gateway, time.UnixMilli(b.Clock))
			line += fmt.Sprintf("allowance of %s on %s/%s: $%s\n", gateway, b.Tenant, b.KeyID, held)
		}
		lines[string(r.Key)] = line
	}
	return strings.Join(slices.Sorted(maps.Values(lines)), "")
}

// controlSince describes the blocks, stops and resumes after some records of the control topic, and
// the ends of the alerts that those records left open.
func (w *world) controlSince(stored int) string {
	var lines []string
	open := map[string]bool{}
	for i, r := range w.logs[w.topics.Control][0].Records {
		control, err := events.DecodeControl(r.Value)
		w.must(err)
		switch c, a := control.Command, control.Alert; {
		case i < stored && a != nil:
			open[a.Incident] = a.Status == events.Firing
		case i < stored:
		case a != nil && a.Status == events.Resolved && open[a.Incident]:
			lines = append(lines, fmt.Sprintf("end of alert %s %s/%s\n", a.Name, a.Tenant, a.KeyID+a.Tool+a.Model))
		case c != nil && slices.Contains([]events.Action{events.Block, events.Stop, events.Resume}, c.Action):
			lines = append(lines, fmt.Sprintf("%s of %s/%s/%s for %s\n", c.Action, c.Tenant, cmp.Or(c.SessionID, c.KeyID), c.AgentID, c.Reason))
		}
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "")
}

func openFixture(t *testing.T, dir string) *world {
	w := newWorld(t, 1)
	topics, err := os.ReadFile(dir + "/topics.json")
	w.must(err)
	w.logs = nil
	w.must(json.Unmarshal(topics, &w.logs))
	w.inputAt = w.logs[w.topics.Events][0].Records[len(w.logs[w.topics.Events][0].Records)-1].Time
	// Without the old input, nothing can pass for restored by being folded again.
	for _, l := range append(slices.Clone(w.logs[w.topics.Events]), w.logs[w.topics.Totals]...) {
		l.Start, l.Records = l.end(), nil
	}
	return w
}

func TestEveryReleasedFormatOpens(t *testing.T) {
	for dir, carryOn := range map[string]func(*world, *node, string) string{"testdata/v1": (*world).loopOn, "testdata/v2": (*world).playSequel} {
		for _, from := range []string{"changelog", "store", "both"} {
			t.Run(dir+"/"+from, func(t *testing.T) {
				w := openFixture(t, dir)
				n := w.addNode()
				if from != "changelog" {
					_, err := vfs.Clone(vfs.Default, n.disk, dir+"/store", "data/state")
					w.must(err)
				}
				if from == "store" {
					w.logs[w.topics.SessionChangelog], w.logs[w.topics.FleetChangelog] = []*partitionLog{{}, {}}, []*partitionLog{{}}
				}
				got := carryOn(w, n, dir)
				w.checkRows(n)
				want, err := os.ReadFile(dir + "/after.txt")
				w.must(err)
				if got != string(want) {
					t.Errorf("got\n%s\nwant\n%s", got, want)
				}
				if !slices.ContainsFunc(slices.Collect(maps.Keys(w.outcome())), func(key string) bool { return strings.HasPrefix(key, "block doom_loop keptkept 3") }) {
					t.Error("the stored streak did not lead to a block")
				}
			})
		}
	}
}

func TestANewerChangelogIsRefusedByName(t *testing.T) {
	w := openFixture(t, "testdata/v1")
	record := &w.logs[w.topics.SessionChangelog][0].Records[0]
	record.Value = append([]byte{9}, bytes.Clone(record.Value[1:])...)
	n := w.addNode()
	n.own(foldKinds(w.topics)[0], 0)
	a := n.actors[0]
	for range 20 {
		a.resume()
	}
	if !errors.Is(a.err, codec.ErrNewer) || !strings.Contains(a.err.Error(), "the changelog has format version 9") {
		t.Errorf("got %v", a.err)
	}
}
