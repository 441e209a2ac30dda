package runtime

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/state/changelog"
)

var schedules = flag.Int("schedules", usually(300, 1000), "fault schedules to simulate")

// usually chooses between the size of a test in a quick run and in a full one.
func usually(quick, full int) int {
	if os.Getenv("DOOMSTOP_TEST_FULL") == "1" {
		return full
	}
	return quick
}

const simulatedPolicy = "max_cost_usd: 1\nsession_ttl: 30s\nbudgets: [{key_id: '*', limit_usd: 1.5}, {limit_usd: 1000, limit_reset: daily}]\n"

// fill writes a history with loops, caps, expiry, misplaced and unreadable records, a change of
// policy and operator actions. Most events have no id, so folding one twice would show.
func (w *world) fill(seed uint64) {
	r, ctx, c := rand.New(rand.NewPCG(seed, 2)), w.t.Context(), &client{world: w}
	parse := func(text string) *policy.Policy {
		p, err := policy.Parse("policy", text)
		w.must(err)
		return p
	}
	log := w.admin()
	w.inputAt = w.now.UnixMilli() - 600_000
	w.must(log.Install(ctx, parse(simulatedPolicy), "test", ""))
	steps := map[int]int{}
	for turn := range 70 {
		w.inputAt += 1000
		n := r.IntN(6) + turn/35*r.IntN(2)*6
		if n < 2 && turn > 30 {
			n += 2 // so that these two expire
		}
		steps[n]++
		id, query, status := fmt.Sprint("s", n), steps[n], "ok"
		if n%2 == 0 {
			query, status = 0, "error"
		}
		head := fmt.Sprintf(`{"session_id":%q,"key_id":"k%d","step":%d,"call_id":"c%d",`, id, n%3, steps[n], steps[n])
		partition := (stream.Home(id, homes) + n%5/4) % homes
		for _, rest := range []string{
			fmt.Sprintf(`"type":"usage","cost_usd":0.%02d}`, 1+r.IntN(25)),
			fmt.Sprintf(`"type":"tool_call","tool":"t","arguments":{"q":%d},"id":"e%d","await":%t}`, query, turn, turn%4 == 0),
			fmt.Sprintf(`"type":"tool_result","status":%q,"output":"%d"}`, status, query),
		} {
			w.must(c.Publish(ctx, w.topics.Events, partition, []stream.Record{{Value: []byte(head + rest)}}))
		}
		switch s3 := []admin.Session{{Tenant: events.Default, ID: "s3"}}; turn {
		case 10:
			w.must(c.Publish(ctx, w.topics.Events, partition, []stream.Record{{Value: []byte("{")}}))
		case 20:
			w.must(log.Submit(ctx, admin.Entry{Kind: admin.Stop, Sessions: s3}))
		case 30:
			_, err := log.Apply(ctx, parse(simulatedPolicy+"max_steps: 9\n"), "test", "")
			w.must(err)
		case 40:
			w.must(log.Submit(ctx, admin.Entry{Kind: admin.Resume, Sessions: s3, Amount: events.Dollar}))
		}
	}
	// The author of this one died before writing its markers.
	w.must(log.Submit(ctx, admin.Entry{Kind: admin.Stop, Sessions: []admin.Session{{Tenant: events.Default, ID: "late"}}}))
	for _, l := range append(slices.Clone(w.logs[w.topics.Events]), w.logs[w.topics.Totals]...) {
		l.Records = l.Records[:len(l.Records)-1]
	}
}

// outcome is what must not depend on faults: commands, dead letters, sessions and spend. It is
// read from the topics alone.
func (w *world) outcome() map[string]string {
	found := map[string]string{}
	for _, r := range w.logs[w.topics.Control][0].Records {
		control, err := events.DecodeControl(r.Value)
		w.must(err)
		if c := control.Command; c != nil {
			found[fmt.Sprintf("%s %s %s%s %s %s", c.Action, c.Reason, c.SessionID, c.KeyID, c.Step, c.ID)] = ""
		}
	}
	for _, r := range w.logs[w.topics.Dead][0].Records {
		found["dead letter "+string(r.Value)] = ""
	}
	for _, kind := range foldKinds(w.topics) {
		for p := range w.logs[kind.input] {
			stored := changelog.Log{Kafka: &client{world: w}, Topic: kind.changelog, Partition: p}
			values, encoded, err := stored.Load(w.t.Context())
			w.must(err)
			at, err := decodePosition(encoded)
			w.must(err)
			for key, value := range values {
				var stored struct {
					Account struct{ Balance escrow.Balance }
				}
				if kind.name == "fleet" && strings.HasPrefix(key, "day") {
					var stored struct{ Day fleet.DaySpend }
					w.must(json.Unmarshal(value, &stored, json.MatchCaseInsensitiveNames(true)))
					found[fmt.Sprintf("day %q", key)] = fmt.Sprint(stored.Day.Hours)
				} else if kind.name == "fleet" && strings.HasPrefix(key, "spend") {
					w.must(json.Unmarshal(value, &stored, json.MatchCaseInsensitiveNames(true)))
					found[fmt.Sprintf("spend %q", key)] = fmt.Sprint(stored.Account.Balance.Windows)
				} else if kind.name == "session" && key[0] == sessionTag {
					var s session.State
					w.must(s.Decode(value))
					if s.Expired(at.Clock) {
						continue // a rewrite may or may not have shrunk it
					}
					s.NoteOffset(session.UnknownOffset) // repeated records move the offsets
					found[fmt.Sprintf("session %q", key)] = fmt.Sprintf("%x", s.Encode(nil))
				}
			}
		}
	}
	return found
}

func copyDisk(w *world, from *vfs.MemFS) *vfs.MemFS {
	to := vfs.NewMem()
	_, err := vfs.Clone(from, to, "data", "data")
	w.must(err)
	return to
}

// suffer runs two processes through a schedule of faults.
func (w *world) suffer() {
	nodes := []*node{w.addNode(), w.addNode()}
	nodes[0].ownAll()
	w.faulty = true
	for range 300 + w.rand.IntN(900) {
		w.stumble(nodes)
	}
	nodes[0].crash()
	for _, land := range w.late {
		land()
	}
	w.settle(nodes[1])
	w.checkRows(nodes[1])
}

// checkRows holds the rows that a settled node would list to the sessions in the changelog.
func (w *world) checkRows(n *node) {
	for p := range homes {
		a := n.owner(foldKinds(w.topics)[0], p)
		values, _, err := changelog.Log{Kafka: &client{world: w}, Topic: w.topics.SessionChangelog, Partition: p}.Load(w.t.Context())
		w.must(err)
		want := map[string]string{}
		for key, value := range values {
			row, err := sessionRow([]byte(key), value)
			w.must(err)
			if row != nil {
				want[key] = string(row)
			}
		}
		rows, err := a.store.Rows([]byte{sessionTag})
		w.must(err)
		got := map[string]string{}
		w.must(rows.Each([]byte{sessionTag}, func(key, row []byte) bool {
			got[string(key)] = string(row)
			return true
		}))
		rows.Close()
		if !maps.Equal(got, want) {
			w.t.Fatalf("the promise is broken: partition %d lists %q, and stores %q", p, got, want)
		}
	}
}

// stumble gives one of two processes a turn, or a fault.
func (w *world) stumble(nodes []*node) {
	i := w.rand.IntN(2)
	n, other := nodes[i], nodes[1-i]
	switch lot := w.rand.IntN(1000); {
	case lot < 6 && n.store != nil:
		n.crash()
		w.counts["crash"]++
		if w.chance("wiped disk", 30) {
			n.disk = vfs.NewMem()
		} else if w.chance("stale disk", 40) {
			n.disk = copyDisk(w, n.backup)
		} else {
			n.backup = copyDisk(w, n.disk)
		}
		nodes[w.rand.IntN(2)].ownAll()
	case lot < 20 && len(n.actors) > 0:
		a := n.actors[w.rand.IntN(len(n.actors))]
		a.asleep = w.rand.IntN(80)
		w.counts["paused owner"]++
		other.own(a.kind, a.partition)
	case lot < 30 && len(n.actors) > 0:
		// The group has noticed the second owner.
		if a := n.actors[w.rand.IntN(len(n.actors))]; other.owner(a.kind, a.partition) != nil {
			a.kill()
			n.actors = slices.DeleteFunc(n.actors, func(b *actor) bool { return a == b })
		}
	case lot < 33:
		n.own(foldKinds(w.topics)[0], w.rand.IntN(homes))
	case lot < 70 && len(w.late) > 0:
		j := w.rand.IntN(len(w.late))
		w.late[j]()
		w.late = slices.Delete(w.late, j, j+1)
	default:
		if actors := append(slices.Clone(n.actors), other.actors...); len(actors) > 0 {
			w.turn(actors[w.rand.IntN(len(actors))])
		}
	}
}

func TestSimulatedFaultsChangeNothing(t *testing.T) {
	const perHistory = 50
	if testing.Short() {
		*schedules = perHistory
	}
	counts := map[string]int{}
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	for history := range uint64(*schedules / perHistory) {
		calm := newWorld(t, 0)
		calm.fill(history)
		input, err := json.Marshal(map[string][]*partitionLog{calm.topics.Events: calm.logs[calm.topics.Events], calm.topics.Totals: calm.logs[calm.topics.Totals]})
		calm.must(err)
		calm.fixedAdmin = calm.admin()
		calm.settle(calm.addNode())
		calm.close()
		want := calm.outcome()
		for _, kind := range []string{"block doom_loop", "stop budget_exhausted", "stop operator late", "resume operator", "dead letter", "session"} {
			if !slices.ContainsFunc(slices.Collect(maps.Keys(want)), func(key string) bool { return strings.HasPrefix(key, kind) }) {
				t.Fatalf("history %d has no %s", history, kind)
			}
		}
		for seed := history * perHistory; seed < (history+1)*perHistory; seed++ {
			// Each is a test of its own, so that the others go on after one in which a worker has halted.
			t.Run(fmt.Sprint("schedule ", seed), func(t *testing.T) {
				w := newWorld(t, seed)
				w.inputAt = calm.inputAt
				w.fixedAdmin = calm.fixedAdmin
				w.must(json.Unmarshal(input, &w.logs))
				w.suffer()
				w.close()
				got := w.outcome()
				for _, both := range []map[string]string{want, got} {
					for key := range both {
						a, wanted := want[key]
						if b, found := got[key]; a != b || wanted != found {
							t.Fatalf("the promise is broken by schedule %d: %s\nwithout faults (%t): %s\nwith them (%t): %s", seed, key, wanted, a, found, b)
						}
					}
				}
				for what, n := range w.counts {
					counts[what] += n
				}
			})
		}
	}
	t.Log(counts)
	for _, what := range []string{"crash", "paused owner", "late write", "lost write", "repeated write", "stale disk", "wiped disk", "trim", "superseded", "commit read", "lost commit"} {
		if counts[what] < *schedules/4 {
			t.Errorf("%s happened only %d times", what, counts[what])
		}
	}
}

// The simulation is only worth something if it fails when the protocol is broken.
func TestSimulationCatchesBrokenProtocols(t *testing.T) {
	expectBroken(t, "TestSimulatedFaultsChangeNothing", map[string][]string{
		"readers take a checkpoint at any offset": {"../../state/changelog/read.go", "p.expected != record.Offset", "false"},
		"writers take any acknowledgement":        {"../../state/changelog/write.go", "landed != w.part.expected", "false"},
		"the checkpoint goes before its totals":   {"publish.go", "w.publish(ctx, true)", "w.publish(ctx, false)"},
		"a checkpoint's states go on changing":    {"../../state/store/checkpoint.go", "p.changes = changes{}", "defer func() { p.changes.byHash = maps.Clone(p.writing.byHash) }()", `import "context"`, `import ("context"; "maps")`},
		"more is called published than is":        {"restore.go", "w.published = commit.Next", "w.published = commit.Next + 6"},
	})
}
