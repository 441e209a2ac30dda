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
	r.noteRequest()
	turn := r.beginTurn(newID(), events.Human)
	m.mu.Unlock()
	turn.Await = r.stopInForce() != nil
	if r.x.g.emit(turn) && turn.Await {
		r.await(r.x.config.AwaitTimeout, turn)
	}
}

// reportHistory emits what follows the model's last reply. All that comes before it arrived in
// an earlier request, on whichever gateway.
func (r *run) reportHistory(stop *events.Command) {
	news, urgent := r.readNews(stop)
	r.unsent = news
	if len(news) == 0 {
		return
	}
	last := news[len(news)-1]
	last.Await = urgent
	if urgent || r.notBefore.IsZero() {
		r.flush()
	}
	if urgent {
		r.await(r.x.config.AwaitTimeout, last)
	}
}

func (r *run) flush() {
	for _, e := range r.unsent {
		r.x.g.emit(e)
	}
	r.unsent = nil
}

// readNews returns the request's events, and whether the answer to the last can change what
// the model is asked.
func (r *run) readNews(stop *events.Command) (news []*events.Event, urgent bool) {
	x := r.x
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	results := r.results()
	opening := x.tail.Start == 0 && x.request.Continues == "" && len(results) == 0
	r.aside = opening && !x.request.Demand.AgentTools && (m.hasTools || programOf(x.r.Header) != otherProgram)
	if r.aside {
		return nil, false
	}

	issuedHere := slices.ContainsFunc(results, func(result provider.ToolResult) bool {
		return slices.Contains(m.issued, xxhash.Sum64String(result.CallID))
	})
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
	id, repeat := r.noteRequest()
	for _, result := range results {
		r.failing = r.failing || result.Failed
		r.causes = append(r.causes, identifier(result.CallID))
	}
	switch {
	case answers: // with call ids that repeat, the same text can answer a new step
		id += "-" + string(m.step)
	case repeat:
		r.retry = true
		return nil, false
	case len(results) > 0:
		r.notBefore = time.Now().Add(handover)
	}

	for i, result := range results {
		e := x.event(events.ToolResult, id+"-"+strconv.Itoa(i))
		e.CallID = identifier(result.CallID)
		e.Status = result.Event().Status
		e.Output = result.Output
		e.Conceal()
		news = append(news, e)
	}
	if compacted {
		news = append(news, x.event(events.Compaction, id+"-compaction"))
		m.calls = nil
	}
	source := r.turnSource(stop, len(results) > 0)
	if source != "" {
		news = append(news, r.beginTurn(id+"-turn", source))
	}
	for _, e := range news {
		r.causes = append(r.causes, e.ID)
	}
	// A person's turn may lift a stop. Other turns, and compactions, may be a loop. After a
	// doubtful step on another gateway, the answer shows that its commands have arrived here.
	mayLoop := compacted || source != "" && !source.Fresh() && !opening || m.doubtful && !answers
	return news, source.Fresh() && stop != nil || mayLoop && x.settings.Enforce
}

func (r *run) results() []provider.ToolResult {
	var results []provider.ToolResult
	for _, message := range r.x.tail.After {
		for _, result := range message.Results {
			if result.CallID != "" {
				results = append(results, result)
			}
		}
	}
	return results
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

// noteRequest returns an id that comes from the request's text, so that a retry through
// another gateway repeats it, and whether this gateway has had the request before.
func (r *run) noteRequest() (id string, repeat bool) {
	request := r.x.request
	from := max(0, r.x.tail.Start-1)
	digest := xxhash.New()
	_, _ = digest.WriteString(r.memory.salt + r.agent + "\x00" + request.Continues + "\x00" + strconv.Itoa(from)) // never fails
	for _, entry := range request.History[from:] {
		_, _ = digest.WriteString(entry.Raw)
	}
	m := r.memory
	m.requests, repeat = remember(m.requests, digest.Sum64())
	m.entries = len(request.History)
	m.size = request.Size()
	m.hasTools = m.hasTools || request.Demand.AgentTools
	return strconv.FormatUint(digest.Sum64(), 36), repeat
}

// shrank reports whether the agent has dropped much of its history since its last request.
func (r *run) shrank() bool {
	request := r.x.request
	return request.Continues == "" && len(request.History) < r.memory.entries && request.Size() < r.memory.size*2/3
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
		m.doubtful = m.noteCalls(calls)
	}
}

// turnSource says who began a turn with this request, or is empty if nobody did.
func (r *run) turnSource(stop *events.Command, inToolStep bool) events.Source {
	source := r.x.tail.Prompt.Source(r.x.tail.Before, true)
	m := r.memory
	switch {
	case inToolStep || len(r.x.tail.Reply.Calls) > 0:
		// Frameworks put reminders and images between steps. Such a message is a person's only
		// if it was added after a stop had ended the run.
		if !m.ended || r.prompts() <= m.endedPrompts {
			return ""
		}
		source = events.Human
	case source == events.Human && stop != nil && stop.TurnID == r.turnID:
		return "" // the prompt that led to the stop, sent again
	}
	if source == events.Human && r.agent != "" {
		return events.Agent
	}
	return source
}

func (r *run) beginTurn(id string, source events.Source) *events.Event {
	turn := r.x.event(events.Turn, id)
	turn.Source = source
	if source.Fresh() {
		m := r.memory
		m.calls = nil
		m.steps = 0
		m.doubtful = false
		m.mentions = nil
		m.turnFrom = r.x.g.view.Cursor()
	}
	return turn
}
