package processor

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/fleet"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/state"
	"github.com/doomstop/doomstop/state/codec"
)

var newFixture = flag.String("new-fixture", "", "write this release's topics and store to a new folder under testdata")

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
		changelog := state.Changelog{Log: &client{world: w}, Topic: w.topics.SessionChangelog, Partition: p}
		values, _, err := changelog.Scan(w.t.Context(), func(key, _ []byte) bool { return key[0] == sessionTag })
		w.must(err)
		for key, value := range values {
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
		b, err := fleet.DecodeBalance(r.Value)
		w.must(err)
		spent[b.KeyID] = fmt.Sprintf("account %s/%s: $%s\n", b.Tenant, b.KeyID, b.Windows[policy.Never].Spent)
	}
	return strings.Join(slices.Sorted(slices.Values(slices.AppendSeq(lines, maps.Values(spent)))), "")
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("a release that changes a stored format adds a fixture with -new-fixture testdata/vN, and keeps the old ones")
	}
	w := newWorld(t, 1)
	w.must(os.Mkdir(*newFixture, 0o755))
	w.fill(1)
	w.loop(1)
	w.loop(2)
	n := w.addNode()
	w.settle(n)
	for _, a := range n.actors {
		w.must(a.store.Save(0))
	}
	n.crash()
	topics, err := json.Marshal(w.logs, json.Deterministic(true), json.FormatNilSliceAsNull(true), json.OmitZeroStructFields(true), jsontext.WithIndent(""))
	w.must(err)
	w.must(os.WriteFile(*newFixture+"/topics.json", topics, 0o644))
	_, err = vfs.Clone(n.disk, vfs.Default, "data/state", *newFixture+"/store")
	w.must(err)
	w.loop(3)
	w.settle(n)
	w.must(os.WriteFile(*newFixture+"/after.txt", []byte(w.summaries()), 0o644))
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
	for _, dir := range []string{"testdata/v1"} {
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
				w.loop(3)
				w.settle(n)
				want, err := os.ReadFile(dir + "/after.txt")
				w.must(err)
				if got := w.summaries(); got != string(want) {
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
