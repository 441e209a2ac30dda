package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/processor/policy"
)

// maxAsks ends an exchange under a policy whose rules block and never stop.
const maxAsks = 16

// notePrefix marks the gateway's words, to the model and to the user.
const notePrefix = "[doomstop] "

// An exchange is one request for a reply, and its answer. Only its handler's goroutine touches it,
// but for the heartbeat.
type exchange struct {
	*caller
	request  *wire.Request
	tail     provider.Tail
	settings *policy.Settings
	prompt   prompt
	run      *run       // nil for a request that belongs to no run
	chain    *chainStep // nil unless only its history tells its run

	// What has been read of the history, to tell how it stands to earlier ones.
	entryTexts map[int]*markedText
	lastReply  *uint64

	// While nextBeat is set, sending guards writes to the caller and the first ask's held frames.
	sending  sync.Mutex
	nextBeat *time.Timer

	// history is what the next ask sends: the request, and all that the gateway has added.
	history *wire.Ask
	// escalation asks another model for the next step, or is nil.
	escalation *events.Command
	// stop is set once the asks are a stopped run's final turn.
	stop *events.Command
	// notice is what the answer must tell a person, or "".
	notice string

	asks  int
	first *ask // the one whose stream the agent has the start of
	// refused is the latest ask whose calls were all withheld, and refusedWith says why.
	refused     *ask
	refusedWith string
	// answered are the replies whose calls the gateway has answered itself.
	answered []*wire.Reply
}

func serveExchange(c *caller) *refusal {
	body, refusal := c.readBody()
	if refusal != nil {
		return refusal
	}
	request, err := c.config.reader.Read(c.sender(), c.endpoint, body)
	if err != nil {
		return refuse(http.StatusBadRequest, "invalid_request_error", "%v", err)
	}
	if what := request.Demand.Unmeterable; what != "" {
		return refuse(http.StatusBadRequest, "unmetered_request", "this gateway cannot meter %.80s, so it does not forward the request", what)
	}
	if refusal := c.checkModels(request.Demand.Models); refusal != nil {
		return refusal
	}
	x := &exchange{caller: c, request: request, tail: request.Tail(), history: wire.NewAsk(request)}
	defer x.finish()
	if refusal := x.prepare(); refusal != nil {
		return refusal
	}
	return x.converse()
}

// prepare finds the request's policy and run, and applies the commands in force.
func (x *exchange) prepare() *refusal {
	id, refusal := x.identifyRun()
	if refusal != nil {
		return refusal
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), patience)
	defer cancel()
	var err error
	if x.settings, err = x.g.ledger.Settings(ctx, x.key.Tenant); err != nil {
		return x.unreserved(err, 0)
	}
	if earlier, _ := x.linked(replyLink, x.request.Continues); earlier.endingID != "" {
		x.history.ContinueFrom(earlier.endingID)
	}
	x.prompt = x.measurePrompt()
	if id.session == "" {
		return nil
	}
	_ = x.g.view.Ready(ctx) // without it the session counts as unknown, and is asked about
	x.run = x.join(id)
	if x.api.Route().Aside {
		x.run.aside = true
		if stop := x.run.stopInForce(); stop != nil {
			return x.stopped(stop)
		}
		return nil
	}
	stop := x.run.resume()
	switch {
	case stop == nil:
		x.announceWarning()
	case x.run.takeFinalTurn(stop):
		x.history.Tell(notePrefix + stop.Message)
		x.beginFinalTurn(stop)
	default:
		return x.stopped(stop)
	}
	return nil
}

// identifyRun gives a request that is no step a run only if it has a history and names its session.
// So an agent that embeds many texts comes no nearer to its cap on steps.
func (x *exchange) identifyRun() (identity, *refusal) {
	if x.api.Route().Aside && (len(x.request.History) == 0 || x.namedIdentity().session == "") {
		return identity{}, nil
	}
	return x.identify()
}

func (x *exchange) beginFinalTurn(stop *events.Command) {
	x.stop = stop
	x.announceStop(stop)
	x.history.TurnToolsOff()
	x.g.metrics.finalTurns.Inc()
}

func (x *exchange) finish() {
	x.stopKeepAlive()
	x.chain.update(func(c *chain) { c.open = false })
	if x.run != nil {
		x.run.leave()
	}
}

// converse asks the model until it gives a reply that the agent may have.
func (x *exchange) converse() *refusal {
	for {
		x.takeAdvice()
		a, refusal := x.ask()
		switch {
		case refusal != nil:
			return x.endEarly(refusal)
		case x.revoked(): // which also cut short any wait for the verdict
			return x.endEarly(x.revokedKey())
		case !a.succeeded():
			return x.passFailure(a)
		case x.cannotMove(a.reply):
			x.run.withholdRest(a, x.refusedWith)
			x.deliver(a, notePrefix+x.refusedWith)
			return nil
		case !slices.Contains(a.verdict.withheld, true):
			x.deliver(a, "")
			return nil
		case slices.Contains(a.verdict.withheld, false):
			x.run.mentionLater(a)
			x.deliver(a, "")
			return nil
		}
		if again, refusal := x.answerCalls(a); !again {
			return refusal
		}
	}
}

// cannotMove reports whether a reply follows calls that the gateway answered, and might not be
// valid in the agent's own history, which lacks them. One that the provider keeps has them.
func (x *exchange) cannotMove(reply *wire.Reply) bool {
	return x.refused != nil && x.request.Continues == "" && !reply.Understood() && reply.CanWithhold(x.request)
}

// takeAdvice applies the steer and escalate rungs to the next ask.
func (x *exchange) takeAdvice() {
	if x.run == nil || x.stop != nil {
		return
	}
	notes, escalation := x.run.advice()
	for _, note := range notes {
		x.history.Tell(notePrefix + note)
	}
	x.escalation = escalation
}

// ask takes one step. An escalation that the key, the credit or the upstream refuses gives way to
// the agent's own model.
func (x *exchange) ask() (*ask, *refusal) {
	if x.revoked() {
		return nil, x.revokedKey()
	}
	x.asks++
	if x.escalation != nil {
		a := x.newAsk(x.escalation)
		if x.checkModels(a.models) == nil && a.admit() == nil && a.send() == nil && a.response.StatusCode < 300 {
			return a, nil
		}
		x.g.log.Warn("a step could not be escalated", "model", events.Printable(x.escalation.Model), "key_id", x.key.KeyID)
	}
	a := x.newAsk(nil)
	if refusal := a.admit(); refusal != nil {
		return nil, refusal
	}
	return a, a.send()
}

// answerCalls handles a reply whose calls are all withheld, and reports whether to ask again.
func (x *exchange) answerCalls(a *ask) (again bool, _ *refusal) {
	x.refused = a
	x.refusedWith = a.verdict.cause
	stop := a.verdict.stop
	if stop != nil {
		x.announceStop(stop)
	}
	switch {
	case x.stop != nil && a.reply.HasText(): // the model ignored that its tools were off
		x.deliver(a, "")
		return false, nil
	case x.stop != nil, x.gone(), stop == nil && x.asks >= maxAsks:
		x.deliver(a, notePrefix+x.refusedWith)
		return false, nil
	case stop != nil && !x.run.takeFinalTurn(stop):
		return false, x.endEarly(x.stopped(stop))
	case !a.reply.Understood():
		x.deliver(a, notePrefix+x.refusedWith)
		return false, nil
	}
	var errors []string
	for _, message := range a.verdict.messages {
		errors = append(errors, notePrefix+message)
	}
	x.r.Header.Del("Idempotency-Key") // the next ask is not a retry of this one
	x.answered = append(x.answered, a.reply)
	x.history = a.history
	x.history.Answer(a.reply, errors)
	if stop != nil {
		x.escalation = nil
		x.beginFinalTurn(stop)
	}
	return true, nil
}

func (x *exchange) subjectOf(id identity) view.Subject {
	return view.Subject{Tenant: x.key.Tenant, KeyID: x.key.KeyID, SessionID: id.session, AgentID: id.agent}
}

// event starts an event of this exchange.
func (x *exchange) event(kind events.Type, id string) *events.Event {
	e := &events.Event{Type: kind, ID: id, Tenant: x.key.Tenant, KeyID: x.key.KeyID, Time: time.Now().UTC(), Via: events.ViaGateway}
	if x.run != nil {
		e.SessionID = x.run.session
		e.AgentID = x.run.agent
		e.TurnID = x.run.turnID
	}
	e.SessionID = cmp.Or(e.SessionID, identifier(events.Unattached+x.key.KeyID))
	return e
}

func newID() string { return strings.ToLower(rand.Text()) }
