package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// readerMode, as the first argument, makes this binary the bare reader.
const readerMode = "bare-reader"

func (b *bench) bareReader(_ context.Context, in *input) (*instance, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s, err := b.spawnSpeaker("bare reader", exec.Command(self, readerMode, b.broker, in.prefix))
	if err != nil {
		return nil, err
	}
	return &instance{process: s.process, count: s.count, settle: func() error { return nil }, stop: func() error { s.Kill(); return nil }}, nil
}

// readBare is the least that any processor must do: fetch every record and validate its JSON once.
func readBare(ctx context.Context, broker, prefix string) error {
	cluster := stream.Open(stream.Config{Brokers: []string{broker}, Prefix: prefix})
	defer cluster.Close()
	var count atomic.Int64
	go func() { // ends with the process, since a read of stdin cannot be cancelled
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			fmt.Println(count.Load())
		}
	}()
	// These are doomstop's own options, and the quickest.
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	group, ctx := errgroup.WithContext(ctx)
	for partition := range partitions {
		group.Go(func() error {
			return cluster.Follow(ctx, cluster.Topics.Events, partition, 0, func(batch *stream.Batch) error {
				for i := range batch.Records {
					if !jsontext.Value(batch.Records[i].Value).IsValid(lenient...) {
						return fmt.Errorf("partition %d has invalid JSON at offset %d", partition, batch.Records[i].Offset)
					}
				}
				count.Add(int64(len(batch.Records)))
				return nil
			})
		})
	}
	return group.Wait()
}
