package questions

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/versioned"
)

// askEvery spaces the repeats of a question. A partition may have had no owner, or may have changed hands.
const askEvery = 500 * time.Millisecond

var (
	// ErrNoProcessor means that there is nobody to answer.
	ErrNoProcessor = errors.New("no processor is running")
	// ErrBehind means that an answer did not come before the asker's context ended.
	ErrBehind = errors.New("the processors are behind")
)

// An Asker asks one installation. It is safe for concurrent use.
type Asker struct {
	Cluster *stream.Cluster
	// Patient makes it wait for a processor to start, where it would return ErrNoProcessor.
	Patient bool
	// Without names topics that Settle does not wait for.
	Without []string
}

// Settle returns once both folds have published every output of what the events topic holds now.
// It returns the offsets, by input topic, below which that is known.
func (a Asker) Settle(ctx context.Context) (map[string][]int64, error) {
	t := a.Cluster.Topics
	settled := map[string][]int64{}
	// Events is asked twice, since folding a misplaced record appends it to its home partition.
	for _, topic := range []string{t.Events, t.Events, t.Totals} {
		ends, err := a.Cluster.Ends(ctx, topic)
		if err != nil {
			return nil, err
		}
		covers := map[int]int64{}
		for partition, end := range ends {
			if end > 0 {
				covers[partition] = end
			}
		}
		if _, err := a.Ask(ctx, topic, covers, nil); err != nil {
			return nil, err
		}
		settled[topic] = ends
	}
	return settled, nil
}

// Ask returns the answer of each partition in covers. See Question.
func (a Asker) Ask(ctx context.Context, topic string, covers map[int]int64, body []byte) (map[int][]byte, error) {
	return a.ask(ctx, Question{Topic: topic, Covers: maps.Clone(covers), Body: body, Without: a.Without})
}

func (a Asker) ask(ctx context.Context, q Question) (map[int][]byte, error) {
	if len(q.Covers) == 0 {
		return nil, nil
	}
	q.Version = formatVersion
	q.ID = rand.Text()
	next, err := a.Cluster.End(ctx, a.Cluster.Topics.Answers, 0)
	if err != nil {
		return nil, err
	}
	pending := &pending{
		cluster:  a.Cluster,
		question: q,
		next:     next,
		answers:  map[int][]byte{},
	}
	for err == nil {
		err = pending.askAndListen(ctx)
		if len(pending.question.Covers) == 0 {
			return pending.answers, nil
		}
		if err == nil && !a.Patient {
			err = a.checkRunning(ctx)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, stream.ErrUnreachable) {
		silent := slices.Sorted(maps.Keys(pending.question.Covers))
		return nil, fmt.Errorf("%w: partitions %v of %s have not answered (%w)", ErrBehind, silent, q.Topic, err)
	}
	return nil, err
}

func (a Asker) checkRunning(ctx context.Context) error {
	group, err := a.Cluster.Group(ctx, a.Cluster.Topics.SessionGroup)
	if err == nil && group.Members == 0 {
		return ErrNoProcessor
	}
	return err
}

// pending is a question that covers the partitions which have not answered yet.
type pending struct {
	cluster  *stream.Cluster
	question Question
	next     int64 // in the answers topic
	pieces   joiner
	answers  map[int][]byte
}

// askAndListen returns once all have answered, or nothing has been heard for askEvery.
func (p *pending) askAndListen(ctx context.Context) error {
	topics := p.cluster.Topics
	if err := p.cluster.Publish(ctx, topics.Questions, 0, split(p.question.ID, versioned.Encode(p.question), pieceBytes)); err != nil {
		return err
	}
	var batch stream.Batch
	defer batch.Release()
	for until := time.Now().Add(askEvery); len(p.question.Covers) > 0 && time.Now().Before(until); p.next = batch.Next {
		err := p.cluster.Insist(ctx, "read answers", func() error {
			return p.cluster.Fetch(ctx, topics.Answers, 0, p.next, max(time.Until(until), time.Millisecond), &batch)
		})
		if errors.Is(err, stream.ErrOutOfRange) { // the topic was made anew, so it is asked again
			p.next, err = p.cluster.End(ctx, topics.Answers, 0)
			return err
		}
		if err != nil {
			return err
		}
		for i := range batch.Records {
			if string(batch.Records[i].Key) != p.question.ID {
				continue
			}
			until = time.Now().Add(askEvery)
			if err := p.hear(&batch.Records[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pending) hear(record *stream.Record) error {
	message := p.pieces.add(record)
	if message == nil {
		return nil
	}
	var a answer
	if err := versioned.Decode("an answer", message, &a, &a.Version, formatVersion); err != nil {
		return err
	}
	if _, awaited := p.question.Covers[a.Partition]; !awaited {
		return nil
	}
	if a.Error != "" {
		return fmt.Errorf("the owner of %s[%d] cannot answer: %s", p.question.Topic, a.Partition, a.Error)
	}
	delete(p.question.Covers, a.Partition)
	p.answers[a.Partition] = a.Body
	return nil
}
