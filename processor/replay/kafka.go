package replay

import (
	"context"
	"errors"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
)

// Topic is the events topic as a history, up to the ends that it had when it was opened.
type Topic struct {
	// Progress, if set, hears how many records have been read, and of how many.
	Progress func(done, total int64)

	cluster *stream.Cluster
	admin   *admin.Log
	filter  Filter
	spans   []span
}

// span is the part of a partition that is read.
type span struct {
	partition int
	from, to  int64
	// skips is whether records were folded below from, and lost whether they might matter.
	skips, lost bool
}

// OpenTopic finds what to read: every partition, or for one session only its home. Each is read
// from its start, so that sessions are folded from theirs.
func OpenTopic(ctx context.Context, cluster *stream.Cluster, log *admin.Log, filter Filter) (*Topic, error) {
	t := &Topic{cluster: cluster, admin: log, filter: filter}
	starts := log.Installation().Events
	for p := range starts {
		if filter.Session != "" && p != stream.Home(filter.Session, len(starts)) {
			continue
		}
		s, err := openSpan(ctx, cluster, cluster.Topics.Events, p, starts[p])
		if err != nil {
			return nil, err
		}
		t.spans = append(t.spans, s)
	}
	return t, nil
}

// Range is the offsets of a partition from From up to, but not including, To.
type Range struct{ From, To int64 }

// OpenSession is OpenTopic for the filter's one session, whose events and operator actions are
// known to lie in some ranges of its home partition. The ranges must be in order.
func OpenSession(ctx context.Context, cluster *stream.Cluster, log *admin.Log, filter Filter, ranges ...Range) (*Topic, error) {
	starts := log.Installation().Events
	home := stream.Home(filter.Session, len(starts))
	whole, err := openSpan(ctx, cluster, cluster.Topics.Events, home, starts[home])
	t := &Topic{cluster: cluster, admin: log, filter: filter}
	var read int64
	for _, r := range ranges {
		s := whole.within(Range{From: max(r.From, read), To: r.To})
		if s.from < s.to {
			t.spans = append(t.spans, s)
			read = s.to
		}
	}
	return t, err
}

// within narrows a span to a range before which nothing matters.
func (s span) within(r Range) span {
	if r.From > s.from {
		s.from = r.From
		s.skips = true
		s.lost = false
	}
	s.to = min(s.to, r.To)
	return s
}

func openSpan(ctx context.Context, cluster *stream.Cluster, topic string, partition int, installed int64) (span, error) {
	start, end, err := cluster.Bounds(ctx, topic, partition)
	cut := start > installed
	return span{partition: partition, from: max(start, installed), to: end, skips: cut, lost: cut}, err
}

var errEnough = errors.New("the rest is past the range")

// read passes on the records of a span that are not markers, and the entries that markers apply.
func (t *Topic) read(ctx context.Context, topic string, s span, cursor *intake.Cursor, entry func(*admin.Entry, *stream.Record) error, record func(*stream.Record) error) error {
	*cursor = intake.Cursor{Applied: 1}
	err := t.cluster.Read(ctx, topic, s.partition, s.from, s.to, func(r *stream.Record) error {
		if cursor.Clock == 0 && s.skips {
			if err := cursor.SkipTo(ctx, t.admin, r); err != nil {
				return err
			}
		}
		due, marker, err := cursor.Advance(ctx, t.admin, r)
		switch {
		case t.filter.after(cursor.Clock):
			return errEnough
		case errors.Is(err, intake.ErrBadMarker):
			return nil
		case !marker:
			return record(r)
		}
		for i := 0; i < len(due) && err == nil; i++ {
			err = entry(due[i], r)
		}
		return err
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// History reads the events with the policies and operator actions as they were recorded, and then the audit.
func (t *Topic) History(ctx context.Context, fn func(*Entry) error) error {
	recording := recording{cluster: t.cluster, filter: t.filter}
	defer recording.close()
	audit := auditReader{Topic: t, fn: fn}
	err := t.input(ctx, func(e *Entry) error {
		if err := recording.attach(ctx, e); err != nil {
			return err
		}
		audit.note(e)
		return fn(e)
	})
	if err != nil {
		return err
	}
	return audit.read(ctx)
}

// input is History without any recorded command or audit line.
func (t *Topic) input(ctx context.Context, fn func(*Entry) error) error {
	var done, total int64
	for _, s := range t.spans {
		total += max(0, s.to-s.from)
	}
	homes := len(t.admin.Installation().Events)
	for _, s := range t.spans {
		var cursor intake.Cursor
		var pauses intake.Pauses
		var first int64
		router := intake.Router{Partition: s.partition, Homes: homes}
		pass := func(e Entry, r *stream.Record) error {
			if first == 0 {
				first = cursor.Clock
			}
			// A session that was idle for longer than its TTL began again anyway.
			tenant, _ := e.Session()
			e.Partial = s.lost && cursor.Clock-first < e.Policy.For(tenant).SessionTTL.Milliseconds()
			e.Clock = cursor.Clock
			e.Partition = s.partition
			e.Offset = r.Offset
			return fn(&e)
		}
		passOrders := func(orders []session.Order, resumes bool, p *policy.Policy, r *stream.Record) error {
			for _, order := range orders {
				if err := pass(Entry{Order: &order, Resume: resumes, Policy: p}, r); err != nil {
					return err
				}
			}
			return nil
		}
		err := t.read(ctx, t.cluster.Topics.Events, s, &cursor, func(e *admin.Entry, r *stream.Record) error {
			return passOrders(e.Orders(s.partition, homes), e.Resumes(), e.Policy, r)
		}, func(r *stream.Record) error {
			if t.Progress != nil && r.Offset%256 == 0 {
				t.Progress(done+r.Offset-s.from, total)
			}
			// The live processor has reported any record that cannot be read.
			latest := t.admin.Entries()[cursor.Applied-1]
			if fleet.IsNotice(r) {
				orders, _ := pauses.Read(r, cursor.Clock)
				return passOrders(orders, true, latest.Policy, r)
			}
			if route, _ := router.Read(&cursor, r); route != intake.Fold {
				return nil
			}
			under, _ := pauses.On(&router.Event, latest, cursor.Clock, r.Offset)
			return pass(Entry{Event: &router.Event, Data: r.Value, Pauses: under, Policy: latest.Policy}, r)
		})
		if err != nil {
			return err
		}
		done += s.to - s.from
	}
	return nil
}
