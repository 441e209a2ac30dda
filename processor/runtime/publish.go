package runtime

import (
	"context"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/sinks"
)

// A pendingCommit may be made once the records of its mark have been sent.
type pendingCommit struct {
	stream.Commit
	mark sinks.Mark
}

// connectOutbox comes once the worker's other fields are set.
func (w *worker) connectOutbox(names stream.Topics) {
	w.outbox = sinks.Outbox{
		Topics:       names,
		Kafka:        w.kafka,
		Store:        w.store,
		Log:          w.log,
		Now:          w.now,
		Start:        w.start,
		Wake:         w.input.Wake,
		StoreChanged: w.touch,
	}
}

// publish sends the commands at once. It sets on its way whatever else is due or, with all set, held back.
func (w *worker) publish(ctx context.Context, all bool) (err error) {
	w.queueAt, err = w.fold.queue(w.now(), all)
	if err == nil {
		err = w.outbox.Send(ctx)
	}
	if err != nil {
		return err
	}
	for _, appended := range w.answered {
		w.metrics.latency.Observe(max(0, w.now().Sub(time.UnixMilli(appended)).Seconds()))
	}
	w.answered = w.answered[:0]
	return nil
}

// flush sets every output of what has been folded on its way. When they have arrived, reportSent
// commits the offset.
func (w *worker) flush(ctx context.Context) error {
	if err := w.publish(ctx, true); err != nil {
		return err
	}
	mark := w.outbox.Mark()
	w.markVisits(mark)
	if w.schedule.unflushed.any() {
		w.schedule.unflushed = backlog{}
		// The oldest stays, or commits would never come while Kafka is slower than the flushes.
		w.commits = append(w.commits[:min(1, len(w.commits))], pendingCommit{Commit: w.folded(), mark: mark})
	}
	return nil
}

// reportSent tells the group and the visitors of the outputs that Kafka has acknowledged.
func (w *worker) reportSent() {
	for len(w.commits) > 0 && w.outbox.Sent(w.commits[0].mark, everyTopic) {
		w.commit(w.commits[0].Commit)
		w.commits = w.commits[1:]
	}
	w.admitVisits()
}

func (w *worker) folded() stream.Commit {
	note := w.position.history()
	for _, name := range w.kind.fills {
		if id := w.position.topic(name).id; id != "" {
			note = topics.NoteFilled(note, name, id)
		}
	}
	return stream.Commit{Next: max(w.position.next, w.published), Note: note}
}
