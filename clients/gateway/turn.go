package gateway

import (
	"cmp"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// turnSource says who began a turn with this request, or is empty if nobody did. Hold the
// memory's lock, here and in this file's other methods.
func (r *run) turnSource(stop *events.Command, opening bool, relation relation) events.Source {
	x := r.x
	m := r.memory
	source := x.tail.Prompt.Prompt
	switch {
	case x.tail.InToolStep():
		// Frameworks put reminders and images between steps. Such a message is a person's only
		// if it was added after a stop had ended the run.
		if !m.ended || r.prompts() <= m.endedPrompts {
			return ""
		}
		source = cmp.Or(source, events.Human)
	case source != events.Human:
	case stop != nil && stop.TurnID == r.turnID:
		return "" // the prompt that led to the stop, sent again
	case relation == grew && !x.callsNatively():
		source = events.Unknown
	case !opening:
		source = x.tail.Prompt.Source(x.tail.Before, x.callsNatively())
	}
	if (source == events.Human || source == events.Unknown) && x.request.WakesUp(x.tail.Prompt.Text) {
		return events.Agent
	}
	return source
}

// programHasTools reports whether the request is from a program whose runs always offer tools.
func (x *exchange) programHasTools() bool {
	program := x.config.known.Program(x.r.Header)
	return program != nil && program.HasTools
}

// callsNatively reports whether the agent is known to send results as its API provides, and so
// never as a user's message.
func (x *exchange) callsNatively() bool {
	if x.programHasTools() || x.request.Continues != "" && x.request.Demand.AgentTools {
		return true
	}
	_, hasCall := x.request.FirstCall()
	return hasCall
}

// attributed takes a turn from a person where there can be none.
func (r *run) attributed(source events.Source) events.Source {
	mayBePerson := source == events.Human || source == events.Unknown
	if mayBePerson && (r.agent != "" || r.x.unattended()) {
		return events.Agent
	}
	return source
}

func (r *run) beginTurn(id string, source events.Source) *events.Event {
	turn := r.x.event(events.Turn, id)
	turn.Source = source
	m := r.memory
	if source.Fresh() || source == events.Unknown {
		m.steps = 0
	}
	if source == events.Human {
		m.unattendedCost = 0
	}
	if source.Fresh() {
		m.calls = nil
		m.words = nil
		m.pages = nil
		m.mayBeBlocked = false
		m.mentions = nil
		m.turnFrom = r.x.g.view.Cursor()
	}
	return turn
}

// addMessage gives a turn the digests of its message, which may be a tool's result.
func (r *run) addMessage(turn *events.Event, relation relation, from *place) {
	x := r.x
	var shown string
	switch {
	case relation == grew:
		shown = x.addedTo(from)
	case relation == follows && x.request.Continues == "" && from.entries > x.tail.Start: // the agent left the reply out
		shown = provider.Tail{After: x.tail.After[from.entries-x.tail.Start:]}.Shown()
	default:
		shown = x.tail.Shown()
	}
	turn.Output = provider.TextResult(shown).Output
	turn.Conceal()
}

// repeatsWords remembers a turn's message, and reports whether it or the reply before it has
// come before.
func (r *run) repeatsWords(turn *events.Event) (repeats bool) {
	m := r.memory
	m.words, repeats = remember(m.words, xxhash.Sum64String(turn.OutputHash))
	return repeats || m.repeatedWords
}
