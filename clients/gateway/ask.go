package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
)

// maxAdaptations is how often an ask is sent again after the upstream refused a field that the
// gateway set. Those answers cost nothing.
const maxAdaptations = 12

const eventStream = "text/event-stream"

// An ask is one request to the model: reserved, sent, metered, and reported as a step.
// Only the handler's goroutine touches it, but for the atomic fields.
type ask struct {
	x *exchange
	// id labels the step. A provider's own ids can repeat, and would then count once.
	id      string
	history *wire.Ask
	models  []string
	// answeredBy is another model that has lately been billed for such an ask, or "".
	answeredBy string

	// admit sets these.
	upstream *upstream
	provider string
	quirks   quirks
	worst    worstCase
	limits   limits
	cap      int64 // what the upstream is told of limits.output, or 0
	charge   *ledger.Charge

	// send sets these.
	wire       *wire.Ask // history, with the fields that the gateway sets
	hidesUsage bool      // the gateway asked for the stream's usage, and the caller did not
	began      time.Time
	response   *http.Response
	body       string       // of a whole reply
	stream     *wire.Stream // of any other
	held       []wire.Frame // that the agent does not have yet
	queued     []byte       // the frames that it gets with the next write
	passedCall bool         // the agent has a call already
	complete   bool         // the reply was read to its end
	reply      *wire.Reply
	verdict    verdict

	// sent: the upstream may have the request. hungUp: the gateway left it, as the caller had.
	// finished: the model has stopped writing, and its usage is about to follow.
	sent, hungUp, finished atomic.Bool
}

func (x *exchange) newAsk(escalation *events.Command) *ask {
	a := &ask{x: x, id: newID(), history: x.history, models: x.request.Demand.Models, reply: &wire.Reply{}}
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

	known := a.quirks
	for adaptations := 0; ; adaptations++ {
		if err := a.try(ctx, heard); err != nil {
			return x.upstreamFailed(ctx, a.upstream, err)
		}
		adapted := a.adapted()
		if adapted == a.quirks || adaptations == maxAdaptations || !a.free() {
			break
		}
		// A refusal that does not come again was about something else, and teaches nothing.
		if adaptations == 0 {
			continue
		}
		a.quirks = adapted
		a.release()
		if refusal := a.reserve(); refusal != nil {
			return refusal
		}
	}
	if a.succeeded() && a.quirks.lasting() != known {
		x.g.quirks.add(x.key, a.topic(), a.quirks.lasting())
	}
	return nil
}

func (a *ask) try(ctx context.Context, heard func()) error {
	x := a.x
	a.sent.Store(false)
	a.response = nil
	a.body = ""
	a.complete = false
	a.reply = &wire.Reply{}
	a.writeBody()
	trace := &httptrace.ClientTrace{WroteHeaders: func() { a.sent.Store(true) }}
	response, err := x.roundTrip(httptrace.WithClientTrace(ctx, trace), a.upstream, a.models[0], a.wire.Body())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	a.sent.Store(true)
	a.response = response
	body := bufio.NewReader(&watchedBody{response.Body, heard})
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	if x.first == nil && response.StatusCode < 300 {
		x.first = a
	}

	if response.StatusCode < 300 && isStream(body) {
		if !strings.HasPrefix(response.Header.Get("Content-Type"), eventStream) {
			response.Header.Set("Content-Type", eventStream)
		}
		return a.relay(body)
	}
	var said string
	if bulk := x.api.Route().BulkField; bulk != "" && response.StatusCode < 300 {
		said, err = a.readBulk(bulk)
	} else {
		a.body, err = x.readWhole(a.upstream, response)
		said = a.body
	}
	a.reply = wire.ReadReply(x.api, said)
	a.complete = err == nil
	return err
}

// isStream tells a stream from a whole reply by its first bytes, since relays mislabel both.
func isStream(body *bufio.Reader) bool {
	for size := 1; ; size++ {
		start, err := body.Peek(size)
		if errors.Is(err, bufio.ErrBufferFull) { // white space, which keeps a connection alive
			_, _ = body.Discard(len(start)) // it is all in the buffer
			size = 0
			continue
		}
		if err != nil {
			return false
		}
		// An event begins with a field's name or a comment.
		if first := start[size-1]; !strings.Contains(" \t\r\n\xef\xbb\xbf", string([]byte{first})) {
			return first == ':' || 'a' <= first && first <= 'z'
		}
	}
}
