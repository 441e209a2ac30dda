package runtime

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
)

// ErrLoss means that Kafka no longer has something that the folds need. The processor does not
// go on until an operator accepts that.
var ErrLoss = errors.New("to go on without it, run `doomstop topics accept --why REASON` and start again")

// restore drops what is in memory, and takes up from the latest checkpoint.
func (w *worker) restore(ctx context.Context) error {
	began := w.now()
	restored, err := w.store.Restore(ctx)
	if err != nil {
		return err
	}
	install := w.admin.Installation()
	w.position = position{Cursor: intake.Cursor{Applied: 1}, installation: install.Token}
	if starts := w.kind.starts(install); w.partition < len(starts) {
		w.position.next = starts[w.partition]
	}
	if restored.Position != nil {
		if w.position, err = decodePosition(restored.Position); err != nil {
			return fmt.Errorf("%s: %w", w.store.Log, err)
		}
	}
	w.learnPublished(ctx)
	if w.position.Applied > len(w.admin.Entries()) {
		if err := w.admin.Refresh(ctx); err != nil {
			return err
		}
	}
	foreign := w.position.installation != install.Token || w.position.Applied > len(w.admin.Entries())
	if foreign {
		w.position.installation, w.position.Applied = install.Token, 1
	}
	w.policy = w.position.Policy(w.admin)
	if err := w.outbox.Restore(); err != nil {
		return err
	}
	w.answered = nil
	w.verified = false
	w.schedule = schedule{partition: w.partition}
	w.queueAt = began
	if w.fold, err = w.kind.open(ctx, w); err != nil {
		return err
	}
	if foreign {
		if err := w.survive(ctx, admin.Recreated(w.outbox.Topics)); err != nil {
			return err
		}
	}
	if restored.Truncated {
		if err := w.survive(ctx, fmt.Errorf("%s has lost records that held live state; %w", w.store.Log, ErrLoss)); err != nil {
			return err
		}
		w.store.Reseed()
	}
	if w.store.Rewriting() {
		w.touch()
	}
	w.commit(w.folded())
	w.metrics.restores.WithLabelValues(w.kind.name).Observe(w.now().Sub(began).Seconds())
	w.log.Debug("restored", "offset", w.position.next, "took", w.now().Sub(began))
	return nil
}

// learnPublished reads how far the outputs have gone out, which may be well past the checkpoint. Not
// knowing that only repeats some commands, so it is not waited for.
func (w *worker) learnPublished(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, idleWait)
	defer cancel()
	commits, err := w.kafka.Committed(ctx, w.kind.group, w.kind.input)
	if err != nil {
		w.log.Warn("cannot read the committed offset, so some commands may be sent again", "error", err)
	}
	commit := commits[w.partition]
	history, _, _ := strings.Cut(commit.Note, " ")
	w.published = w.position.published
	switch {
	case w.store.Checkpointed() && history == w.position.history():
		w.published = commit.Next
	case !w.store.Checkpointed() && commit.Next > w.position.next:
		w.log.Warn("the changelog was recreated or emptied, and there is no local copy; folding the input again, which repeats its commands", "changelog", w.store.Log)
	}
}

// verifyInput checks that the input goes on where the position ends.
func (w *worker) verifyInput(ctx context.Context) error {
	p, topic := &w.position, w.kind.input
	start, end, err := w.kafka.Bounds(ctx, topic, w.partition)
	if err != nil {
		return err
	}
	recreated := p.next > end
	if !recreated && p.last.time != 0 && p.last.offset >= start {
		if err := w.kafka.Fetch(ctx, topic, w.partition, p.last.offset, 0, &w.batch); err != nil {
			return err
		}
		if w.batch.Next == p.last.offset {
			return fmt.Errorf("%s[%d] gave no answer at offset %d", topic, w.partition, p.last.offset)
		}
		recreated = len(w.batch.Records) == 0 || lastRecordOf(&w.batch.Records[0]) != p.last
	}
	var loss error
	if recreated {
		loss = fmt.Errorf("%s was recreated: partition %d is not the log that was folded up to offset %d, and what the old one held after that is gone; %w",
			topic, w.partition, p.next, ErrLoss)
	} else if p.next < start {
		loss = fmt.Errorf("%s[%d] lost offsets %d to %d to retention before they were folded, so their calls and cost are not counted; %w",
			topic, w.partition, p.next, start-1, ErrLoss)
	}
	if loss != nil {
		if recreated && w.inputIsRebuilt() {
			w.resumeTotals()
		} else if err := w.survive(ctx, loss); err != nil {
			return err
		}
		p.next = start
		p.last = lastRecord{}
		if recreated {
			p.Forwarded = nil // the sources' offsets have begun again too
		}
	}
	w.verified = true
	return nil
}

// survive returns loss, unless an operator has accepted it: an accept covers what a partition finds
// before it reaches that entry's marker. Earlier entries, whose markers may be lost, apply at once.
func (w *worker) survive(ctx context.Context, loss error) error {
	if err := w.admin.Refresh(ctx); err != nil {
		return err
	}
	entries := w.admin.Entries()
	for i := len(entries) - 1; i >= w.position.Applied; i-- {
		if entries[i].Kind == admin.Accept {
			w.log.Warn("going on after an accepted loss", "by", entries[i].By, "loss", loss)
			w.touch()
			w.position.losses++
			w.published = 0
			return w.apply(w.position.Reach(w.admin, i))
		}
	}
	return loss
}
