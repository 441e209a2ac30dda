package doomstop

import (
	"cmp"
	"errors"

	"github.com/doomstop/doomstop/events"
)

// ErrUnavailable refuses a step or a call under Config.FailClosed.
var ErrUnavailable = errors.New("doomstop is unavailable")

// A BlockedError means that a tool call was not run. Give its text to the model as the
// tool's error, and go on: if the command is a stop, the next Step ends the run.
type BlockedError struct{ events.Command }

func (e *BlockedError) Error() string { return explain(&e.Command) }

// A StoppedError ends a run. Its Reason says why.
type StoppedError struct{ events.Command }

func (e *StoppedError) Error() string {
	return "stopped (" + string(e.Reason) + "): " + explain(&e.Command)
}

func explain(c *events.Command) string {
	return cmp.Or(c.Message, "This was refused, and retrying will not help. Report the problem and wrap up.")
}
