package runtime

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
)

// views returns what a reader makes of the derived topics, and the dead letters.
func (w *world) views() map[string]string {
	found := map[string]string{}
	latest := map[string][2]int64{}
	keep := func(key string, order [2]int64, value any) {
		if known := latest[key]; slices.Compare(order[:], known[:]) >= 0 {
			latest[key] = order
			found[key] = fmt.Sprint(value)
		}
	}
	for _, r := range w.logs[w.topics.Stops][0].Records {
		control, err := events.DecodeControl(r.Value)
		w.must(err)
		keep("stop "+string(r.Key), [2]int64{control.Command.Seq}, control.Command.ID)
	}
	for _, r := range w.logs[w.topics.Balances][0].Records {
		balance, err := escrow.DecodeBalance(r.Value)
		w.must(err)
		keep("balance "+string(r.Key), [2]int64{balance.Seq}, balance.Lifetime())
	}
	for _, r := range w.logs[w.topics.Spend][0].Records {
		day, err := fleet.DecodeDaySpend(r.Value)
		w.must(err)
		keep("spend "+string(r.Key), [2]int64{day.Clock, day.Seq}, []any{day.Hours, day.Lost})
	}
	for _, r := range w.logs[w.topics.Dead][0].Records {
		found["dead letter "+string(r.Value)] = ""
	}
	return found
}

func (w *world) nameTopics() {
	w.ids = topicIDs{}
	w.down = map[string]bool{}
	for _, name := range w.topics.All() {
		w.ids[name] = "first"
	}
}

// Topics are deleted or take no writes, amid crashes and second owners.
func TestLostAndStuckTopicsChangeNothing(t *testing.T) {
	t.Parallel()
	calm := newWorld(t, 0)
	calm.fill(0)
	calm.settle(calm.addNode())
	for seed := range uint64(20) {
		w := newWorld(t, seed)
		w.nameTopics()
		w.fill(0)
		w.fixedAdmin = w.admin()
		nodes := []*node{w.addNode(), w.addNode()}
		nodes[0].ownAll()
		// The ids are in the first checkpoints before any topic is lost.
		for slices.ContainsFunc(nodes[0].actors, func(a *actor) bool { return a.fold == nil || !a.store.Checkpointed() }) {
			w.turn(nodes[0].actors[w.rand.IntN(len(nodes[0].actors))])
		}
		w.faulty = true
		derived := []string{w.topics.Totals, w.topics.Stops, w.topics.Balances, w.topics.Spend, w.topics.Dead}
		for turn := range 2000 {
			name := derived[w.rand.IntN(len(derived))]
			switch lot := w.rand.IntN(400); {
			case lot == 0 && name != w.topics.Dead:
				w.logs[name] = []*partitionLog{{}}
				w.ids[name] = stream.TopicID(fmt.Sprint(turn))
			case lot < 3:
				w.down[name] = !w.down[name]
			default:
				w.stumble(nodes)
			}
		}
		clear(w.down)
		nodes[0].crash()
		w.settle(nodes[1])
		if got, want := w.views(), calm.views(); !maps.Equal(got, want) || len(want) < 10 {
			t.Fatalf("schedule %d leaves\n%q\nand no fault leaves\n%q", seed, got, want)
		}
		w.close()
	}
}

func TestCommandsAndCheckpointsGoOnWhileEveryOtherTopicIsDown(t *testing.T) {
	t.Parallel()
	sessionCommands := func(w *world) (ids []string) {
		for _, r := range w.logs[w.topics.Control][0].Records {
			if control, _ := events.DecodeControl(r.Value); control.Command != nil && control.Command.SessionID != "" {
				c := control.Command
				ids = append(ids, fmt.Sprint(c.SessionID, c.Step, c.Action, c.Time))
			}
		}
		slices.Sort(ids)
		return slices.Compact(ids)
	}
	calm := newWorld(t, 0)
	calm.fill(0)
	calm.settle(calm.addNode())

	w := newWorld(t, 0)
	w.fill(0)
	w.down = map[string]bool{w.topics.Totals: true, w.topics.Dead: true}
	n := w.addNode()
	n.ownAll()
	for turn := range 5000 {
		w.turn(n.actors[turn%homes])
	}
	if got, want := sessionCommands(w), sessionCommands(calm); !slices.Equal(got, want) {
		t.Fatalf("%d commands of %d", len(got), len(want))
	}
	for _, a := range n.actors[:homes] {
		if a.outbox.Bytes() > 0 || a.pastCheckpoint() > 0 || a.outbox.Stuck()[w.topics.Totals] < time.Minute {
			t.Errorf("%d bytes in memory, %d records past the checkpoint, and stuck are %v", a.outbox.Bytes(), a.pastCheckpoint(), a.outbox.Stuck())
		}
	}
	n.crash()
	clear(w.down)
	w.settle(w.addNode())
	if got, want := w.views(), calm.views(); !maps.Equal(got, want) {
		t.Fatalf("got\n%q\nwant\n%q", got, want)
	}
}

func TestAWorkerThatFallsBehindShowsItThoughItMoves(t *testing.T) {
	var h health
	began := time.Unix(1000, 0)
	at := func(second int64) time.Time { return began.Add(time.Duration(second) * time.Second) }
	for second := range int64(100) { // ten records come each second, and five are folded
		h.noteProgress(at(second), 5*second, 10*second)
	}
	if wait := at(99).Sub(h.answered()); wait < 49*time.Second || !h.moving(at(100)) || h.moving(at(130)) {
		t.Errorf("the oldest record has waited for 49 s, and it says %s", wait)
	}
	for second := int64(100); second < 200; second++ { // it stays a second behind, and never reaches the end
		h.noteProgress(at(second), 10*second-10, 10*second)
	}
	if wait := at(199).Sub(h.answered()); wait > time.Second {
		t.Errorf("it says %s", wait)
	}
}
