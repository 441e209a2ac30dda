// Command doomstop is a circuit breaker for fleets of AI agents.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
)

type cli struct {
	Demo    demoCmd    `cmd:"" help:"Catch a few sample sessions, with nothing to set up."`
	Dev     devCmd     `cmd:"" help:"Run a broker and a processor on this machine."`
	Run     runCmd     `cmd:"" help:"Run a processor. Start more of them to scale."`
	Emit    emitCmd    `cmd:"" help:"Publish events or transcripts."`
	Tail    tailCmd    `cmd:"" help:"Follow commands and alerts."`
	Replay  replayCmd  `cmd:"" help:"Fold history offline, and publish nothing."`
	Export  exportCmd  `cmd:"" help:"Save history, so that it can be replayed after retention."`
	Gateway gatewayCmd `cmd:"" help:"Hold a model API's callers to their budgets."`
	Hook    hookCmd    `cmd:"" help:"Guard a coding agent through its hooks."`
	Policy  policyCmd  `cmd:"" help:"Check, apply and show policies."`
	Prices  pricesCmd  `cmd:"" help:"Show what a model costs, and update the price list."`
	Session sessionCmd `cmd:"" help:"Show, stop and resume sessions."`
	Verdict verdictCmd `cmd:"" help:"Say whether an alarm was a loop, and spare a false one in future."`
	Tool    toolCmd    `cmd:"" help:"Pause a tool in every session, and resume it."`
	Check   checkCmd   `cmd:"" help:"Tell a script, by the exit status, whether its agents were stopped."`
	Budget  budgetCmd  `cmd:"" help:"Show budgets, grant credit and correct charges."`
	Spend   spendCmd   `cmd:"" help:"Show who spent what."`
	Alerts  alertsCmd  `cmd:"" help:"Send alerts again that a receiver missed."`
	Doctor  doctorCmd  `cmd:"" help:"Check an installation from end to end."`
	Topics  topicsCmd  `cmd:"" help:"Plan the topics, or accept a change to them."`
	Key     keyCmd     `cmd:"" help:"Make, list and revoke keys for the gateway, the API and the console."`
	Token   tokenCmd   `cmd:"" help:"Keep tokens for the API and the console in a file."`

	commonFlags
}

// hookCLI is all of the grammar that a hook needs. An agent starts one for every call, and building
// the flags of the other commands would double its time.
type hookCLI struct {
	Hook hookCmd `cmd:"" help:"Guard a coding agent through its hooks."`
	commonFlags
}

type commonFlags struct {
	LogLevel  string           `default:"info" enum:"debug,info,warn,error" help:"debug, info, warn or error."`
	LogFormat string           `default:"text" enum:"text,json" help:"text or json."`
	Version   kong.VersionFlag `env:"-" help:"Print the version."`
}

// environment is what a command may touch. Results go to Stdout, and all else to Stderr.
type environment struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Log            hclog.Logger
}

func newParser(grammar any, options ...kong.Option) *kong.Kong {
	return kong.Must(grammar, append([]kong.Option{
		kong.Name("doomstop"), kong.DefaultEnvars("DOOMSTOP"), kong.Vars{"version": "doomstop " + events.Release()},
		kong.Description("A circuit breaker for fleets of AI agents. Start with: doomstop demo"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 110}),
	}, options...)...)
}

func main() {
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	grammar, flags := grammarFor(args[0])
	command, err := newParser(grammar).Parse(shieldNegatives(args))
	if err != nil {
		exit(usageStatus(args), fmt.Errorf("%w (see --help)", err))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command.BindTo(ctx, (*context.Context)(nil))
	log := hclog.New(&hclog.LoggerOptions{
		Level:      hclog.LevelFromString(flags.LogLevel),
		JSONFormat: flags.LogFormat == "json",
		Output:     os.Stderr,
	})
	err = command.Run(&environment{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Log: log})
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		exit(130, errors.New("interrupted"))
	} else if errors.Is(err, errStopped) {
		os.Exit(statusStopped)
	} else if err != nil {
		exit(1, err)
	}
}

func grammarFor(command string) (grammar any, flags *commonFlags) {
	if command == "hook" {
		c := new(hookCLI)
		return c, &c.commonFlags
	}
	c := new(cli)
	return c, &c.commonFlags
}

// usageStatus is the exit status of a command line that cannot be parsed. A coding agent would
// take 2 from its hook for the refusal of a call.
func usageStatus(args []string) int {
	if slices.Contains(args, "hook") {
		return 1
	}
	return 2
}

func exit(status int, err error) {
	lines := strings.Split(err.Error(), "\n")
	for i := range lines {
		lines[i] = events.Printable(lines[i])
	}
	fmt.Fprintln(os.Stderr, "doomstop:", strings.Join(lines, "\n"))
	os.Exit(status)
}

// examples formats a command's help.
func examples(text string, lines ...string) string {
	return strings.TrimSpace(text + "\n\nExample:\n\n    " + strings.Join(lines, "\n    "))
}

// unlessEnded is for commands that run until they are interrupted, which is then no failure.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
