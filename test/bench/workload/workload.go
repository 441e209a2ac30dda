// Package workload makes the seeded events that the benchmarks run on.
//
// A session is a series of turns: a turn event, then 32 steps of usage, tool call and result. In
// three steps of four the model also says something, as in real sessions. The events of all sessions
// are shuffled one by one, so consecutive events rarely share a session and no cache is flattered.
package workload

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

const (
	stepsPerTurn  = 32
	stepsPerRound = 4
	// EventsPerStep is on average.
	EventsPerStep = float64(len(round)) / stepsPerRound
	eventsPerTurn = 1 + stepsPerTurn/stepsPerRound*len(round)
	tenants       = 50
	keysPerTenant = 4
	// Rate is the events per second that the events' own times show.
	Rate = 5000
)

// round is the events of four steps, a letter for each: usage, text, call and result.
const round = "ucr" + "utcr" + "utcr" + "utcr"

// Shape describes a workload. Equal shapes give equal bytes.
type Shape struct {
	Seed             uint64
	Events, Sessions int
	Hashed           bool // results carry output_hash and output_sketch in place of output
	Healthy          bool // no session loops or reaches a cap
	AwaitEvery       int  // one tool call in so many asks for an answer; 0 is none
	InTurns          bool // the sessions take a whole step each, one after another, and are not shuffled
	RepeatEvery      int  // one event in so many is delivered twice, on top of Events; 0 is none
}

// Workload is a Shape made ready. It is safe for concurrent use.
type Workload struct {
	Shape
	order              []int32 // the session of each event
	prose              prose
	arguments, outputs []quantile
	tools              []string
}

// New prepares a workload.
func New(shape Shape) *Workload {
	r := rand.New(rand.NewPCG(shape.Seed, 0))
	w := &Workload{
		Shape: shape, order: make([]int32, shape.Events), prose: newProse(r), arguments: argumentSizes(), outputs: outputSizes(),
		tools: []string{"bash", "read_file", "edit_file", "search", "run_tests", "fetch_url", "sql_query", "get_order"},
	}
	for i := range w.order {
		w.order[i] = int32(i % shape.Sessions)
	}
	r.Shuffle(len(w.order), func(i, j int) { w.order[i], w.order[j] = w.order[j], w.order[i] })
	if shape.InTurns {
		w.takeTurns()
	}
	return w
}

// takeTurns orders the events step by step.
func (w *Workload) takeTurns() {
	seen := make([]int, w.Sessions)
	session := 0
	for i := range w.order {
		w.order[i] = int32(session)
		kind, _, _ := w.place(session, seen[session])
		seen[session]++
		if kind == 'r' {
			session = (session + 1) % w.Sessions
		}
	}
}

// place returns the letter, turn and step of a session's event. A turn's own event has no letter.
func (w *Workload) place(session, index int) (kind byte, turn, step int) {
	within := index
	if w.Conduct(session) != Endless {
		turn, within = index/eventsPerTurn, index%eventsPerTurn
	}
	if within == 0 {
		return 0, turn, 0
	}
	rounds, letter := (within-1)/len(round), (within-1)%len(round)
	return round[letter], turn, turn*stepsPerTurn + rounds*stepsPerRound + strings.Count(round[:letter+1], "u")
}

// Event is one record. JSON is valid until the next one is made.
type Event struct {
	Session int
	ID      string
	Awaited bool
	JSON    []byte
}

// Range yields events from to to-1 in order, or only those whose session keep accepts.
func (w *Workload) Range(from, to int, keep func(session int) bool) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		seen := make([]int32, w.Sessions)
		g := w.newWriter()
		for n, session := range w.order[:to] {
			index := int(seen[session])
			seen[session]++
			if n < from || keep != nil && !keep(int(session)) {
				continue
			}
			e := g.event(int(session), index, n)
			if !yield(e) || w.RepeatEvery > 0 && n%w.RepeatEvery == 0 && !yield(e) {
				return
			}
		}
	}
}

// SessionID is a session's id, and the key of its records.
func (w *Workload) SessionID(session int) string {
	r := rand.NewPCG(w.Seed, uint64(session))
	a, b := r.Uint64(), r.Uint64()
	return fmt.Sprintf("%08x-%04x-4%03x-a%03x-%012x", a>>32, a&0xffff, a>>16&0xfff, b>>52, session)
}

// Tenant is a session's tenant.
func (w *Workload) Tenant(session int) string { return "tenant-" + strconv.Itoa(session%tenants) }

// Conduct is how a session behaves.
type Conduct int

const (
	Healthy  Conduct = iota
	Looping          // 2%: repeats one call, or two in turn, for 3 to 14 steps of each turn
	Spending         // 0.2%: passes $50 in about 25 steps
	Endless          // 0.2%: never starts a second turn, so it passes 250 steps if it lasts
)

// Conduct returns how a session behaves.
func (w *Workload) Conduct(session int) Conduct {
	// 47 is prime to 500 and so spreads each conduct over the tenants.
	switch lot := (session*47 + session/500) % 500; {
	case w.Healthy || lot >= 12:
		return Healthy
	case lot == 0:
		return Spending
	case lot == 1:
		return Endless
	default:
		return Looping
	}
}

// A writer makes any event from its position alone, so that nothing is kept per session.
type writer struct {
	*Workload
	source      rand.PCG
	rand        *rand.Rand
	json, inner []byte
}

func (w *Workload) newWriter() *writer {
	g := &writer{Workload: w}
	g.rand = rand.New(&g.source)
	return g
}

// What a series of random numbers is for.
const (
	forEvent = iota
	forCallID
	forLoop
	forCall
	forResult
)

// draw restarts the random numbers at a series that depends on its arguments alone.
func (g *writer) draw(purpose, session, n int) *rand.Rand {
	const golden = 0x9e3779b97f4a7c15
	g.source.Seed((g.Seed+uint64(session))*golden, uint64(n<<3|purpose)*golden)
	return g.rand
}

func (g *writer) event(session, index, n int) Event {
	kind, turn, step := g.place(session, index)
	r := g.draw(forEvent, session, index)
	e := Event{Session: session, ID: fmt.Sprintf("%016x", r.Uint64())}
	at := time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC).Add(time.Duration(n) * time.Second / Rate)
	begin := func(kind string) {
		g.json = fmt.Appendf(g.json[:0], `{"type":"%s","session_id":"%s","id":"%s","time":"%s","tenant":"%s","key_id":"key-%d","turn_id":"turn-%d"`,
			kind, g.SessionID(session), e.ID, at.Format("2006-01-02T15:04:05.000Z"), g.Tenant(session), session/tenants%keysPerTenant, turn+1)
	}
	switch kind {
	case 0:
		begin("turn")
		g.json = append(g.json, `,"source":"human"`...)
	case 'u':
		begin("usage")
		g.usage(r, g.Conduct(session), step)
	case 't':
		begin("text")
		g.text(r, step)
	case 'c':
		begin("tool_call")
		e.Awaited = g.AwaitEvery > 0 && r.IntN(g.AwaitEvery) == 0
		if e.Awaited {
			g.json = append(g.json, `,"await":true`...)
		}
		g.call(session, step)
	default:
		begin("tool_result")
		g.result(session, step)
	}
	g.json = append(g.json, '}')
	e.JSON = g.json
	return e
}

func (g *writer) usage(r *rand.Rand, conduct Conduct, step int) {
	// However long a session is, it spends about $10 at most unless it is meant to pass the cap.
	dollars := min(0.02, 10*EventsPerStep*float64(g.Sessions)/float64(g.Events))
	if conduct == Spending {
		dollars = 2
	}
	input := 2000 + r.IntN(30000)
	g.json = fmt.Appendf(g.json, `,"step":%d,"model":"openai/gpt-4.1","input_tokens":%d,"output_tokens":%d,"cache_read_tokens":%d,"cost_usd":%.6f`,
		step, input, 20+r.IntN(600), r.IntN(input), dollars*(0.5+r.Float64()))
	g.json = fmt.Appendf(g.json, `,"response_id":"gen-%016x%08x"`, r.Uint64(), r.Uint32())
}

// text is always a digest, as it leaves every client.
func (g *writer) text(r *rand.Rand, step int) {
	said := events.Event{Text: quote(g.inner[:0], g.prose.cut(r, 40+r.IntN(200)))}
	said.Conceal()
	g.json = fmt.Appendf(g.json, `,"step":%d,"text_digest":"%s"`, step, said.TextDigest)
}

// origin returns the step that first made this step's call, and whether that call is part of a loop.
func (g *writer) origin(session, step int) (int, bool) {
	if g.Conduct(session) != Looping {
		return step, false
	}
	turn := (step - 1) / stepsPerTurn
	r := g.draw(forLoop, session, turn)
	first, length, period := turn*stepsPerTurn+1+r.IntN(20), 3+r.IntN(12), 1+r.IntN(3)/2
	if step < first || step >= first+length {
		return step, false
	}
	return first + (step-first)%period, true
}

func (g *writer) callID(session, step int) {
	r := g.draw(forCallID, session, step)
	g.json = fmt.Appendf(g.json, `,"call_id":"call_%016x%08x"`, r.Uint64(), r.Uint32())
}

func (g *writer) call(session, step int) {
	g.callID(session, step)
	origin, _ := g.origin(session, step)
	r := g.draw(forCall, session, origin)
	tool := g.tools[min(r.IntN(len(g.tools)), r.IntN(len(g.tools)))]
	// The number makes each new call of a session different, however short its text.
	number := `"line":` + strconv.Itoa(origin)
	text := g.prose.cut(r, max(0, size(g.arguments, r.Float64())-len(`{"text":"",}`)-len(number))*24/25) // escapes add a 25th
	// Models do not keep the order of keys, so a repeat is only found in canonical form.
	if step%2 == 0 {
		g.inner = append(quote(append(g.inner[:0], `{`+number+`,"text":`...), text), '}')
	} else {
		g.inner = append(quote(append(g.inner[:0], `{"text":`...), text), `,`+number+`}`...)
	}
	g.json = fmt.Appendf(g.json, `,"step":%d,"tool":"%s","arguments":`, step, tool)
	// Half of the sessions send arguments in a string, as OpenAI's API returns them.
	if session/tenants%2 == 0 {
		g.json = quote(g.json, g.inner)
	} else {
		g.json = append(g.json, g.inner...)
	}
}

func (g *writer) result(session, step int) {
	g.callID(session, step)
	origin, looping := g.origin(session, step)
	r := g.draw(forResult, session, origin)
	status := "ok"
	if lot := r.IntN(10); lot == 0 || looping && lot < 6 {
		status = "error"
	}
	g.json = fmt.Appendf(g.json, `,"status":"%s",`, status)
	output := g.prose.cut(r, size(g.outputs, r.Float64()))
	if !g.Hashed {
		g.json = quote(append(g.json, `"output":`...), output)
		return
	}
	g.inner = quote(g.inner[:0], output)
	result := events.Event{Output: g.inner}
	result.Conceal()
	g.json = fmt.Appendf(g.json, `"output_hash":"%s","output_sketch":"%s"`, result.OutputHash, result.OutputSketch)
}

func quote(dst, text []byte) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // fails only on invalid UTF-8
	return dst
}
