package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/sinks"
)

type tailCmd struct {
	FromBeginning bool   `help:"Begin with the oldest record that is retained."`
	NoFollow      bool   `help:"Print what there is, from the beginning, and exit."`
	Dead          bool   `help:"Read the dead-letter topic instead. Its records hold the events as they were sent."`
	Tenant        string `placeholder:"NAME" help:"Only this tenant. With --dead, that leaves out records too broken to show whose they are."`
	formatFlag
	brokerFlags
}

func (*tailCmd) Help() string {
	return examples("A record that Kafka holds twice is printed once.", "doomstop tail --from-beginning --format json")
}

func (c *tailCmd) Run(ctx context.Context, env *environment) error {
	cluster, err := c.connect(ctx, env.Log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	topic := cluster.Topics.Control
	show := c.controlPrinter(env)
	if c.Dead {
		topic = cluster.Topics.Dead
		show = c.deadPrinter(env)
	}
	start, from, err := cluster.Bounds(ctx, topic, 0)
	switch {
	case errors.Is(err, stream.ErrNoTopic) && !c.NoFollow: // Follow waits for it
	case err != nil:
		return err
	case c.NoFollow:
		return cluster.Read(ctx, topic, 0, start, from, show)
	case c.FromBeginning:
		from = start
	}
	env.Log.Info("following", "topic", topic)
	err = cluster.Follow(ctx, topic, 0, from, func(batch *stream.Batch) (err error) {
		for i := 0; i < len(batch.Records) && err == nil; i++ {
			err = show(&batch.Records[i])
		}
		return err
	})
	return unlessEnded(ctx, err)
}

func (c *tailCmd) deadPrinter(env *environment) func(*stream.Record) error {
	return func(record *stream.Record) error {
		dead, err := sinks.DecodeDead(record.Value)
		if err != nil {
			env.Log.Warn("skipping a record that is not a dead letter", "offset", record.Offset)
			return nil
		}
		if c.Tenant != "" && dead.Tenant != c.Tenant {
			return nil
		}
		return printJSON(env.Stdout, jsontext.Value(record.Value))
	}
}

func (c *tailCmd) controlPrinter(env *environment) func(*stream.Record) error {
	seen, _ := simplelru.NewLRU[string, bool](200_000, nil) // fails only for a size below 1
	return func(record *stream.Record) error {
		control, err := events.DecodeControl(record.Value)
		if err != nil {
			env.Log.Warn("skipping a record", "offset", record.Offset, "error", err)
		}
		if control.ID() == "" || seen.Contains(control.ID()) {
			return nil
		}
		seen.Add(control.ID(), true)
		var tenant, text string
		if a := control.Alert; a != nil {
			tenant = a.Tenant
			text = fmt.Sprintf("alert %s %s (%s): %s", a.Name, a.Status, a.Severity, a.Summary)
		} else {
			tenant = control.Command.Tenant
			text = describeCommand(control.Command)
		}
		switch {
		case c.Tenant != "" && tenant != c.Tenant:
		case c.json():
			err = printJSON(env.Stdout, jsontext.Value(record.Value))
		default:
			_, err = fmt.Fprintln(env.Stdout, time.UnixMilli(record.Time).UTC().Format(time.RFC3339), events.Printable(text))
		}
		return err
	}
}

// describeCommand says whom a command is for, and what it does and why.
func describeCommand(c *events.Command) string {
	words := []string{strings.TrimSuffix(c.Tenant+"/"+cmp.Or(c.SessionID, c.KeyID), "/")}
	if c.Step != "" {
		words = append(words, "step "+string(c.Step))
	}
	if c.Tool != "" {
		words = append(words, c.Tool)
	}
	if c.Action == events.Allow {
		return strings.Join(words, " ") + ": allow"
	}
	return strings.Join(words, " ") + ": " + report.Sentence(c)
}
