package gateway

import (
	"context"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/events/provider"
)

// remembered is how many of an agent's requests, and of its calls, the gateway keeps in mind.
const remembered = 32

// An agentMemory is what one gateway knows between an agent's requests. The processor judges
// the agent without it, and the history makes up for most of it on another gateway.
type agentMemory struct {
	mu sync.Mutex

	requests []uint64 // the digests of the latest, oldest first
	place    place    // of the last
	size     int      // of its body
	hasTools bool

	turnID   string
	turnFrom int64    // the control topic's offset when the turn began
	calls    []uint64 // of this turn
	words    []uint64 // of this turn's replies with no call, and of the messages after them
	pages    []uint64 // of this turn's results that are more than a brief receipt
	steps    int64    // of this turn
	cost     events.Money
	tokens   int64
	// unattendedCost is the part of cost since a person's last prompt.
	unattendedCost events.Money

	// step is the last reply. issued are those of its calls that the agent got, and answered is
	// true once a request has brought their results.
	step     events.Step
	issued   []issuedCall
	answered bool
	// repeatedWords is set if the last reply with no call said what an earlier one did.
	repeatedWords bool
	// mayBeBlocked is set if the next call may be blocked, though no observe is known.
	mayBeBlocked bool
	mentions     []string // for the model, at its next step
	advised      int64    // the offset after the last advice that was followed
	warned       int64    // and after the last warning of cost that was passed on

	askAgain  time.Time // about its stop
	heardBack bool      // when it last asked
	freeAt    int64     // the offset of an answer that showed it under no stop
	// While it is stopped: whether it has had its final turn, and how many prompts followed
	// the last results of the request that the stop ended.
	hadFinal     bool
	ended        bool
	endedPrompts int
}

// A run is one agent of a session, during one exchange.
type run struct {
	x *exchange
	identity
	subject view.Subject
	memory  *agentMemory
	turnID  string

	// aside is set for a request that a program makes beside its run, such as for a title.
	aside     bool
	fruitless bool // the request brings an error, or a page that came before
	// retry is set for a request that came before. Its reply replaces the earlier one, so equal
	// words are no repetition.
	retry bool
	// unsent are the request's events that wait, until notBefore if the step is suspect.
	unsent    []*events.Event
	notBefore time.Time
	// causes are the ids of the request's events, and of the calls that it answers.
	causes []string
	// overtaken is this gateway's last step, if another gateway has taken one since.
	overtaken events.Step
	// owesFinal is set while a final turn has been taken and has come to nothing.
	owesFinal bool
}

func (x *exchange) join(id identity) *run {
	r := &run{x: x, identity: id, subject: x.subjectOf(id), memory: &agentMemory{}}
	if x.chain != nil {
		r.memory.place = x.chain.from
	}
	if known, found, _ := x.g.agents.PeekOrAdd(r.subject, r.memory); found {
		r.memory = known
		x.g.agents.Get(r.subject) // marks it as used
	}
	x.setHeader(sessionHeader, url.PathEscape(id.session))
	return r
}

// beginRun names a run that had no name, now that the model has made its first call.
func (x *exchange) beginRun(first provider.ToolCall) {
	var id identity
	if unique(first) || x.request.Conversation() != "" {
		id = x.derivedIdentity(first.ID)
		x.g.view.Vouch(x.subjectOf(id))
	} else {
		id = x.newSession()
	}
	x.chain.update(func(c *chain) { c.session = id.session })
	x.run = x.join(id)
	x.run.open()
}

// leave lets a stopped run try again if its final turn came to nothing.
func (r *run) leave() {
	r.flush()
	if r.owesFinal {
		r.memory.mu.Lock()
		defer r.memory.mu.Unlock()
		r.memory.hadFinal = false
	}
}

func remember(hashes []uint64, hash uint64) (_ []uint64, repeat bool) {
	if slices.Contains(hashes, hash) {
		return hashes, true
	}
	return append(hashes[max(0, len(hashes)+1-remembered):], hash), false
}

// inForce leaves out key and tenant stops, since the ledger refuses those requests itself, and
// the stops of a session that has expired since. Do not hold the memory's lock.
func (r *run) inForce() view.InForce {
	f := r.x.g.view.InForce(r.subject, time.Now())
	r.memory.mu.Lock()
	defer r.memory.mu.Unlock()
	f.Stops = slices.DeleteFunc(f.Stops, func(e *view.Entry) bool {
		return e.Scope == events.ScopeKey || e.Scope == events.ScopeTenant || e.Offset < r.memory.freeAt
	})
	return f
}

// suspect reports whether the next call may be blocked, so that it must wait for a verdict.
func (r *run) suspect() bool {
	f := r.inForce()
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	inTurn := func(e *view.Entry) bool { return e != nil && (e.Offset >= m.turnFrom || r.x.settings.Strict) }
	limit := r.x.settings.MaxSteps
	lastStep := limit > 0 && m.steps+1 >= limit
	// Which tools a reply calls is not known when its stream begins, so any pause counts.
	commanded := len(f.Stops) > 0 || len(f.Pauses) > 0 || inTurn(f.Observe) || slices.ContainsFunc(f.Blocks, inTurn)
	commandMayBeDue := r.x.settings.Enforce && (m.mayBeBlocked || lastStep)
	return r.x.settings.ActsUnwarned() || commanded || commandMayBeDue
}

// await returns the processor's answer to each event, or nil where none came in time.
func (r *run) await(timeout time.Duration, awaited ...*events.Event) []*view.Entry {
	g := r.x.g
	answers := make([]*view.Entry, len(awaited))
	if g.emitter.Failure(r.session) != nil {
		timeout = 0
	}
	ctx, cancel := context.WithTimeout(r.x.r.Context(), timeout)
	defer cancel()
	for i, e := range awaited {
		answers[i] = g.view.Await(ctx, e.Tenant, e.SessionID, e.ID)
	}
	if slices.Contains(answers, nil) {
		g.metrics.unanswered.Inc()
	}
	return answers
}

// advice returns what to tell the model before its next step, and the command that names
// another model for it, or nil. A command counts only for the step that follows its cause, so
// that several gateways follow it once between them.
func (r *run) advice() (notes []string, escalation *events.Command) {
	if r.aside {
		return nil, nil
	}
	commands := r.inForce().Advice
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	notes = m.mentions
	m.mentions = nil
	for _, command := range commands {
		ofLastStep := command.Step != "" && command.Step == m.step
		causedHere := slices.Contains(r.causes, command.EventID) || slices.Contains(r.causes, command.CallID)
		// Where call ids repeat, an older step's advice has the id of a call that this request answers.
		followedElsewhere := command.Step != "" && command.Step == r.overtaken
		spent := followedElsewhere || command.Offset < max(m.advised, m.turnFrom)
		if spent || !ofLastStep && !causedHere {
			continue
		}
		m.advised = command.Offset + 1
		if command.Model != "" {
			escalation = &command.Command
		} else if !slices.Contains(notes, command.Advice) {
			notes = append(notes, command.Advice)
		}
	}
	return notes, escalation
}
