package notify

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

const (
	// An idle receiver's position follows the commands this often, to keep lag tools quiet.
	idleCommit = 10 * time.Second
	// While so many alerts wait, critical ones go first.
	longQueue = 5
)

// sender serves one route: it joins the receiver's group and delivers while it is the owner.
type sender struct {
	Route
	journal *Journal
	cluster *stream.Cluster
	log     hclog.Logger

	member atomic.Pointer[stream.Member] // of the latest generation
	cursor atomic.Pointer[cursor]        // nil unless this instance delivers
	// The receiver has lately given nothing but failing answers, or nothing but refusals.
	failing, refusing streak
	// gone is set by a 410, and kept with the position until an operator asks for a resend.
	gone bool

	delivered, retried, refused prometheus.Counter
}

// cursor is a receiver's place in the control topic.
type cursor struct {
	topic stream.TopicID
	next  int64
	// Alerts that were outdated before this offset are left out. It is 0 but for a new receiver.
	history int64
	// Every critical alert below this offset has been delivered, ahead of its turn.
	delivered int64
}

func (c *sender) wants(at *cursor) func(entry) bool {
	return func(e entry) bool {
		if e.resendTo != "" {
			return e.resendTo == c.Name && e.offset >= at.history
		}
		delivered := e.critical() && e.offset < at.delivered
		return !delivered && e.outdated >= at.history && c.takes(e.tenant.Value(), e.severity.Value())
	}
}

// deliverCritical delivers a critical alert ahead of a long queue, and reports whether there was one. An
// incident keeps its severity, so its own records stay in order.
func (c *sender) deliverCritical(ctx context.Context, at *cursor) (bool, error) {
	wanted := c.wants(at)
	if c.journal.count(at.next, wanted, longQueue) < longQueue {
		return false, nil
	}
	offset, found, _ := c.journal.seek(max(at.next, at.delivered), func(e entry) bool { return e.critical() && wanted(e) })
	if !found {
		at.delivered = offset
		return false, nil
	}
	if err := c.deliver(ctx, offset); err != nil {
		return false, err
	}
	at.delivered = offset + 1
	return true, nil
}

func (c *sender) run(ctx context.Context) {
	// An instance that is still reading must not take the receiver from one that can deliver.
	select {
	case <-c.journal.Loaded():
	case <-ctx.Done():
		return
	}
	// The membership outlives ctx by a moment, so that the last delivery is committed.
	joined, leave := context.WithCancel(context.WithoutCancel(ctx))
	owner := make(chan bool)
	var membership sync.WaitGroup
	membership.Go(func() {
		err := c.cluster.Join(joined, c.group(), c.cluster.Topics.Control, func(member *stream.Member, partitions []int) {
			c.member.Store(member)
			select {
			case owner <- slices.Contains(partitions, 0):
			case <-joined.Done():
			}
		})
		if joined.Err() == nil {
			c.retried.Inc()
			c.log.Error("cannot join the receiver's group, so this instance will not deliver to it", "group", c.group(), "error", err)
		}
	})
	defer membership.Wait()
	defer leave()

	// A rebalance that leaves the owner as it was interrupts neither a request nor a backoff.
	for awaitOwnership(ctx, owner, true) {
		owned, release := context.WithCancel(ctx)
		var work sync.WaitGroup
		work.Go(func() { c.serve(owned) })
		awaitOwnership(ctx, owner, false)
		release()
		work.Wait()
	}
}

// awaitOwnership waits until owner says want, and is false if ctx ends first.
func awaitOwnership(ctx context.Context, owner <-chan bool, want bool) bool {
	for {
		select {
		case owns := <-owner:
			if owns == want {
				return true
			}
		case <-ctx.Done():
			return false
		}
	}
}

func (c *sender) group() string { return c.cluster.Topics.ReceiverGroup(c.Name) }

var errReplaced = errors.New("the control topic was made anew")

// serve delivers until ctx ends. Whatever Kafka refuses is tried again from the committed position.
func (c *sender) serve(ctx context.Context) {
	defer c.cursor.Store(nil)
	_ = c.retry(ctx, "cannot use Kafka for the receiver", func() error {
		topic, history, current := c.journal.reading()
		at, err := c.resume(ctx, cursor{topic: topic, history: history})
		if err != nil {
			return err
		}
		following, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(current, stop)()
		err = c.follow(following, at)
		if current.Err() != nil {
			return errReplaced
		}
		return err
	})
}

// resume finds the committed position. A receiver without one starts at the oldest alert that
// was firing when this process began.
func (c *sender) resume(ctx context.Context, fresh cursor) (cursor, error) {
	topic := c.cluster.Topics.Control
	committed, err := c.cluster.Committed(ctx, c.group(), topic)
	if err != nil {
		return cursor{}, err
	}
	start, end, err := c.cluster.Bounds(ctx, topic, 0)
	if err != nil {
		return cursor{}, err
	}
	id, err := c.cluster.TopicID(ctx, topic)
	if err != nil {
		return cursor{}, err
	}
	if id != fresh.topic { // the journal is about to find that out
		return cursor{}, errReplaced
	}
	commit, known := committed[0]
	committedIn, note, _ := strings.Cut(commit.Note, " ") // Kafka's tools, and version 2, write no note
	if known {
		c.gone = note == c.goneNote()
	}
	next := commit.Next
	switch {
	case !known || next < 0:
		c.log.Info("new receiver: it gets the alerts that are firing, and all later ones")
	case next > end, committedIn != "" && committedIn != string(id):
		c.log.Warn("the topic was recreated; the receiver starts again with the alerts that are firing", "topic", topic)
	case next < start:
		c.log.Warn("retention deleted records before the receiver got them", "topic", topic, "from", next, "to", start)
		fallthrough
	default:
		return cursor{topic: id, next: next}, nil
	}
	return fresh, nil
}

func (c *sender) follow(ctx context.Context, at cursor) error {
	forgetful, _ := c.Receiver.(Forgetful)
	var remindAt time.Time
	for ctx.Err() == nil {
		offset, found, grew := c.journal.seek(at.next, c.wants(&at))
		at.next = offset
		c.commit(at)
		idle := idleCommit
		if forgetful != nil {
			if time.Now().After(remindAt) {
				remindAt = time.Now().Add(forgetful.RemindEvery())
				c.remind(ctx, forgetful)
			}
			idle = min(idle, time.Until(remindAt))
		}
		delivered, err := c.deliverCritical(ctx, &at)
		if err != nil {
			return err
		}
		if delivered {
			continue
		}
		if found {
			if err := c.deliver(ctx, offset); err != nil {
				return err
			}
			at.next++
			continue
		}
		select {
		case <-grew:
		case <-time.After(idle):
		case <-ctx.Done():
		}
	}
	c.commit(at)
	return ctx.Err()
}

// commit may fail during a rebalance. The next one makes up for it, or an alert is sent twice.
func (c *sender) commit(at cursor) {
	c.cursor.Store(&at)
	position := stream.Commit{Next: at.next, Note: string(at.topic)}
	if c.gone {
		position.Note += " " + c.goneNote()
	}
	if err := c.member.Load().Commit(map[int]stream.Commit{0: position}); err != nil {
		c.log.Debug("position not committed", "error", err)
	}
}

func (c *sender) goneNote() string { return "gone " + c.Address }

// remind makes one attempt: the next reminder is its retry.
func (c *sender) remind(ctx context.Context, receiver Forgetful) {
	if c.gone {
		return
	}
	firing := slices.DeleteFunc(c.journal.Firing(), func(a *events.Alert) bool { return !c.takes(a.Tenant, a.Severity) })
	for i, alert := range firing {
		firing[i] = c.Console.link(alert)
	}
	if err := receiver.Remind(ctx, firing); err != nil && ctx.Err() == nil {
		c.retried.Inc()
		c.log.Warn("cannot send the firing alerts again", "error", err)
	}
}
