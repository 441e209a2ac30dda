package view

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// rereadWait is how long commands may wait while the stops are read again.
const rereadWait = 2 * time.Second

// Decode reads a record of the control or stops topic. It returns nil for anything but a command.
func Decode(record *stream.Record) *Entry {
	control, _ := events.DecodeControl(record.Value)
	if control.Command == nil {
		return nil
	}
	return &Entry{Command: *control.Command, Offset: record.Offset}
}

// Follow fills the view from all of the stops topic and the end of the control topic, and
// keeps it current until ctx ends. It outlasts a cluster that is down or has no topics yet.
func (v *View) Follow(ctx context.Context, cluster *stream.Cluster, log hclog.Logger) error {
	var firstStop, from int64
	err := stream.Retry(ctx, log, "find the control topics", func() (err error) {
		firstStop, _, err = cluster.Bounds(ctx, cluster.Topics.Stops, 0)
		if err != nil {
			return err
		}
		start, end, err := cluster.Bounds(ctx, cluster.Topics.Control, 0)
		from = max(start, end-int64(v.capacity))
		return err
	})
	if err != nil {
		return unlessEnded(ctx, err)
	}
	v.mu.Lock()
	v.oldest = from
	v.cursor = from
	v.mu.Unlock()

	var stopsRead, controlRead bool // guarded by v.mu
	caughtUp := func() {
		if v.heard.IsZero() {
			v.known.fromStart = from == 0 && !v.gapped
		}
		v.heard = time.Now()
	}
	group, following := errgroup.WithContext(ctx)
	follow := func(topic string, from int64, read *bool, take func([]*Entry, *stream.Batch)) {
		group.Go(func() error {
			return cluster.Follow(following, topic, 0, from, func(batch *stream.Batch) error {
				if batch.Anew && topic == cluster.Topics.Control {
					v.startOver(following, cluster)
				}
				var entries []*Entry
				for i := range batch.Records {
					if e := Decode(&batch.Records[i]); e != nil {
						entries = append(entries, e)
					} else if IsGap(&batch.Records[i]) {
						v.noteGap()
					}
				}
				v.mu.Lock()
				take(entries, batch)
				*read = *read || batch.Next >= batch.End
				if stopsRead && controlRead {
					caughtUp()
				}
				v.announce()
				v.mu.Unlock()
				if v.Rest != nil && topic == cluster.Topics.Control && batch.Next >= batch.End {
					v.Rest(following)
				}
				return nil
			})
		})
	}
	// An empty topic's first fetch would wait out its long poll, and hold up a new process.
	stopsRead = exhausted(ctx, cluster, cluster.Topics.Stops)
	controlRead = exhausted(ctx, cluster, cluster.Topics.Control)
	if stopsRead && controlRead {
		v.mu.Lock()
		caughtUp()
		v.announce()
		v.mu.Unlock()
	}
	follow(cluster.Topics.Stops, firstStop, &stopsRead, func(entries []*Entry, _ *stream.Batch) {
		v.applyStops(entries)
	})
	follow(cluster.Topics.Control, from, &controlRead, v.advance)
	return unlessEnded(ctx, group.Wait())
}

// applyStops takes in records of the stops topic. It needs the lock.
func (v *View) applyStops(entries []*Entry) {
	for _, e := range entries {
		e.Offset = 0 // an offset in another topic
		v.applyAccount(e)
	}
}

// startOver forgets a control topic that has been replaced. It reads the stops first, so that none
// lapses meanwhile. If they cannot be read, the processors repeat them on the new topic.
func (v *View) startOver(ctx context.Context, cluster *stream.Cluster) {
	ctx, cancel := context.WithTimeout(ctx, rereadWait)
	defer cancel()
	var stops []*Entry
	_ = cluster.ReadToEnd(ctx, cluster.Topics.Stops, 0, 0, func(record *stream.Record) error {
		if e := Decode(record); e != nil {
			stops = append(stops, e)
		}
		return nil
	})
	v.mu.Lock()
	defer v.mu.Unlock()
	v.reset()
	v.cursor = 0
	v.replacements++
	v.gapped = true
	v.applyStops(stops)
}

func (v *View) noteGap() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.gapped = true
	v.known.fromStart = false
}

// Replacements grows each time that the control topic is made anew. Cursors from before then mean nothing.
func (v *View) Replacements() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.replacements
}

func exhausted(ctx context.Context, cluster *stream.Cluster, topic string) bool {
	start, end, err := cluster.Bounds(ctx, topic, 0)
	return err == nil && start == end
}

func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (v *View) advance(entries []*Entry, batch *stream.Batch) {
	for _, e := range entries {
		if v.apply(e) {
			v.recent = append(v.recent, e)
		}
	}
	v.cursor = batch.Next
	if len(v.recent) > v.capacity {
		v.recent = slices.Clone(v.recent[len(v.recent)-v.capacity/2-1:])
		v.oldest = v.recent[0].Offset
	}
}

// LastHeard is when the view last had word from its source. It is zero until the view has
// caught up once, and so knows every key and tenant stop.
func (v *View) LastHeard() time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.heard
}

// Ready waits until the view has caught up once.
func (v *View) Ready(ctx context.Context) error {
	if !v.Wait(ctx, func() bool { return !v.LastHeard().IsZero() }) {
		return errors.New("the stops in force have not been read yet")
	}
	return nil
}

// Since returns the commands that Follow has read from a cursor on, without repeats. They
// cover the offsets in [from, next), and from is past the cursor if older ones are forgotten.
func (v *View) Since(cursor int64) (entries []*Entry, from, next int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	i := sort.Search(len(v.recent), func(i int) bool { return v.recent[i].Offset >= cursor })
	return slices.Clip(v.recent[i:]), max(cursor, v.oldest), max(cursor, v.cursor)
}

// Cursor is the offset of the next control record that Follow will read.
func (v *View) Cursor() int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.cursor
}
