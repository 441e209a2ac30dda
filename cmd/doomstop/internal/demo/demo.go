// Package demo owns the sample sessions, which are made up, and tells what became of them.
package demo

import (
	_ "embed"
	"fmt"
	"io"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/replay/report"
)

var (
	// Sessions holds the events, one to a line.
	//
	//go:embed sessions.jsonl
	Sessions string
	// Outage has five sessions in which one tool fails, and Latecomer one that calls it afterwards.
	//
	//go:embed outage.jsonl
	Outage string
	//go:embed latecomer.jsonl
	Latecomer string
	// Policy is the one that they are meant for.
	//
	//go:embed policy.yaml
	Policy string
)

// Tell prints each session's calls beside the commands that a processor published for them.
func Tell(w io.Writer, records []events.Control) error {
	said, alerts := map[[2]string]string{}, ""
	for _, r := range records {
		if c := r.Command; c != nil {
			if key := [2]string{c.SessionID, string(c.Step)}; said[key] == "" {
				said[key] = strings.ToUpper(report.Label(c)) + " " + report.Cause(c) + ": " + report.Explain(c)
			}
		} else if r.Alert != nil && r.Alert.Status == events.Firing {
			alerts += fmt.Sprintf("Alert %s: %s\n", r.Alert.Name, r.Alert.Summary)
		}
	}
	text := "Some agent sessions went through Kafka. This is what doomstop told them.\n"
	for _, story := range [][2]string{
		{"stuck-on-invoice", "retries a tool that keeps timing out"},
		{"respelled-lookup", "tries to get round a block by respelling its call"},
		{"costly-research", "never repeats itself, but each step costs more"},
		{"edit-and-test", "runs the same tests again and again, and is getting somewhere"},
		{"sixth-order", "needs a tool that has just failed in five other sessions"},
	} {
		steps, err := tell(story[0], said)
		if err != nil {
			return err
		}
		text += fmt.Sprintf("\n%s %s\n%s", story[0], story[1], steps)
	}
	_, err := fmt.Fprintf(w, "%s\n%s\nNext: `doomstop dev --demo` for the live console, or `doomstop replay FOLDER` on your own logs.\n", text, alerts)
	return err
}

func tell(sessionID string, said map[[2]string]string) (string, error) {
	table, quiet := report.NewTable("", "STEP", "CALL", "RESULT", "COMMAND"), true
	var call *events.Event
	for line := range strings.Lines(Sessions + Latecomer) {
		switch e, err := events.Decode([]byte(line)); {
		case err != nil:
			return "", err
		case e.SessionID == sessionID && e.Type == events.ToolCall:
			call = e
		case e.SessionID == sessionID && e.Type == events.ToolResult:
			command, result := said[[2]string{sessionID, string(call.Step)}], strings.Trim(string(e.Output), `"`)
			if e.Status == events.Blocked {
				result = "(not run)"
			}
			table.Row("", string(call.Step), call.Tool+" "+string(call.Arguments), result, command)
			quiet = quiet && command == ""
		}
	}
	if quiet {
		return table.String() + "  Left alone: no command, and no waiting.\n", nil
	}
	return table.String(), nil
}
