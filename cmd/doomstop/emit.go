package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/words"
)

type emitCmd struct {
	Files []string `arg:"" name:"file" help:"Events or transcripts, gzipped or not; folders; - for standard input."`
	brokerFlags
}

func (*emitCmd) Help() string {
	return examples("Ends once Kafka has acknowledged every event.", "doomstop emit events.jsonl")
}

func (c *emitCmd) Run(ctx context.Context, env *environment) error {
	cluster, err := c.connect(ctx, env.Log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if _, err = cluster.Partitions(ctx, cluster.Topics.Events); errors.Is(err, stream.ErrNoTopic) {
		env.Log.Warn("no processor has run under this prefix yet; creating the topics", "prefix", c.TopicPrefix)
		err = topics.Ensure(ctx, cluster, topics.Layout{})
	}
	if err != nil {
		return err
	}
	bar := newProgress(env)
	files := newFileReader(env, bar)
	sent, err := publishFiles(ctx, env, cluster, &files.Reader, c.Files)
	bar.clear()
	if err == nil {
		fmt.Fprintf(env.Stdout, "published %s to %s\n", words.Plural(sent, "event"), cluster.Topics.Events)
	}
	return cmp.Or(err, files.err())
}

// publishFiles sends each event as soon as it is read, so that a pipe can feed it.
func publishFiles(ctx context.Context, env *environment, cluster *stream.Cluster, reader *transcript.Reader, paths []string) (sent int, err error) {
	const queued, patience = 64, time.Minute
	to := emitter.Kafka(cluster)
	partitions, err := to.Partitions(ctx)
	if err != nil {
		return 0, err
	}
	senders, ctx := errgroup.WithContext(ctx)
	queues := make([]chan stream.Record, partitions)
	for p := range queues {
		queues[p] = make(chan stream.Record, queued)
		senders.Go(func() error {
			for first := range queues[p] {
				batch := []stream.Record{first}
				for range len(queues[p]) {
					batch = append(batch, <-queues[p])
				}
				if _, err := to.Write(ctx, env.Log, patience, p, batch); err != nil {
					return err
				}
			}
			return nil
		})
	}
	began := time.Now().UTC().Truncate(time.Millisecond)
	reader.Event = func(it *transcript.Item) (err error) {
		record := stream.Record{Key: []byte(it.Event.SessionID), Value: bytes.Clone(events.RedactRecord(it.Data))}
		if it.Imported && it.Event.Time.IsZero() {
			// One time for all, or the pace of this upload would pass for the agent's.
			it.Event.Time = began
			if record, err = emitter.Record(&it.Event); err != nil {
				return err
			}
		}
		select {
		case queues[stream.Home(it.Event.SessionID, partitions)] <- record:
			sent++
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err = reader.Read(ctx, paths...)
	for _, queue := range queues {
		close(queue)
	}
	return sent, cmp.Or(senders.Wait(), err)
}
