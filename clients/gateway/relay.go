package gateway

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/wire"
)

// drainWait is how long an upstream has to close a stream after its last event, if the
// connection is to be used again.
const drainWait = 20 * time.Millisecond

// A pace says which frames of a stream pass to the agent as they come. The last frame always
// waits until the step has been reported.
type pace int

const (
	passAll pace = iota
	// passContent keeps back what would be of no use if the reply's calls were withheld.
	passContent
	passNothing
)

func (a *ask) startingPace() pace {
	x := a.x
	switch {
	case a != x.first || a.wire.Edited:
		return passNothing
	case x.run == nil || !x.run.suspect():
		return passAll
	case x.request.Continues != "": // the agent must get the id of the reply that it ends up with
		return passNothing
	}
	return passContent
}

// relay reads a stream to its end. From the first call of a suspect run on, it holds the
// frames back for the verdict.
func (a *ask) relay() error {
	x := a.x
	a.stream = wire.NewStream(x.api, a.response.Body, maxBody)
	defer func() { a.reply = a.stream.Reply() }()
	pace := a.startingPace()
	if pace == passAll {
		x.sendEvents(a.response, "")
	} else {
		x.keepAlive()
	}
	defer x.keepAlive() // the last frame waits for the verdict
	heldBytes := 0
	for {
		frame, err := a.stream.Next()
		if errors.Is(err, io.EOF) {
			a.complete = a.stream.Finished() || x.api.Route().EndsByClosing
			return nil
		}
		if err != nil {
			return err
		}
		a.finished.Store(a.stream.Finished())
		if frame.Kind == wire.UsageFrame && a.hidesUsage {
			continue // a caller that did not ask for usage may well index the choices of every chunk
		}
		a.hold(frame)
		if frame.Last {
			a.complete = true
			a.drain()
			return nil
		}
		if frame.Kind == wire.CallFrame && !a.passedCall && pace != passNothing {
			a.passedCall = pace == passAll && (x.run == nil || !x.run.suspect())
			if !a.passedCall {
				pace = passNothing
				x.keepAlive()
			}
		}
		if pace == passAll || pace == passContent && frame.Kind == wire.ContentFrame {
			a.passHeld(func(wire.Frame) bool { return true })
			continue
		}
		heldBytes += len(frame.Raw) + frameBytes
		if heldBytes > maxBody {
			return errTooLarge
		}
		x.count(len(frame.Raw) + frameBytes)
	}
}

// frameBytes is what holding a frame takes beside its text.
const frameBytes = 96

func (a *ask) hold(frame wire.Frame) {
	a.x.sending.Lock()
	defer a.x.sending.Unlock()
	a.held = append(a.held, frame)
}

// passHeld sends the agent those of the held frames that are wanted, and drops the others.
func (a *ask) passHeld(wanted func(wire.Frame) bool) {
	a.x.sending.Lock()
	defer a.x.sending.Unlock()
	var events strings.Builder
	for _, frame := range a.held {
		if wanted(frame) {
			events.WriteString(frame.Raw)
			a.stream.Passed(frame)
		}
	}
	a.held = a.held[:0]
	a.x.sendEvents(a.response, a.upstream.scrub(events.String()))
}

func (a *ask) drain() {
	body := a.response.Body
	giveUp := time.AfterFunc(drainWait, func() { body.Close() })
	defer giveUp.Stop()
	_, _ = io.Copy(io.Discard, body) // the reply is whole already
}
