package gateway

import (
	"net/http"
	"slices"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/wire"
)

// heartbeat is the longest that a caller hears nothing while its stream is held back.
const heartbeat = 5 * time.Second

// keepAlive sends the caller signs of life from now until stopKeepAlive. They come from a timer,
// since the handler may be waiting for a silent upstream, for a verdict or for another ask.
func (x *exchange) keepAlive() {
	x.sending.Lock()
	defer x.sending.Unlock()
	first := x.first
	if x.nextBeat != nil || !x.request.Stream || first.stream == nil {
		return
	}
	if x.lastHeard.IsZero() {
		x.lastHeard = time.Now()
	}
	response := first.response
	x.nextBeat = time.AfterFunc(time.Until(x.lastHeard.Add(heartbeat)), func() { x.beat(first, response) })
}

func (x *exchange) beat(first *ask, response *http.Response) {
	x.sending.Lock()
	defer x.sending.Unlock()
	if x.nextBeat == nil || x.gone() {
		return
	}
	if time.Since(x.lastHeard) >= heartbeat {
		if at := slices.IndexFunc(first.held, func(f wire.Frame) bool { return f.Opens }); at >= 0 {
			first.queue(first.held[at])
			first.held = slices.Delete(first.held, at, at+1)
		}
		first.queued = append(first.queued, first.stream.Heartbeat()...)
		first.writeQueued(response)
		x.flush()
	}
	x.nextBeat.Reset(time.Until(x.lastHeard.Add(heartbeat)))
}

// stopKeepAlive leaves the caller to the handler's goroutine again.
func (x *exchange) stopKeepAlive() {
	x.sending.Lock()
	defer x.sending.Unlock()
	if x.nextBeat != nil {
		x.nextBeat.Stop()
		x.nextBeat = nil
	}
}
