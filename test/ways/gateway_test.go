package ways_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// An api writes a run in the words of one model API.
type api interface {
	name() string
	// route returns the path of a request, and tells its body whatever that does not say.
	route(body object, streamed bool) string
	// streamIDs are the kinds of ids that only its streams have.
	streamIDs() []string

	// These are entries of a history.
	prompt(text string) object
	said(s sentStep) []object
	results(s sentStep, imagesApart bool) []object
	request(system string, history []object) object

	usage(s sentStep) object
	reply(s sentStep, usage object) object
	stream(t *trial, s sentStep, usage object) []object
	// callIDs reads the reply, or the events of the stream, as an agent does.
	callIDs(t *trial, answer []gjson.Result) []string
}

func (t *trial) usageOf(api api, s sentStep) object {
	if t.lacks(usage) {
		return nil
	}
	return api.usage(s)
}

// A pendingReply is what the upstream answers in one step.
type pendingReply struct {
	contentType  string
	first, again string
	piece        int // how many bytes are written at once
	asks         atomic.Int32
}

var trialInPrompt = regexp.MustCompile(`You are the agent (\S+) of a test`)

func (w *world) answer(out http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	name := trialInPrompt.FindSubmatch(body)
	if name == nil {
		http.Error(out, "no trial is named", http.StatusBadRequest)
		return
	}
	found, _ := w.replies.Load(string(name[1]))
	reply := found.(*pendingReply)
	text := reply.first
	if reply.asks.Add(1) > 1 {
		text = reply.again
	}
	out.Header().Set("Content-Type", reply.contentType)
	for len(text) > 0 {
		n := min(len(text), reply.piece)
		_, _ = io.WriteString(out, text[:n])
		_ = http.NewResponseController(out).Flush()
		text = text[n:]
	}
}

// sendThroughGateway plays the agent and the model, until the gateway steps between them.
func sendThroughGateway(api api, streamed bool) func(*world, *trial) error {
	return func(w *world, t *trial) error {
		c := conversation{world: w, trial: t, api: api, streamed: streamed}
		// A run with no name gets one at its first call, so what comes before that is not seen.
		c.named = len(t.steps[0].calls) == 0 || t.flip("session named")
		c.piece = draw(t, "bytes at once", 1<<20, 701)
		imagesApart := t.flip("images in a user message")
		t.drawFragments(streamed)
		for _, s := range t.steps {
			if s.prompt != "" {
				c.history = append(c.history, api.prompt(s.prompt))
			}
			if err := t.timed(func() error { return c.ask(&s) }); err != nil || t.refusedAt > 0 {
				return err
			}
			c.history = append(append(c.history, api.said(s)...), api.results(s, imagesApart)...)
		}
		return nil
	}
}

type conversation struct {
	world           *world
	trial           *trial
	api             api
	streamed, named bool
	piece           int
	history         []object
}

// ask takes one step, and gives its calls the ids that the agent is told.
func (c *conversation) ask(s *sentStep) error {
	t := c.trial
	givingUp := sentStep{step: step{text: "I give up."}, id: s.id + "again", number: s.number}
	reply := &pendingReply{contentType: "application/json", first: c.wire(*s), again: c.wire(givingUp), piece: c.piece}
	body := c.api.request("You are the agent "+t.name+" of a test.", c.history)
	if c.streamed {
		reply.contentType = "text/event-stream"
	}
	path := c.api.route(body, c.streamed)
	c.world.replies.Store(t.name, reply)

	request, err := http.NewRequestWithContext(c.world.t.Context(), http.MethodPost, c.world.gatewayURL+path, strings.NewReader(encode(body)))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+t.name)
	if c.named {
		request.Header.Set("X-Session-Id", t.name)
	}
	status, answer, err := c.world.do(request)
	if err != nil || status != http.StatusOK && status != http.StatusForbidden {
		return fmt.Errorf("step %d: %d %s: %w", s.number, status, answer, err)
	}
	s.ids = c.api.callIDs(t, documentsOf(string(answer)))
	if status == http.StatusForbidden || reply.asks.Load() > 1 || len(s.ids) < len(s.calls) {
		t.refusedAt = s.number
	}
	return nil
}

func (c *conversation) wire(s sentStep) string {
	used := c.trial.usageOf(c.api, s)
	if !c.streamed {
		return encode(c.api.reply(s, used))
	}
	var text strings.Builder
	for _, event := range c.api.stream(c.trial, s, used) {
		if kind, named := event["type"]; named {
			fmt.Fprintf(&text, "event: %s\n", kind)
		}
		fmt.Fprintf(&text, "data: %s\n\n", encode(event))
	}
	if c.api == (chat{}) {
		text.WriteString("data: [DONE]\n\n")
	}
	return text.String()
}

func documentsOf(answer string) (documents []gjson.Result) {
	if gjson.Valid(answer) {
		return []gjson.Result{gjson.Parse(answer)}
	}
	for line := range strings.Lines(answer) {
		if data, isData := strings.CutPrefix(line, "data:"); isData {
			documents = append(documents, gjson.Parse(data))
		}
	}
	return documents
}

func (t *trial) drawFragments(streamed bool) {
	if streamed {
		t.mostFragments = draw(t, "most fragments", 1, 3, 12)
	}
	if t.ids == changingIDs {
		t.keepsID = draw(t, "the agent keeps the id", "first", "last", "joined")
	}
}

// fragments cuts text between characters, as a stream does.
func (t *trial) fragments(text string) (pieces []string) {
	rest := []rune(text)
	for len(pieces) < t.mostFragments-1 && len(rest) > 0 {
		n := t.random.IntN(len(rest)/2 + 1)
		pieces = append(pieces, string(rest[:n]))
		rest = rest[n:]
	}
	return append(pieces, string(rest))
}
