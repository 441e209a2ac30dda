package gateway

import (
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// handover is the time that another gateway is given to report a call, before this one reports
// its result. Only an agent and a model that both answer at once ever wait for it.
const handover = 50 * time.Millisecond

// open reports the prompt of a run that has only now been named.
func (r *run) open() {
	m := r.memory
	m.mu.Lock()
	r.catchUp()
	r.noteRequest(r.requestDigest())
	turn := r.beginTurn(newID(), r.attributed(events.Human))
	m.mu.Unlock()
	turn.Await = r.stopInForce() != nil
	if r.x.g.emit(turn) && turn.Await {
		r.await(r.x.config.AwaitTimeout, turn)
	}
}

// reportHistory emits what follows the model's last reply, and reports whether it waited for the
// answer. All that comes before the reply arrived in an earlier request, on whichever gateway.
func (r *run) reportHistory(stop *events.Command) (waited bool) {
	news, urgent := r.readNews(stop, r.suspect())
	r.unsent = news
	if len(news) == 0 {
		return false
	}
	last := news[len(news)-1]
	last.Await = urgent
	if urgent || r.notBefore.IsZero() {
		r.flush()
	}
	if urgent {
		r.await(r.x.config.AwaitTimeout, last)
	}
	return urgent
}

func (r *run) flush() {
	for _, e := range r.unsent {
		r.x.g.emit(e)
	}
	r.unsent = nil
}

// readNews returns the request's events, and whether the answer to the last can change what
// the model is asked.
func (r *run) readNews(stop *events.Command, suspect bool) (news []*events.Event, urgent bool) {
	x := r.x
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	from := m.place
	relation := x.relationTo(&from)
	digest := r.requestDigest()
	repeat := slices.Contains(m.requests, digest)
	results, issuedHere := r.results(relation, repeat)
	followsACall := relation == follows && from.called
	hasHistory := x.tail.Start > 0 || x.request.Continues != "" || len(results) > 0
	opening := !hasHistory && relation != grew && !followsACall
	runHasTools := m.hasTools || x.programHasTools()
	r.aside = opening && runHasTools && !x.request.Demand.AgentTools
	if r.aside {
		return nil, false
	}

	if relation == skipped {
		r.overtaken = m.step
	}
	answers := issuedHere && !m.answered
	m.answered = m.answered || answers
	if len(results) > 0 && !issuedHere { // another gateway has taken a step since
		m.step = ""
		m.mentions = nil
	}
	r.turnID = m.turnID
	if !answers {
		r.catchUp()
	}
	compacted := x.tail.Compaction || answers && r.shrank()
	r.noteRequest(digest)
	for _, result := range results {
		r.fruitless = r.fruitless || result.Failed
		r.causes = append(r.causes, result.CallID)
	}
	id := strconv.FormatUint(digest, 36)
	cutToItsLastSteps := repeat && relation == reworked && len(results) == 0
	sentAgain := repeat || relation == resent
	switch {
	case answers, cutToItsLastSteps: // then, or with call ids that repeat, the same text can answer a new step
		id += "-" + string(m.step)
	case sentAgain && from.justEmpty():
		return []*events.Event{r.beginTurn(newID(), events.Retry)}, x.settings.Enforce
	case repeat:
		r.retry = true
		return nil, false
	case len(results) > 0:
		r.notBefore = time.Now().Add(handover)
	}

	// No other gateway reports to a chain's session, so the steps that went there may have been progress.
	unseenSteps := x.chain != nil && relation == skipped && !x.repeatsOneStep(&from)
	if unseenSteps {
		results = r.unknownResults()
	}
	for i, result := range results {
		e := r.resultEvent(id+"-"+strconv.Itoa(i), result)
		r.fruitless = r.repeatsPage(result, e) || r.fruitless
		news = append(news, e)
	}
	if compacted {
		news = append(news, x.event(events.Compaction, id+"-compaction"))
		m.calls = nil
	}
	// The answer to an awaited event shows that another gateway's commands have arrived here.
	steppedElsewhere := !answers || relation == skipped // where call ids repeat, any step's results answer ours
	mayBeBlockedElsewhere := steppedElsewhere && (m.mayBeBlocked || suspect && len(results) > 0)
	mayLoop := compacted || mayBeBlockedElsewhere
	mayLiftStop := false
	if source := r.turnSource(stop, opening, relation); source != "" {
		turn := r.beginTurn(id+"-turn", r.attributed(source))
		news = append(news, turn)
		goesOn := !turn.Source.Fresh() && !opening
		// On an unattended key even a first prompt clears nothing, so the rules must see that it is new.
		isJudged := goesOn || opening && x.unattended()
		mayBeResult := isJudged && (source == events.Unknown || source == events.Human)
		if mayBeResult && !unseenSteps {
			r.addMessage(turn, relation, &from)
		}
		if mayBeResult { // as every message of a chat may be, so it waits only on a sign of trouble
			mayLoop = mayLoop || suspect || r.repeatsWords(turn)
		} else {
			mayLoop = mayLoop || goesOn
		}
		mayLiftStop = stop != nil && (turn.Source.Fresh() || turn.Source == events.Unknown)
	}
	for _, e := range news {
		r.causes = append(r.causes, e.ID)
	}
	return news, mayLiftStop || mayLoop && x.settings.Enforce
}

// unknownResults answer the issued calls, and stand for steps, with outcomes that say nothing.
func (r *run) unknownResults() []provider.ToolResult {
	var results []provider.ToolResult
	for _, call := range r.memory.issued {
		results = append(results, provider.ToolResult{CallID: call.label})
	}
	return append(results, provider.ToolResult{CallID: unpaired})
}

// prompts counts the user's messages since the model's last reply.
func (r *run) prompts() int {
	count := 0
	for _, message := range r.x.tail.After {
		if message.Role == provider.UserRole && message.Text != "" {
			count++
		}
	}
	return count
}

// requestDigest comes from the request's text, so that a retry through another gateway has the same.
func (r *run) requestDigest() uint64 {
	request := r.x.request
	from := max(0, r.x.tail.Start-1)
	digest := xxhash.New()
	_, _ = digest.WriteString(r.agent + "\x00" + request.Continues + "\x00" + strconv.Itoa(from)) // never fails
	for _, entry := range request.History[from:] {
		_, _ = digest.WriteString(entry.Raw)
	}
	return digest.Sum64()
}

func (r *run) noteRequest(digest uint64) {
	request := r.x.request
	m := r.memory
	m.requests, _ = remember(m.requests, digest)
	m.place = r.x.place()
	m.size = request.Size()
	m.hasTools = m.hasTools || request.Demand.AgentTools
}

// shrank reports whether the agent has dropped much of its history since its last request.
func (r *run) shrank() bool {
	request := r.x.request
	return request.Continues == "" && r.x.entries() < r.memory.place.entries && request.Size() < r.memory.size*2/3
}

// catchUp reads the turn from the history, when the request does not simply follow this
// gateway's last step.
func (r *run) catchUp() {
	request := r.x.request
	m := r.memory
	turn := request.Turn(remembered)
	if turn.Start >= 0 {
		r.turnID = events.DeriveID(r.agent, request.Continues, strconv.Itoa(turn.Start), turn.Prompt)[:16]
		m.turnID = r.turnID
	}
	if len(turn.Steps) == 0 {
		return
	}
	m.calls = nil
	for _, calls := range slices.Backward(turn.Steps) {
		// The observe that a repeat drew may not have reached this gateway yet.
		m.mayBeBlocked = m.noteCalls(calls)
	}
}
