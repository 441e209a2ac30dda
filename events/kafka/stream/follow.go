package stream

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// identifyEvery is how soon a follower notices a topic that was replaced between two of its fetches.
const identifyEvery = 2 * time.Second

// A follower reads one partition for as long as its name exists, through any number of topics.
type follower struct {
	cluster   *Cluster
	topic     string
	partition int
	batch     Batch
	at        Bookmark
	anew      bool // and the reader has not been told yet
	// unsure is set whenever the bookmark has to be checked before the next fetch.
	unsure atomic.Bool
}

// Follow calls fn after every fetch from offset from on, empty ones too, until fn fails or ctx
// ends. It outlasts every Kafka error. Where the offset has left the log it says so in the log
// and goes on from the start. So it does in a topic that was made anew, whose first batch has Anew set.
func (c *Cluster) Follow(ctx context.Context, topic string, partition int, from int64, fn func(*Batch) error) error {
	f := &follower{cluster: c, topic: topic, partition: partition, at: Bookmark{Next: max(from, 0)}}
	defer f.batch.Release()
	f.unsure.Store(true)
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { f.watchID(ctx) })

	what := "follow " + topic
	attempt := func() error { return f.fetch(ctx) }
	for {
		if err := retry(ctx, c.log, what, 0, func(error) bool { return false }, attempt); err != nil {
			return err
		}
		f.batch.Topic = f.at.Topic
		f.batch.Anew = f.anew
		f.anew = false
		f.at.Next = f.batch.Next
		if err := fn(&f.batch); err != nil {
			return err
		}
	}
}

func (f *follower) fetch(ctx context.Context) error {
	wait := followWait
	if f.unsure.Swap(false) {
		wait = 0 // the reader learns at once whether it has caught up
		if err := f.check(ctx); err != nil {
			f.unsure.Store(true)
			return err
		}
	}
	err := f.cluster.Fetch(ctx, f.topic, f.partition, f.at.Next, wait, &f.batch)
	if err != nil {
		f.unsure.Store(true)
	}
	return err
}

func (f *follower) check(ctx context.Context) error {
	log := f.cluster.log.With("topic", f.topic, "partition", f.partition)
	from, _, anew, err := f.cluster.resume(ctx, f.topic, f.partition, f.at)
	switch {
	case err != nil:
		return err
	case anew:
		log.Warn("the topic was recreated or truncated; reading it from its start", "offset", f.at.Next)
		f.anew = true
	case from.Next > f.at.Next && f.at.Next > 0:
		log.Warn("records were lost to retention before they were read", "from", f.at.Next, "to", from.Next)
	}
	f.at = from
	return nil
}

// watchID runs beside the fetches, so that it never delays one.
func (f *follower) watchID(ctx context.Context) {
	var known TopicID
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(identifyEvery):
		}
		id, err := f.cluster.TopicID(ctx, f.topic)
		if id != known && (err == nil || errors.Is(err, ErrNoTopic)) {
			known = id
			f.unsure.Store(true)
		}
	}
}
