package upgrade_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

// load keeps a fleet busy. In each round a new session begins to loop, the five before it take
// their next step, and some healthy sessions do new work.
type load struct {
	*world
	rounds, steps atomic.Int64
	last          atomic.Int64 // the round in which the last session begins, once that is known
}

const healthySessions = 10

func (l *load) run(ctx context.Context) error {
	pace := rate.NewLimiter(rate.Every(20*time.Millisecond), 1)
	for round := 1; ; round++ {
		last := int(l.last.Load())
		if last != 0 && round >= last+6 {
			return nil
		}
		if err := pace.Wait(ctx); err != nil {
			return err
		}
		for begun := max(1, round-5); begun <= round && (last == 0 || begun <= last); begun++ {
			if err := l.send(ctx, fmt.Sprint("stuck-", begun), round-begun+1, `{"id":1}`, timedOut); err != nil {
				return err
			}
		}
		for n := range healthySessions {
			if err := l.send(ctx, fmt.Sprint("healthy-", n), round, fmt.Sprintf(`{"page":%d}`, round), `"status":"ok"`); err != nil {
				return err
			}
		}
		l.rounds.Store(int64(round))
	}
}

func (l *load) send(ctx context.Context, session string, n int, arguments, result string) error {
	var batch []stream.Record
	for _, line := range step(session, n, arguments, result) {
		batch = append(batch, stream.Record{Key: []byte(session), Value: []byte(line)})
	}
	l.steps.Add(1)
	return l.Cluster.Publish(ctx, l.Topics.Events, stream.Home(session, 6), batch)
}

// guarded waits until a session that begins from now on has been stopped.
func (l *load) guarded() {
	session := fmt.Sprint("stuck-", l.rounds.Load()+2)
	l.AwaitCommand("the stop of "+session, func(c *events.Command) bool { return c.SessionID == session && c.Action == events.Stop })
}

func TestARollingUpgradeUnderLoadOnApacheKafka(t *testing.T) { eachRelease(t, rollUnderLoad) }

func rollUnderLoad(t *testing.T, r release) {
	rig.Need(t, "java", "mvn")
	w := newWorld(t, r, func() (*rig.Broker, error) { return rig.StartApache(kafka.Options{}) })
	flags := []string{"--policy", rig.File(t, "policy.yaml", "max_steps: off\nmax_cost_usd: off\nbudgets: [{key_id: k, limit_usd: 1000000}]")}
	dirs := []string{t.TempDir(), t.TempDir(), t.TempDir()}
	var processors []*rig.Process
	for _, dir := range dirs {
		processors = append(processors, w.oldProcessor(dir, flags...))
	}
	for _, p := range processors {
		p.URL()
	}
	l := &load{world: w}
	loading, ctx := errgroup.WithContext(t.Context())
	loading.Go(func() error { return l.run(ctx) })
	l.guarded()

	for i, dir := range dirs {
		processors[i].Stop()
		processors[i] = w.Processor(dir, flags...)
		processors[i].URL()
		l.guarded()
		if i == 0 {
			w.Run("session", "stop", "manual", "--tenant", "default", "--why", "in the middle")
			w.Start("policy", "apply", rig.File(t, "policy.yaml", "")).Fails("earlier release")
		}
	}
	last := l.rounds.Load() + 20
	l.last.Store(last)
	rig.Must(t, loading.Wait())

	told := w.told()
	for begun := range last {
		rig.Equal(t, told[fmt.Sprint("stuck-", begun+1)], ladder)
	}
	rig.Equal(t, told["manual"], "stop")
	rig.Equal(t, len(told), int(last)+1)
	rig.Equal(t, w.spent("k"), events.Money(l.steps.Load())*stepCost)
	healthy := records[totals](t, w.Run("session", "show", "healthy-0", "--format", "json"), "session")
	rounds := int(l.rounds.Load())
	rig.Equal(t, healthy, []totals{{ID: "healthy-0", Steps: rounds, Cost: events.Money(rounds) * stepCost}})
	rig.Contains(t, w.Run("replay", "--verify"), "0 differences")
	t.Logf("%d steps, and %d sessions stopped", l.steps.Load(), last)
	for _, p := range processors {
		p.Stop()
	}
}
