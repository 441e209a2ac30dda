package main

import (
	"context"
	"errors"
	"io"

	"github.com/doomstop/doomstop/processor/replay"
)

type exportCmd struct {
	File string `arg:"" optional:"" default:"-" help:"Where to write the gzipped JSON Lines; - for standard output."`
	rangeFlags
	brokerFlags
}

func (*exportCmd) Help() string {
	return examples("An export holds the events whole, with the policies and operator actions that apply to them.",
		"doomstop export --since 2026-11-01 --until 2026-12-01 november.jsonl.gz")
}

func (c *exportCmd) Run(ctx context.Context, env *environment) error {
	filter, err := c.filter()
	if err != nil {
		return err
	}
	if c.File == "-" && isTerminal(env.Stdout) {
		return errors.New("an export is gzipped; name a file, or redirect the output")
	}
	if c.File != "-" {
		if err := replay.ExportFile(c.File).Check(); err != nil {
			return err
		}
	}
	cluster, log, err := c.installation(ctx, env)
	if err != nil {
		return err
	}
	defer cluster.Close()
	topic, err := replay.OpenTopic(ctx, cluster, log, filter)
	if err != nil {
		return err
	}
	bar := newProgress(env)
	topic.Progress = bar.set
	var count replay.Exported
	write := func(w io.Writer) (err error) {
		count, err = replay.Export(ctx, topic.History, filter, w, env.Log)
		return err
	}
	if c.File == "-" {
		err = write(env.Stdout)
	} else {
		err = replay.ExportFile(c.File).Write(write)
	}
	bar.clear()
	if err == nil {
		env.Log.Info("exported", "events", count.Events, "operator_actions", count.Orders, "policies", count.Policies, "audit_lines", count.AuditLines, "from_before_the_range", count.LeadIn)
	}
	return err
}
