package gateway

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
	"unsafe"

	"github.com/doomstop/doomstop/clients/gateway/wire"
)

// drainWait is how long an upstream has to close a stream after its last event, if the
// connection is to be used again.
const drainWait = 20 * time.Millisecond

// A filter says which frames of a stream pass to the agent as they come. The last frame always
// waits until the step has been reported.
type filter int

const (
	passAll filter = iota
	// passContent keeps back what would be of no use if the reply's calls were withheld.
	passContent
	passNothing
)

func (a *ask) startingFilter() filter {
	x := a.x
	switch {
	case a != x.first || a.wire.Edited || x.notice != "":
		return passNothing
	case x.run == nil || !x.run.suspect():
		return passAll
	case x.run.mayStopNow():
		return passNothing
	case x.request.Continues != "": // the agent must get the id of the reply that it ends up with
		return passNothing
	}
	return passContent
}

// streamBuffers are for reading a stream and for passing it on. Frames are copies, and outlive them.
var streamBuffers = sync.Pool{New: func() any { return new([2][wire.ReadSize]byte) }}

// relay reads a stream to its end. From the first call of a suspect run on, it holds the
// frames back for the verdict.
func (a *ask) relay(body *bufio.Reader) error {
	x := a.x
	buffers := streamBuffers.Get().(*[2][wire.ReadSize]byte)
	a.queued = buffers[0][:0]
	a.stream = wire.NewStream(buffers[1][:], x.api, &sendingReader{body, a}, maxBody)
	defer func() { a.reply = a.stream.Reply() }()
	filter := a.startingFilter()
	if filter == passAll {
		x.begin(a.response)
	} else {
		x.keepAlive()
	}
	defer x.keepAlive() // the last frame waits for the verdict
	defer func() {
		a.sendQueued()
		x.sending.Lock()
		defer x.sending.Unlock()
		a.queued = nil
		streamBuffers.Put(buffers)
	}()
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
		if frame.Last {
			a.hold(frame)
			a.sendQueued()
			a.complete = true
			a.drain()
			return nil
		}
		if frame.Kind == wire.CallFrame && !a.passedCall && filter != passNothing {
			a.passedCall = filter == passAll && (x.run == nil || !x.run.suspect())
			if !a.passedCall {
				filter = passNothing
				x.keepAlive()
			}
		}
		if filter == passAll || filter == passContent && frame.Kind == wire.ContentFrame {
			a.pass(frame)
			continue
		}
		a.hold(frame)
		heldBytes += len(frame.Raw) + frameBytes
		if heldBytes > maxBody {
			return errTooLarge
		}
		x.count(len(frame.Raw) + frameBytes)
	}
}

// A sendingReader sends the agent what is queued before it waits for more. So events that arrive
// together leave in one write, and none waits for one that has not come.
type sendingReader struct {
	body *bufio.Reader
	ask  *ask
}

func (r *sendingReader) Read(p []byte) (int, error) {
	if r.body.Buffered() == 0 {
		r.ask.sendQueued()
	}
	return r.body.Read(p)
}

// frameBytes is what holding a frame takes beside its text.
const frameBytes = 96

func (a *ask) hold(frame wire.Frame) {
	a.x.sending.Lock()
	defer a.x.sending.Unlock()
	a.held = append(a.held, frame)
}

// pass queues a frame for the agent, after those that were held.
func (a *ask) pass(frame wire.Frame) {
	a.x.sending.Lock()
	defer a.x.sending.Unlock()
	for _, earlier := range a.held {
		a.queue(earlier)
	}
	a.held = a.held[:0]
	a.queue(frame)
}

func (a *ask) queue(frame wire.Frame) {
	a.queued = append(a.queued, frame.Raw...)
	a.stream.Passed(frame)
}

func (a *ask) sendQueued() {
	a.x.sending.Lock()
	defer a.x.sending.Unlock()
	if len(a.queued) > 0 {
		a.writeQueued(a.response)
		a.x.flush()
	}
}

func (a *ask) writeQueued(response *http.Response) {
	a.x.begin(response)
	a.x.write(a.upstream.scrub(unsafe.String(unsafe.SliceData(a.queued), len(a.queued)))) // which keeps none of it
	a.queued = a.queued[:0]
}

// endWithHeld ends the agent's stream with those of the held frames that are wanted. They leave
// as the handler returns.
func (a *ask) endWithHeld(wanted func(wire.Frame) bool) {
	for _, frame := range a.held {
		if wanted(frame) {
			a.queue(frame)
		}
	}
	a.writeQueued(a.response)
}

func (a *ask) drain() {
	body := a.response.Body
	giveUp := time.AfterFunc(drainWait, func() { body.Close() })
	defer giveUp.Stop()
	_, _ = io.Copy(io.Discard, body) // the reply is whole already
}
