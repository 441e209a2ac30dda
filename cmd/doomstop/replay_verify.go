package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/processor/words"
)

func (c *replayCmd) verify(ctx context.Context, out io.Writer, cluster *stream.Cluster, log *admin.Log, options replay.Options, bar *progress) error {
	verdict, err := replay.Verify(ctx, cluster, log, options, bar.set, func(d replay.Difference) error {
		if c.json() {
			return printJSON(out, kinded[replay.Difference]{"difference", d})
		}
		_, err := fmt.Fprintln(out, events.Printable(fmt.Sprintf("%-8s %s  %s", d.Difference, d.Command.ID, describeCommand(d.Command))))
		return err
	})
	if err != nil {
		return err
	}
	if c.json() {
		err = printJSON(out, kinded[replay.Verdict]{"verdict", verdict})
	} else {
		fmt.Fprintf(out, "%s matched, %s\n", words.Plural(verdict.Matched, "command"), words.Plural(verdict.Differences, "difference"))
		if verdict.OtherRules > 0 {
			fmt.Fprintf(out, "%s not checked, because their history was folded under another version of the rules\n", words.Plural(verdict.OtherRules, "command"))
		}
		if lost := verdict.Unverifiable - verdict.OtherRules; lost > 0 {
			fmt.Fprintf(out, "%s cannot be checked, because retention has removed part of the history\n", words.Plural(lost, "command"))
		}
		if verdict.Pending > 0 {
			fmt.Fprintf(out, "%s cannot be checked yet, because no processor has come that far\n", words.Plural(verdict.Pending, "command"))
		}
	}
	if verdict.Differences > 0 {
		err = cmp.Or(err, fmt.Errorf("the control topic and the replay differ in %s", words.Plural(verdict.Differences, "command")))
	}
	return err
}
