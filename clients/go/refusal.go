package doomstop

import (
	"cmp"
	"errors"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/notice"
)

// ErrUnavailable refuses a step or a call under Config.FailClosed.
var ErrUnavailable = errors.New("doomstop is unavailable")

// A BlockedError means that a tool call was not run. Give its text to the model as the
// tool's error, and go on: if the command is a stop, the next Step ends the run.
type BlockedError struct{ events.Command }

func (e *BlockedError) Error() string { return explain(&e.Command) }

// A StoppedError ends a run. Its Reason says why, and its Notice is what to show a person.
type StoppedError struct{ events.Command }

func (e *StoppedError) Error() string {
	return "stopped (" + string(e.Reason) + "): " + cmp.Or(e.Notice, explain(&e.Command))
}

func newStoppedError(stop events.Command) *StoppedError {
	stop.Notice = noticeOf(&stop)
	return &StoppedError{stop}
}

// noticeOf words the notice itself for a command that came through Kafka.
func noticeOf(c *events.Command) string { return cmp.Or(c.Notice, notice.For(c, "")) }

func explain(c *events.Command) string {
	return cmp.Or(c.Message, "This was refused, and retrying will not help. Report the problem and wrap up.")
}
