package transcript

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// conversation is a session's history in any API's form. It is read twice, an entry at a time,
// so that a long one needs little more memory than its text.
type conversation struct {
	session, tenant, keyID, model string
	began                         time.Time
	history                       iter.Seq[gjson.Result]
	// reply is the entries of the answer that a log keeps beside a request.
	reply      []gjson.Result
	replyUsage *events.Event
	// previous names an earlier reply, up to which the provider holds the history.
	replyID, previous string
	// usage is a list with one entry for each step, or the session's total.
	usage gjson.Result
	cost  *events.Money
	// finished is true for the record of a whole run, which no other document repeats.
	finished bool
}

// entry is one entry of a history, read.
type entry struct {
	provider.Message
	number   int
	at       time.Time
	newStep  bool
	model    string
	usage    *events.Event
	inAnswer bool // it is part of the conversation's reply
}

// each calls visit for every entry in order.
func (c *conversation) each(visit func(*entry) error) error {
	stepUsages := c.usage.Array()
	if !c.usage.IsArray() {
		stepUsages = nil
	}
	var last entry
	read := func(raw gjson.Result, inAnswer bool) error {
		e, err := c.readEntry(raw, &last, inAnswer)
		if e.newStep && len(stepUsages) > 0 {
			e.usage = cmp.Or(e.usage, usageOf(stepUsages[0], e.model))
			stepUsages = stepUsages[1:]
		}
		last = e
		if err == nil {
			err = visit(&e)
		}
		return inMessage(e.number, err)
	}
	for raw := range c.history {
		if err := read(raw, false); err != nil {
			return err
		}
	}
	for _, raw := range c.reply {
		if err := read(raw, true); err != nil {
			return err
		}
	}
	return nil
}

// inMessage says in a refusal which message of a document caused it.
func inMessage(number int, err error) error {
	if refusal, ok := errors.AsType[Refusal](err); ok {
		return Refuse(fmt.Errorf("message %d: %w", number, refusal.error))
	}
	return err
}

func (c *conversation) readEntry(raw gjson.Result, last *entry, inAnswer bool) (entry, error) {
	e := entry{number: last.number + 1, inAnswer: inAnswer}
	var known bool
	e.Message, known = provider.ReadMessage(raw)
	switch {
	case raw.Type == gjson.String:
		e.Message = provider.UserMessage(raw.Str)
	case !known && raw.Get("role").Exists():
		return e, Refuse(fmt.Errorf("role %.40q is not system, developer, user, assistant or tool", raw.Get("role").String()))
	case !known:
		return e, Refuse(errors.New("it is in no form that doomstop can read; convert the document to events"))
	case e.Unread != "":
		return e, unreadCalls(e.Unread)
	}
	var err error
	e.at, err = timeOf(raw.Get("timestamp"))
	if e.Role != provider.ModelRole {
		return e, err
	}
	continues := last.Role == provider.ModelRole && (e.Partial || last.Partial) && last.inAnswer == inAnswer
	e.newStep = !continues
	own := documentOf(provider.LangChainFields(raw))
	e.model = cmp.Or(own.word("model"), c.model)
	switch {
	case inAnswer && e.newStep:
		e.usage = c.replyUsage
	case inAnswer:
	case own.has("usage", "usage_metadata", "usageMetadata", "response_metadata"):
		e.usage = usageIn(own.root, e.model)
	case own.has("extra"): // where mini-swe-agent keeps the provider's reply
		e.usage = usageIn(own.get("extra").Get("response"), e.model)
	}
	return e, err
}

// survey is what must be known of a whole conversation before its first event goes out.
type survey struct {
	steps    int
	weight   int64 // of all steps, for sharing a cost
	measured bool  // some step has usage
	priced   bool  // some step has a cost
	began    time.Time
	lineage  lineage
}

func (c *conversation) survey(runs *runs) (survey, error) {
	s := survey{lineage: lineage{runs: runs, chain: hash(c.tenant)}}
	err := c.each(func(e *entry) error {
		if c.session == "" {
			s.lineage.add(e)
		}
		if s.began.IsZero() {
			s.began = e.at
		}
		if e.newStep {
			s.steps++
		}
		if e.newStep || e.usage != nil {
			s.weight += weightOf(e.usage)
		}
		if u := e.usage; u != nil {
			s.measured = true
			s.priced = s.priced || u.Cost != nil && *u.Cost > 0 || u.UpstreamCost != nil
		}
		return nil
	})
	return s, err
}

// play delivers a conversation's events.
func (c *conversation) play(r *Reader) error {
	s, err := c.survey(&r.runs)
	if err != nil {
		return err
	}
	t := c.trackFor(r, &s)

	var total *events.Event
	if !s.measured {
		total = usageOf(c.usage, c.model)
	}
	if total != nil {
		total.Requests = int64(s.steps)
		s.weight += weightOf(total) - weightOf(nil)
	}
	// What was charged beats what a price list would estimate.
	var shared *sharedCost
	if c.cost != nil && *c.cost > 0 && !s.priced && (total == nil || total.Cost == nil) {
		shared = &sharedCost{left: *c.cost, weight: s.weight}
	}

	err = c.each(func(e *entry) error {
		if e.newStep {
			if err := t.beginStep(r); err != nil {
				return err
			}
		}
		t.At = cmp.Or(e.at, t.At)
		if e.newStep && t.Step == s.steps && total != nil {
			e.usage = total
			e.usage.Model = cmp.Or(e.usage.Model, e.model)
		}
		if err := charge(r, t, e, shared); err != nil {
			return err
		}
		return t.add(r, e.Message)
	})
	if err == nil && s.steps == 0 && total != nil { // a request, with the usage of its answer
		t.Step = 1
		err = t.usage(r, *total)
	}
	if c.replyID != "" {
		r.tracks.put(hash("after reply", c.replyID), t)
	}
	return cmp.Or(err, r.flushText())
}

// trackFor returns a track at the start of the conversation's history.
func (c *conversation) trackFor(r *Reader, s *survey) *track {
	at := cmp.Or(s.began, c.began)
	if earlier, known := r.tracks.get(hash("after reply", c.previous)); known {
		t := *earlier
		t.Calls = slices.Clone(t.Calls)
		t.At = at
		return &t
	}
	t := &track{Tenant: c.tenant, KeyID: c.keyID, Session: c.session, At: at}
	if t.Session == "" {
		t.Session = s.lineage.session(&r.file, c.finished || s.measured && c.replyUsage == nil)
	}
	t.Chain = hash(t.Tenant, t.Session)
	return t
}

func charge(r *Reader, t *track, e *entry, shared *sharedCost) error {
	switch {
	case e.usage == nil && !e.newStep:
		return nil
	case e.usage == nil && shared == nil:
		return t.freeStep(r, e.model)
	}
	usage := *cmp.Or(e.usage, &events.Event{Model: e.model})
	// A relay may give every reply one id, and a request that is sent again is paid for again.
	usage.ResponseID = hex(extend(t.StepChain, usage.ResponseID, fmt.Sprint(usage.InputTokens, usage.OutputTokens)))
	if shared != nil {
		usage.Cost = shared.take(weightOf(e.usage))
	}
	return t.usage(r, usage)
}
