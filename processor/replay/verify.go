package replay

import (
	"context"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// settleWait is how long Verify lets running processors catch up.
const settleWait = 15 * time.Second

// Difference is a command on which the replay and the control topic disagree.
type Difference struct {
	// Difference is missing (replayed, never published), extra (published, not replayed) or
	// changed (published with other content).
	Difference string          `json:"difference"`
	Offset     *int64          `json:"control_offset,omitzero"`
	Command    *events.Command `json:"command"`
}

// Verdict counts the commands that Verify looked at.
type Verdict struct {
	Matched     int64 `json:"matched"`
	Differences int64 `json:"differences"`
	// Unverifiable ones depend on records that retention has removed or, for as many as OtherRules,
	// on another version of the rules. Pending ones come from events that no processor has
	// checkpointed yet.
	Unverifiable int64 `json:"unverifiable"`
	OtherRules   int64 `json:"other_rules"`
	Pending      int64 `json:"pending"`
}

// expected is a replayed command. The answer to a repeated event has one id and several texts.
type expected struct {
	Command            *events.Command
	Texts              []uint64
	Clock              int64
	Folded, Seen, Told bool `json:",omitzero"`
}

type verifier struct {
	*Topic
	filter   Filter
	expected *table[expected]
	result   *Result
	settled  map[string][]int64
	// lostUntil holds, for each partition of the events topic that has lost its start, when its
	// first record was appended. totalsLost marks those of the totals topic.
	lostUntil      map[int]int64
	totalsLost     map[int]bool
	totalsReplaced bool // the topic was deleted, with the history of every partition
	// earlierTenants holds those whose budgets were folded under another version of the rules.
	earlierTenants map[string]bool
	verdict        Verdict
	report         func(Difference) error
}

// Verify replays both folds as recorded, and compares their commands with the control topic's.
func Verify(ctx context.Context, cluster *stream.Cluster, log *admin.Log, options Options, progress func(done, total int64), report func(Difference) error) (Verdict, error) {
	// Every command below this offset has its cause below the ends that are taken next.
	controlStart, caused, err := cluster.Bounds(ctx, cluster.Topics.Control, 0)
	if err != nil {
		return Verdict{}, err
	}
	// A command may be published after the range in which its cause lies, so all time is folded.
	names := Filter{Tenant: options.Tenant, Session: options.Session}
	topic, err := OpenTopic(ctx, cluster, log, names)
	if err != nil {
		return Verdict{}, err
	}
	topic.Progress = progress
	v := &verifier{Topic: topic, filter: options.Filter, expected: newTable[expected](options.Log), report: report,
		lostUntil: map[int]int64{}, totalsLost: map[int]bool{}, earlierTenants: map[string]bool{}}
	defer v.expected.close()
	settling, cancel := context.WithTimeout(ctx, settleWait)
	defer cancel()
	if log.Upgraded() {
		v.settled, _ = questions.Asker{Cluster: cluster}.Settle(settling) // what is not folded by then is counted as pending
		health, _ := questions.Asker{Cluster: cluster}.Health(settling)
		v.totalsReplaced = health.Lost[cluster.Topics.Totals] != 0
	}

	if err := v.replaySessions(ctx, names, options.Log); err != nil {
		return Verdict{}, err
	}
	defer v.result.Close()
	if err := v.replayFleet(ctx); err != nil {
		return Verdict{}, err
	}
	var controlSince int64
	err = cluster.ReadToEnd(ctx, cluster.Topics.Control, 0, controlStart, func(r *stream.Record) error {
		if controlSince == 0 && controlStart > 0 || view.IsGap(r) {
			controlSince = max(0, r.Time) // a record may be undated
		}
		return v.published(r, r.Offset < caused)
	})
	if err != nil {
		return Verdict{}, err
	}
	if controlStart > 0 && controlSince == 0 {
		controlSince = time.Now().UnixMilli()
	}
	err = v.expected.each(func(x *expected) error {
		switch {
		case x.Seen || !v.inRange(x.Clock):
		case !x.Folded:
			v.verdict.Pending++
		case x.Clock <= controlSince:
			v.verdict.Unverifiable++
		default:
			return v.differs(Difference{Difference: "missing", Command: x.Command}, x.Clock)
		}
		return nil
	})
	return v.verdict, err
}

func (v *verifier) inRange(clock int64) bool {
	return !v.filter.before(clock) && !v.filter.after(clock)
}

func (v *verifier) expect(c *events.Command, clock int64, folded bool) error {
	text, err := events.Control{Command: c}.Encode()
	if err != nil {
		return err
	}
	x, isNew, err := v.expected.edit([]byte(c.ID), 2*len(text))
	if isNew {
		*x = expected{Command: new(*c), Clock: clock, Folded: folded}
	}
	if err == nil {
		x.Texts = append(x.Texts, xxhash.Sum64(text))
	}
	return err
}

// folded returns the offset in each partition below which the processors have published every command.
func (v *verifier) folded(ctx context.Context, group, topic string) (map[int]int64, error) {
	commits, err := v.cluster.Committed(ctx, group, topic)
	offsets := map[int]int64{}
	for partition, commit := range commits {
		offsets[partition] = commit.Next
	}
	for partition, next := range v.settled[topic] {
		offsets[partition] = max(offsets[partition], next)
	}
	return offsets, err
}

func (v *verifier) replaySessions(ctx context.Context, names Filter, log hclog.Logger) error {
	topics := v.cluster.Topics
	folded, err := v.folded(ctx, topics.SessionGroup, topics.Events)
	if err != nil {
		return err
	}
	for _, s := range v.spans {
		if s.lost {
			v.lostUntil[s.partition] = time.Now().UnixMilli()
		}
	}
	history := func(ctx context.Context, fn func(*Entry) error) error {
		return v.input(ctx, func(e *Entry) error {
			if until, lost := v.lostUntil[e.Partition]; lost && e.Clock < until {
				v.lostUntil[e.Partition] = e.Clock
			}
			return fn(e)
		})
	}
	v.result, err = Fold(ctx, history, Options{Filter: names, Log: log, Control: func(c events.Control, e *Entry) error {
		if e.underOtherRules() {
			return nil
		}
		return v.expect(c.Command, e.Clock, e.Offset < folded[e.Partition])
	}})
	return err
}

// published holds one record of the control topic against the replay.
func (v *verifier) published(r *stream.Record, caused bool) error {
	control, _ := events.DecodeControl(r.Value) // what no client can read commands nobody
	c := control.Command
	if c == nil || !v.filter.picks(c.Tenant, c.SessionID) {
		return nil
	}
	text, err := control.Encode()
	if err != nil {
		return err
	}
	x, err := v.expected.find([]byte(c.ID))
	if err != nil || x == nil && (!caused || !v.inRange(r.Time)) {
		return err
	}
	if x, _, err = v.expected.edit([]byte(c.ID), 0); err != nil {
		return err
	}
	d := Difference{Difference: "changed", Offset: new(r.Offset), Command: c}
	same := slices.Contains(x.Texts, xxhash.Sum64(text))
	first := !x.Seen
	if x.Command == nil {
		d.Difference = "extra"
		x.Clock = r.Time
	}
	x.Seen = true
	switch {
	case !v.inRange(x.Clock):
	case same && first:
		v.verdict.Matched++
	case !same && caused && !x.Told:
		x.Told = true
		return v.differs(d, x.Clock)
	}
	return nil
}

// differs reports a difference, unless retention or another version of the rules explains it.
func (v *verifier) differs(d Difference, clock int64) error {
	c, install := d.Command, v.admin.Installation()
	lost := v.totalsReplaced || v.totalsLost[stream.Home(c.Tenant, len(install.Totals))]
	otherRules := v.earlierTenants[c.Tenant]
	if c.SessionID != "" {
		t, err := v.result.sessions.find(session.Key(nil, c.Tenant, c.SessionID))
		if err != nil {
			return err
		}
		lost = clock <= v.lostUntil[stream.Home(c.SessionID, len(install.Events))] || t != nil && t.Partial
		otherRules = t != nil && t.OtherRules
	}
	switch {
	case otherRules && d.Difference == "missing":
		// Only today's rules give it, so there is no command to count.
	case otherRules:
		v.verdict.OtherRules++
		v.verdict.Unverifiable++
	case lost:
		v.verdict.Unverifiable++
	default:
		v.verdict.Differences++
		return v.report(d)
	}
	return nil
}
