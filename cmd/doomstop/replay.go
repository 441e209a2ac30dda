package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/processor/words"
)

type replayCmd struct {
	Files []string `arg:"" optional:"" name:"file" help:"Events, logs, traces or exports, compressed or not; folders; - for standard input."`
	rangeFlags
	formatFlag
	Policy   string `placeholder:"FILE" help:"Fold under this policy, in place of the recorded or default one."`
	HTML     string `name:"html" placeholder:"FILE" help:"Also write a self-contained report."`
	Content  bool   `help:"Show the start of arguments and outputs in timelines."`
	Top      int    `default:"25" help:"Sessions to list."`
	Diff     bool   `xor:"mode" help:"List the sessions that --policy treats differently."`
	Baseline string `placeholder:"FILE" help:"What --diff compares with, in place of the recorded or default policy."`
	Suggest  bool   `xor:"mode" help:"Print a starting policy, with its evidence."`
	Verify   bool   `xor:"mode" help:"Compare the replay with the control topic, and fail on any difference."`
	brokerFlags
}

func (*replayCmd) Help() string {
	return examples("Reads files or, with --brokers and no file, Kafka. One session gets a timeline.",
		"doomstop replay --html report.html ~/.claude/projects",
		"doomstop replay --brokers kafka:9092 --tenant acme --session run-42",
		"doomstop replay --brokers kafka:9092 --since 30d --policy new.yaml --diff")
}

func (c *replayCmd) options(env *environment) (o replay.Options, err error) {
	if len(c.Files) == 0 && c.Brokers == nil && !isTerminal(env.Stdin) && !c.Verify {
		c.Files = []string{"-"}
	}
	switch {
	case c.Verify && (len(c.Files) > 0 || c.Brokers == nil || c.Policy != "" || c.HTML != ""):
		return o, errors.New("--verify checks the recorded history: give --brokers, and no file, --policy or --html")
	case len(c.Files) == 0 && c.Brokers == nil:
		return o, errors.New("give a file, a folder or --brokers")
	case c.Diff && c.Policy == "":
		return o, errors.New("--diff needs --policy, the policy to try")
	case c.Baseline != "" && !c.Diff:
		return o, errors.New("--baseline is for --diff")
	case c.Top < 1:
		return o, errors.New("--top must be at least 1")
	}
	o = replay.Options{Compare: c.Diff, Suggest: c.Suggest, Content: c.Content, Timelines: replay.KeepFirst, Log: env.Log}
	if c.HTML != "" || c.Session != "" {
		o.Timelines = replay.KeepAll
	}
	if o.Filter, err = c.filter(); err != nil {
		return o, err
	}
	if o.Policy, err = optionalPolicy(c.Policy); err != nil {
		return o, err
	}
	o.Baseline, err = optionalPolicy(c.Baseline)
	return o, err
}

func optionalPolicy(path string) (*policy.Policy, error) {
	if path == "" {
		return nil, nil
	}
	return policy.Load(path)
}

func (c *replayCmd) Run(ctx context.Context, env *environment) (err error) {
	if c.HTML != "" {
		if err := report.File(c.HTML).Check(); err != nil {
			return fmt.Errorf("--html: %w", err)
		}
	}
	options, err := c.options(env)
	if err != nil {
		return err
	}
	collectEagerly()
	out, bar := bufio.NewWriter(env.Stdout), newProgress(env)
	defer func() {
		bar.clear()
		err = cmp.Or(out.Flush(), err)
	}()
	if c.json() && !c.Diff && !c.Suggest {
		options.Control = func(record events.Control, _ *replay.Entry) error { return printJSON(out, record.Command) }
		options.Audit = func(line *report.AuditLine) error { return printJSON(out, kinded[report.AuditLine]{"audit", *line}) }
	}

	files := newFileReader(env, bar)
	history, source := replay.Files(&files.Reader, c.Files...), describeFiles(c.Files)
	if len(c.Files) == 0 {
		cluster, log, err := c.installation(ctx, env)
		if err != nil {
			return err
		}
		defer cluster.Close()
		if c.Verify {
			return c.verify(ctx, out, cluster, log, options, bar)
		}
		topic, err := ops.New(cluster, log, env.Log).History(ctx, options.Filter)
		if err != nil {
			return err
		}
		topic.Progress = bar.set
		history = topic.History
		source = cluster.Topics.Events
	}
	result, err := replay.Fold(ctx, history, options)
	if err != nil {
		return err
	}
	defer result.Close()
	bar.clear()
	page, err := result.Overview(source, c.Top)
	switch {
	case err != nil:
		return err
	case page.Totals.Sessions == 0 && files.err() != nil:
		return errors.New("nothing could be read")
	case page.Totals.Sessions == 0 && c.Session != "":
		return fmt.Errorf("the history has no session %q in this range", c.Session)
	case page.Totals.Sessions == 0:
		env.Log.Warn("no events were found", "in", source)
	}
	page.Unreadable = files.problems
	page.Problems = files.named(c.Content)
	err = c.print(out, result, page)
	if err == nil && c.HTML != "" {
		err = report.File(c.HTML).Write(func(w io.Writer) error { return result.WriteHTML(w, page) })
	}
	return cmp.Or(err, files.err())
}

func describeFiles(files []string) string {
	if len(files) > 3 {
		return words.Plural(len(files), "file")
	}
	var names []string
	for _, file := range files {
		names = append(names, filepath.Base(file))
	}
	return strings.Join(names, ", ")
}

func (c *replayCmd) print(out io.Writer, result *replay.Result, page *report.Page) error {
	switch {
	case c.Suggest:
		text, err := result.Suggestion()
		fmt.Fprint(out, text)
		return err
	case c.Diff && c.json():
		return result.Changes(func(change *report.Change) error { return printJSON(out, kinded[report.Change]{"change", *change}) })
	case c.Diff:
		err := page.Comparison.WriteText(out, c.Top)
		fmt.Fprint(out, page.Summary())
		return err
	case c.json():
		return printTotals(out, result, page)
	case c.Session == "" && page.Totals.Sessions != 1:
		return page.WriteText(out)
	}
	for _, s := range page.Featured {
		timeline, err := result.Timeline(s.Tenant, s.ID)
		if err != nil {
			return err
		}
		if timeline == nil { // it was not the first session of the history
			return page.WriteText(out)
		}
		if err := timeline.WriteText(out); err != nil {
			return err
		}
	}
	_, err := io.WriteString(out, page.WarningsText())
	return err
}

// printTotals writes the lines of JSON that follow the commands.
func printTotals(out io.Writer, result *replay.Result, page *report.Page) error {
	err := result.Sessions(func(s *report.Session) error { return printJSON(out, kinded[report.Session]{"session", *s}) })
	if err != nil {
		return err
	}
	for _, key := range result.Uncovered() {
		if err := printJSON(out, kinded[coverage.Key]{"coverage", key}); err != nil {
			return err
		}
	}
	if page.Outcomes == nil {
		return nil
	}
	return printJSON(out, kinded[report.Outcomes]{"outcomes", *page.Outcomes})
}
