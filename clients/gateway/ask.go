package gateway

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

const (
	// linger is how long the gateway waits for the real usage of a reply whose caller has gone.
	linger = 10 * time.Second
	// maxAdaptations is how often an ask is sent again without a field that the upstream refused.
	maxAdaptations = 3
)

// An ask is one request to the model: reserved, sent, metered, and reported as a step.
// Only the handler's goroutine touches it, but for the atomic fields.
type ask struct {
	x *exchange
	// id labels the step. A provider's own ids can repeat, and would then count once.
	id      string
	history *provider.Ask
	models  []string

	// admit sets these.
	upstream *upstream
	provider string
	quirks   quirks
	worst    worstCase
	charge   *ledger.Charge

	// send sets these.
	wire       *provider.Ask // history, with the fields that the gateway sets
	hidesUsage bool          // the gateway asked for the stream's usage, and the caller did not
	began      time.Time
	response   *http.Response
	body       string           // of a whole reply
	stream     *provider.Stream // of any other
	held       []provider.Frame // that the agent does not have yet
	passedCall bool             // the agent has a call already
	complete   bool             // the reply was read to its end
	reply      *provider.Reply
	verdict    verdict

	// sent: the upstream may have the request. abandoned: the gateway stopped listening.
	// finished: the model has stopped writing, and its usage is about to follow.
	sent, abandoned, finished atomic.Bool
}

func (x *exchange) newAsk(escalation *events.Command) *ask {
	a := &ask{x: x, id: newID(), history: x.history, models: x.request.Demand.Models, reply: &provider.Reply{}}
	if escalation != nil {
		a.models = []string{escalation.Model}
		a.history = x.history.Clone()
		if escalation.Advice != "" {
			a.history.Tell(notePrefix + escalation.Advice)
		}
	}
	return a
}

// succeeded reports whether the model gave a reply to its end.
func (a *ask) succeeded() bool {
	return a.complete && a.response.StatusCode < 300 && a.reply.Failure == nil
}

// send puts an admitted ask to the upstream, passes on what of a stream may pass, and settles
// the charge however that ends. It returns a refusal if there is no answer to pass on.
func (a *ask) send() *refusal {
	x := a.x
	a.began = time.Now()
	ctx, heard, stop := a.watch()
	defer stop()
	defer a.settle() // before the agent has the end of the reply, and can send its next request

	learned := a.quirks
	for adaptations := 0; ; adaptations++ {
		if err := a.try(ctx, heard); err != nil {
			return x.upstreamFailed(ctx, a.upstream, err)
		}
		if adaptations == maxAdaptations || !a.adapt() {
			break
		}
	}
	if a.succeeded() && a.quirks != learned {
		x.g.quirks.Add(a.quirksKey(), a.quirks)
	}
	return nil
}

func (a *ask) try(ctx context.Context, heard func()) error {
	x := a.x
	a.sent.Store(false)
	a.response = nil
	a.dress()
	trace := &httptrace.ClientTrace{WroteHeaders: func() { a.sent.Store(true) }}
	response, err := x.roundTrip(httptrace.WithClientTrace(ctx, trace), a.upstream, x.api.Route().Path, a.wire.Body())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	a.sent.Store(true)
	a.response = response
	response.Body = &watchedBody{response.Body, heard}
	if x.first == nil && response.StatusCode < 300 {
		x.first = a
	}

	kind := response.Header.Get("Content-Type")
	streamed := strings.HasPrefix(kind, "text/event-stream") || x.request.Stream && !strings.Contains(kind, "json")
	if streamed && response.StatusCode < 300 {
		return a.relay()
	}
	a.body, err = x.readWhole(a.upstream, response)
	a.reply = provider.ReadReply(x.api, a.body)
	a.complete = err == nil
	return err
}

// watch returns the context of the upstream call, which outlives the caller's where the reply
// is billed anyway. heard puts off the timeout for silence.
func (a *ask) watch() (ctx context.Context, heard, stop func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(a.x.r.Context()))
	abandon := func(cause error) {
		a.abandoned.Store(true)
		cancel(cause)
	}
	silence := time.AfterFunc(a.upstream.Timeout, func() { abandon(errSilent) })
	stopAtHangUp := context.AfterFunc(a.x.r.Context(), func() {
		// A caller whose key is revoked is still listening, and must hear no more.
		if !a.finished.Load() && (!a.billsToTheEnd() || a.x.revoked()) {
			abandon(nil)
			return
		}
		lingering := time.AfterFunc(linger, func() { abandon(nil) })
		context.AfterFunc(ctx, func() { lingering.Stop() })
	})
	stopAtCutOff := context.AfterFunc(a.x.g.cutOff, func() { abandon(nil) })
	heard = func() { silence.Reset(a.upstream.Timeout) }
	stop = func() {
		silence.Stop()
		stopAtHangUp()
		stopAtCutOff()
		cancel(nil)
	}
	return ctx, heard, stop
}

// billsToTheEnd reports whether the provider finishes, and bills, a reply that nobody waits for.
func (a *ask) billsToTheEnd() bool { return !a.x.request.Stream || *a.upstream.BillsAfterHangup }

// watchedBody reports each read.
type watchedBody struct {
	io.ReadCloser
	heard func()
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	w.heard()
	return n, err
}
