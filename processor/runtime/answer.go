package runtime

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/state/store"
)

// answerWait is how long an answer is worked on. Whoever still waits then asks again.
const answerWait = 20 * time.Second

// Rows passes on the stored rows of one partition's sessions, in order, while visit returns true.
// Their keys are those of session.Key that have a prefix, from one on.
type Rows = func(prefix, from []byte, visit func(key, row []byte) bool) error

// An answerer answers the questions about the partitions that this process owns.
type answerer struct {
	*Processor
	owners []*owner
	// readers has a place for each list that may be read at once. The other cores are left to the folds.
	readers chan struct{}
	working sync.Map // of task
}

// A task is one partition's part of a question.
type task struct {
	question  string
	partition int
}

// answerQuestions returns once ctx has ended and no answer is being worked on.
func (p *Processor) answerQuestions(ctx context.Context, owners []*owner) {
	a := &answerer{Processor: p, owners: owners, readers: make(chan struct{}, max(1, p.resources.cores/2))}
	var tasks sync.WaitGroup
	defer tasks.Wait()
	err := questions.Follow(ctx, p.cluster, func(q *questions.Question) {
		// No answer may vouch for a topic that was replaced before the question was asked.
		look := sync.OnceValue(func() error { return p.topics.look(ctx) })
		for partition := range q.Covers {
			w := a.workerOf(q.Topic, partition)
			if w == nil {
				continue
			}
			t := task{question: q.ID, partition: partition}
			if _, repeated := a.working.LoadOrStore(t, true); repeated {
				continue
			}
			tasks.Go(func() {
				defer a.working.Delete(t)
				if len(q.Body) > 0 || look() == nil { // or else it is asked again
					a.answer(ctx, q, w)
				}
			})
		}
	})
	if ctx.Err() == nil {
		p.log.Error("cannot read questions, so no session can be shown and no gateway can start", "error", err)
	}
}

func (a *answerer) workerOf(topic string, partition int) *ownedWorker {
	for _, o := range a.owners {
		if o.kind.input == topic {
			return o.workerOf(partition)
		}
	}
	return nil
}

func (a *answerer) answer(ctx context.Context, q *questions.Question, w *ownedWorker) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	defer context.AfterFunc(w.owned, cancel)() // the next owner answers when it is asked again

	var body []byte
	err := w.visit(ctx, q.Covers[w.partition], q.Needs, func() {})
	switch {
	case err != nil:
	case q.Health:
		var report questions.Health
		w.health.addTo(&report)
		body, err = json.Marshal(report)
	case len(q.Body) > 0:
		body, err = a.read(ctx, q, w.worker)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		w.log.Warn("cannot answer a question", "error", err)
	}
	if err := q.Answer(ctx, a.cluster, w.partition, body, err); err != nil && ctx.Err() == nil {
		w.log.Warn("cannot publish an answer", "error", err)
	}
}

// read answers from the rows, while the worker goes on folding.
func (a *answerer) read(ctx context.Context, q *questions.Question, w *worker) ([]byte, error) {
	if a.config.Answer == nil || w.store.RowOf == nil {
		return nil, errors.New("this partition has nothing to list")
	}
	select {
	case a.readers <- struct{}{}:
		defer func() { <-a.readers }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return a.config.Answer(q.Body, func(prefix, from []byte, visit func(key, row []byte) bool) error {
		var rows *store.Rows
		var takeErr error
		take := func() { rows, takeErr = w.store.Rows(append([]byte{sessionTag}, prefix...)) }
		if err := w.visit(ctx, 0, noTopic, take); err != nil {
			return err
		}
		if takeErr != nil {
			return takeErr
		}
		defer rows.Close()
		return rows.Each(append([]byte{sessionTag}, from...), func(key, row []byte) bool { return visit(key[1:], row) })
	})
}
