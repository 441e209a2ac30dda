package gateway

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/clients/gateway/chat"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/transcript"
	"github.com/doomstop/doomstop/events/view"
)

const (
	// maxSessions are remembered. A forgotten one is still judged by the processor.
	maxSessions = 20_000
	// remembered is how many of a session's requests, and of its calls, are.
	remembered = 32
	// maxArguments is the size past which a call is sent as a digest.
	maxArguments = 128 << 10
)

type sessionKey struct{ tenant, id string }

// A session is what one gateway remembers between a session's requests.
type session struct {
	mu sync.Mutex
	// requests and calls hold hashes of the latest, oldest first.
	requests, calls []uint64
	// step is the last reply. issued are the hashed ids of its calls, and answered is true
	// once a request has brought their results.
	step     events.Step
	issued   []uint64
	answered bool
	failing  bool  // the last results held an error
	steps    int64 // in this turn, through this gateway
	cost     events.Money
	awaited  string // an event whose answer the next request waits for
	turnFrom int64  // the control topic's offset when the turn began
	// While the session is stopped: whether it has had its final turn, and then a refusal.
	hadFinal, refused bool
}

func remember(hashes []uint64, hash uint64) (_ []uint64, repeat bool) {
	if slices.Contains(hashes, hash) {
		return hashes, true
	}
	return append(hashes[max(0, len(hashes)+1-remembered):], hash), false
}

func (g *Gateway) sessionOf(key sessionKey) *session {
	g.mu.Lock()
	defer g.mu.Unlock()
	s, ok := g.sessions.Get(key)
	if !ok {
		s = &session{}
		g.sessions.Add(key, s)
	}
	return s
}

// inForce leaves out key and tenant stops: the ledger refuses those requests itself.
func (x *exchange) inForce() view.InForce {
	f := x.g.view.InForce(view.Subject{Tenant: x.key.Tenant, KeyID: x.key.KeyID, SessionID: x.sessionID}, time.Now())
	f.Stops = slices.DeleteFunc(f.Stops, func(e *view.Entry) bool { return e.Scope == events.ScopeKey || e.Scope == events.ScopeTenant })
	return f
}

// enforce reports what is new in the request's history, and applies the commands in force.
func (x *exchange) enforce(ctx context.Context) *refusal {
	s := x.g.sessionOf(sessionKey{x.key.Tenant, x.sessionID})
	x.session = s
	_ = x.g.view.Ready(ctx) // without it, the processor repeats a stop at the next step
	x.await(ctx)
	x.reportHistory()
	x.await(ctx)

	inForce := x.inForce()
	s.mu.Lock()
	defer s.mu.Unlock()
	notes := map[int]string{}
	for _, block := range inForce.Blocks {
		// Some providers number their calls afresh in every reply.
		if reused := block.Step != s.step && slices.Contains(s.issued, xxhash.Sum64String(block.CallID)); reused {
			continue
		}
		for i, m := range slices.Backward(x.request.Messages) {
			if m.Role == "tool" && identifier(m.ToolCallID) == block.CallID {
				notes[i] = block.Message
				break
			}
		}
	}
	switch stop := inForce.Stop(); {
	case stop == nil:
		s.hadFinal, s.refused = false, false
	case s.hadFinal || !stop.FinalResponse():
		s.refused = true
		return stopped(&stop.Command)
	default:
		s.hadFinal, x.final = true, true
		x.request.TurnToolsOff()
		notes[lastPrompt(x.request.Messages)] = stop.Message
		x.g.metrics.finalTurns.Inc()
	}
	for i, note := range notes {
		x.request.Annotate(i, "[doomstop] "+note)
	}
	return nil
}

// returnFinalTurn lets a stopped session try again when its final turn came to nothing.
func (x *exchange) returnFinalTurn() {
	if x.final {
		x.session.mu.Lock()
		defer x.session.mu.Unlock()
		x.session.hadFinal = false
	}
}

// await waits, briefly, for the processor's verdict on the session's last awaited event.
func (x *exchange) await(ctx context.Context) {
	s := x.session
	s.mu.Lock()
	awaited := s.awaited
	s.awaited = ""
	s.mu.Unlock()
	if awaited == "" || x.g.emitter.Failure(x.sessionID) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, x.g.config.AwaitTimeout)
	defer cancel()
	if x.g.view.Await(ctx, x.key.Tenant, x.sessionID, awaited) == nil {
		x.g.metrics.unanswered.Inc()
	}
}

// lastPrompt is the last message, but for the start of an answer that the caller wrote for the model.
func lastPrompt(messages []chat.Message) int {
	last := len(messages) - 1
	if m := messages[last]; last > 0 && m.Role == "assistant" && !m.HasCalls {
		return last - 1
	}
	return last
}

// reportHistory emits the results and the turn that follow the model's last message. All
// that comes before it arrived in an earlier request, on whichever gateway.
func (x *exchange) reportHistory() {
	messages := x.request.Messages[:lastPrompt(x.request.Messages)+1]
	start := len(messages)
	for start > 0 && messages[start-1].Role != "assistant" {
		start--
	}
	digest := xxhash.New()
	_, _ = digest.WriteString(strconv.Itoa(start))
	for _, m := range messages[max(0, start-1):] {
		_, _ = digest.Write(m.Raw)
	}
	tail, inToolStep := messages[start:], start > 0 && messages[start-1].HasCalls
	isStopped := x.inForce().Stop() != nil

	s := x.session
	s.mu.Lock()
	defer s.mu.Unlock()
	// Ids come from the request's text, so a retry through another gateway repeats them.
	id := strconv.FormatUint(digest.Sum64(), 36)
	answers := !s.answered && slices.ContainsFunc(tail, func(m chat.Message) bool {
		return m.Role == "tool" && slices.Contains(s.issued, xxhash.Sum64String(identifier(m.ToolCallID)))
	})
	var repeat bool
	if s.requests, repeat = remember(s.requests, digest.Sum64()); repeat && !answers {
		return
	} else if repeat { // the same text answers a new step: history is cut short, and call ids repeat
		id += "-" + string(s.step)
	}
	s.answered, s.failing = s.answered || answers, false
	spoke := false
	for i, m := range tail {
		spoke = spoke || m.Role == "user" && !transcript.Complaint(m.Content)
		if m.Role != "tool" || m.ToolCallID == "" {
			continue
		}
		result := x.event(events.ToolResult, id+"-"+strconv.Itoa(i))
		judged := transcript.Result(m.ToolCallID, m.Content)
		result.CallID, result.Status = identifier(m.ToolCallID), judged.Status
		if len(judged.Output) > 0 { // only its hash leaves the gateway
			result.OutputHash = events.OutputHash(judged.Output)
		}
		s.failing = s.failing || result.Status == events.Failed
		x.g.emit(result)
	}
	// Frameworks put reminders and images in user messages between steps. Such a message
	// is a person's only if the run has already been ended.
	if spoke && (!inToolStep || s.refused) {
		turn := x.event(events.Turn, id+"-turn")
		turn.Source = events.Human
		if isStopped { // it may lift the stop, by a resume that must not repeat an earlier one's id
			turn.ID, turn.Await = x.id+"-turn", true
		}
		s.calls, s.steps, s.turnFrom = nil, 0, x.g.view.Cursor()
		if x.g.emit(turn) && turn.Await {
			s.awaited = turn.ID
		}
	}
}

// reportStep settles the charge and emits the reply's tool calls. If the step could be
// blocked or stopped, its last event asks for a verdict, which the next request waits for.
func (x *exchange) reportStep(used *events.Event) {
	s := x.session
	if s == nil {
		x.g.ledger.Settle(x.charge, used)
		return
	}
	observe := x.inForce().Observe
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps, s.cost = s.steps+1, events.Sum(s.cost, x.settings.Charge(used).Cost)
	// A quick agent would outrun the processor's observe, so what the gateway sees itself counts too.
	limits := x.settings
	suspect := s.failing || limits.MaxSteps > 0 && s.steps >= limits.MaxSteps || limits.MaxCost > 0 && s.cost >= limits.MaxCost
	s.step, s.issued, s.answered = used.Step, nil, false
	step := []*events.Event{used}
	for i, call := range x.reply.Calls {
		if !x.reply.Finished && !x.reply.Done && !x.complete {
			break // the arguments are cut off, and nobody runs them
		}
		e := x.event(events.ToolCall, x.id+"-"+strconv.Itoa(i))
		e.Tool, e.CallID = identifier(cmp.Or(call.Tool, "unnamed")), identifier(call.ID)
		e.Arguments, _ = jsontext.AppendQuote(nil, call.Arguments) // invalid UTF-8 becomes U+FFFD
		if len(e.Arguments) > maxArguments {
			e.LoopKey, _ = jsontext.AppendQuote(nil, "sha256:"+events.Fingerprint(e.Tool, events.Canonical(nil, e.Arguments)))
			e.Arguments = nil
		}
		var repeat bool
		s.calls, repeat = remember(s.calls, xxhash.Sum64String(e.Tool)^xxhash.Sum64(call.Arguments))
		suspect = suspect || repeat
		s.issued = append(s.issued, xxhash.Sum64String(e.CallID))
		step = append(step, e)
	}
	if last := step[len(step)-1]; suspect && limits.Enforce || observe != nil && observe.Offset >= s.turnFrom {
		last.Await, s.awaited = true, last.ID
	}
	x.g.ledger.Settle(x.charge, used)
	for _, call := range step[1:] {
		x.g.emit(call)
	}
}
