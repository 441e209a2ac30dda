package notify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"sync"
	"time"
	"unique"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// never is when the latest record of an open incident is outdated.
const never = math.MaxInt64

// keepEnded is how many alerts can be looked up after they have resolved.
const keepEnded = 1000

// Journal knows where each alert first stands in the control topic, and which are still
// firing. All receivers share it, so that a process reads the commands in between only once.
// Kafka is the queue: of all but the latest alerts that have ended, only the place is held in memory.
type Journal struct {
	cluster *stream.Cluster
	log     hclog.Logger
	seed    maphash.Seed
	loaded  chan struct{}
	wanted  chan struct{} // ends a rest

	mu      sync.Mutex
	entries []entry // by offset
	seen    map[uint64]struct{}
	open    map[string]incident
	ended   []*events.Alert // the latest few that have resolved, oldest first
	history int64           // the topic's end when Run began, or 0 if it has been replaced since
	topic   stream.TopicID
	// current ends when the topic is replaced, and every offset in it has lost its meaning.
	current context.Context
	replace context.CancelFunc
	next    int64
	grew    chan struct{} // closed and replaced with each new entry
}

type entry struct {
	offset           int64
	outdated         int64 // the offset of the incident's next record, or its own if it resolves it, or never
	id               uint64
	tenant, severity unique.Handle[string]
	resendTo         string // the receiver, if the record is a resend and not an alert
}

func (e entry) critical() bool { return e.severity.Value() == events.Critical }

type incident struct {
	first, latest int64         // the offsets of its records
	alert         *events.Alert // the latest
}

// NewJournal returns an empty journal, which Run fills.
func NewJournal(cluster *stream.Cluster, log hclog.Logger) *Journal {
	current, replace := context.WithCancel(context.Background())
	return &Journal{
		current: current, replace: replace,
		cluster: cluster, log: log, seed: maphash.MakeSeed(),
		loaded: make(chan struct{}), grew: make(chan struct{}), wanted: make(chan struct{}, 1),
		seen: map[uint64]struct{}{}, open: map[string]incident{},
	}
}

// Run reads the control topic from its start, and follows it until ctx ends.
func (j *Journal) Run(ctx context.Context) error {
	topic := j.cluster.Topics.Control
	var start int64
	err := stream.Retry(ctx, j.log, "find the end of "+topic, func() (err error) {
		start, j.history, err = j.cluster.Bounds(ctx, topic, 0)
		return err
	})
	if err != nil {
		return fmt.Errorf("read the alerts in %s: %w", topic, err)
	}
	markLoaded := sync.OnceFunc(func() { close(j.loaded) })
	pruned := time.Now()
	return j.cluster.Follow(ctx, topic, 0, start, func(batch *stream.Batch) error {
		j.add(batch)
		if batch.Next >= j.history {
			markLoaded()
		}
		if time.Since(pruned) > time.Hour {
			pruned = time.Now()
			if start, _, err := j.cluster.Bounds(ctx, topic, 0); err == nil {
				j.forgetBefore(start)
			}
		}
		if batch.Next >= batch.End {
			j.rest(ctx)
		}
		return nil
	})
}

// rest spares a fetch for each command, since no alert is that urgent.
func (j *Journal) rest(ctx context.Context) {
	select {
	case <-j.wanted:
	case <-time.After(100 * time.Millisecond):
	case <-ctx.Done():
	}
}

// Loaded is closed once the journal holds all that the topic had when Run began.
func (j *Journal) Loaded() <-chan struct{} { return j.loaded }

// Current is Firing, once the journal has read all that the topic holds now.
func (j *Journal) Current(ctx context.Context) ([]*events.Alert, error) {
	end, err := j.cluster.End(ctx, j.cluster.Topics.Control, 0)
	if err != nil {
		return nil, err
	}
	err = backoff.Retry(func() error {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.next >= end {
			return nil
		}
		select {
		case j.wanted <- struct{}{}:
		default:
		}
		return errors.New("the alerts have not all been read")
	}, backoff.WithContext(backoff.NewConstantBackOff(5*time.Millisecond), ctx))
	return j.Firing(), err
}

// Firing returns the alerts that have not resolved, oldest first, each as it was last announced.
// Callers must not change them.
func (j *Journal) Firing() []*events.Alert {
	j.mu.Lock()
	open := slices.Collect(maps.Values(j.open))
	j.mu.Unlock()
	slices.SortFunc(open, func(a, b incident) int { return cmp.Compare(a.first, b.first) })
	alerts := make([]*events.Alert, len(open))
	for i := range open {
		alerts[i] = open[i].alert
	}
	return alerts
}

// Ended returns the latest alerts that have resolved, oldest first. Callers must not change them.
func (j *Journal) Ended() []*events.Alert {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.ended)
}

func (j *Journal) add(batch *stream.Batch) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if batch.Anew {
		j.startOver()
	}
	j.topic = batch.Topic
	for i := range batch.Records {
		record := &batch.Records[i]
		if bytes.HasPrefix(record.Value, []byte(`{"kind":"`+kindResend+`"`)) {
			j.addResend(record)
			continue
		}
		if !bytes.Contains(record.Value, []byte(`"`+events.KindAlert+`"`)) {
			continue // most records are commands, and not worth decoding
		}
		if control, err := events.DecodeControl(record.Value); err != nil {
			j.log.Warn("skipping a control record", "offset", record.Offset, "error", err)
		} else if control.Alert != nil {
			j.addAlert(record.Offset, control.Alert)
		}
	}
	j.next = batch.Next
}

// startOver forgets a topic that has been replaced. The processors announce on the new one all
// that is still firing. The caller holds mu.
func (j *Journal) startOver() {
	j.entries = nil
	j.history = 0
	clear(j.seen)
	clear(j.open)
	j.replace()
	j.current, j.replace = context.WithCancel(context.Background())
}

// reading returns the topic that the offsets belong to, and a context that ends when it is replaced.
func (j *Journal) reading() (topic stream.TopicID, history int64, current context.Context) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.topic, j.history, j.current
}

func (j *Journal) addAlert(offset int64, alert *events.Alert) {
	id := maphash.String(j.seed, alert.ID)
	if _, repeat := j.seen[id]; repeat {
		return
	}
	j.seen[id] = struct{}{}
	added := entry{offset: offset, outdated: never, id: id, tenant: unique.Make(alert.Tenant), severity: unique.Make(alert.Severity)}
	first := offset
	if open, found := j.open[alert.Incident]; found {
		first = open.first
		rest := j.from(open.latest)
		if len(rest) > 0 && rest[0].offset == open.latest {
			rest[0].outdated = offset
		}
	}
	if alert.Status == events.Firing {
		j.open[alert.Incident] = incident{first: first, latest: offset, alert: alert}
	} else {
		added.outdated = offset
		delete(j.open, alert.Incident)
		j.ended = append(j.ended[max(0, len(j.ended)-keepEnded+1):], alert)
	}
	j.append(added)
}

func (j *Journal) append(added entry) {
	j.entries = append(j.entries, added)
	close(j.grew)
	j.grew = make(chan struct{})
}

// from returns the entries at or after offset. The caller holds mu.
func (j *Journal) from(offset int64) []entry {
	i, _ := slices.BinarySearchFunc(j.entries, offset, func(e entry, offset int64) int { return cmp.Compare(e.offset, offset) })
	return j.entries[i:]
}

// forgetBefore drops the entries whose records retention has deleted.
func (j *Journal) forgetBefore(start int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	kept := j.from(start)
	for _, gone := range j.entries[:len(j.entries)-len(kept)] {
		delete(j.seen, gone.id)
	}
	j.entries = kept
}

// seek finds the first wanted entry at or after from. If there is none, offset is as far as
// the journal has read, and grew is closed when it is worth asking again.
func (j *Journal) seek(from int64, wanted func(entry) bool) (offset int64, found bool, grew <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	rest := j.from(from)
	if i := slices.IndexFunc(rest, wanted); i >= 0 {
		return rest[i].offset, true, nil
	}
	return max(from, j.next), false, j.grew
}

// count is the number of wanted entries at or after from, up to most.
func (j *Journal) count(from int64, wanted func(entry) bool, most int) (n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range j.from(from) {
		if n == most {
			break
		}
		if wanted(e) {
			n++
		}
	}
	return n
}
