package transcript

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// conversation is a session's whole history, in any format. It is read twice, an entry at a time,
// so that a long one needs little more memory than its text.
type conversation struct {
	session, tenant, keyID string
	began                  time.Time
	// each calls visit for every entry in order.
	each func(visit func(*entry) error) error
	// previous names an earlier reply, up to which the provider holds the history.
	replyID, previous string
	// total and cost are the whole session's. They serve where the steps have none of their own.
	total *events.Event
	cost  *events.Money
	// finished is true for the record of a whole run, which no other document repeats.
	finished bool
	// asked is true for a request that is logged beside the usage of its reply.
	asked bool
	// labelled is true if the format tells prompts from results. In a chat, a user's message may be either.
	labelled bool
	// callsInText is true for an agent that is known to get its results as user messages.
	callsInText bool
}

// entry is one entry of a history, read.
type entry struct {
	provider.Message
	agent   string
	at      time.Time
	newStep bool
	model   string
	usage   *events.Event
}

// inMessage says in a refusal which message of a document caused it.
func inMessage(number int, err error) error {
	if refusal, ok := errors.AsType[Refusal](err); ok {
		return Refuse(fmt.Errorf("message %d: %w", number, refusal.error))
	}
	return err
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
		total = c.total
	}
	if total != nil {
		total.Requests = int64(s.steps)
	}
	// What was charged beats what a price list would estimate.
	var shared *sharedCost
	if c.cost != nil && *c.cost > 0 && !s.priced && (total == nil || total.Cost == nil) {
		shared = &sharedCost{left: *c.cost, weight: s.weight, evenly: total != nil}
	}

	p := player{reader: r, root: t, labelled: c.labelled, shared: shared}
	steps := 0
	err = c.each(func(e *entry) error {
		if e.newStep {
			steps++
		}
		if e.newStep && steps == s.steps && total != nil {
			e.usage = total
			e.usage.Model = cmp.Or(e.usage.Model, e.model)
		}
		return p.play(e)
	})
	if err == nil {
		err = p.flush()
	}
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
	t := &track{Tenant: c.tenant, KeyID: c.keyID, Session: c.session, At: at, CallsInText: c.callsInText, UnsureOfCalls: !c.labelled}
	if t.Session == "" {
		t.Session = s.lineage.session(&r.file, c.finished || s.measured && !c.asked)
	}
	t.Chain = hash(t.Tenant, t.Session)
	if c.labelled { // some programs give all their runs one id
		t.Chain = extend(t.Chain, at.String())
	}
	return t
}

// player hands a conversation's entries to the tracks of its agents.
type player struct {
	reader    *Reader
	root      *track
	subAgents recent[*track]
	labelled  bool
	shared    *sharedCost
	// after is what a chat has shown the model since its last reply.
	after []provider.Message
}

func (p *player) play(e *entry) error {
	t := p.trackOf(e.agent)
	waits := !p.labelled && e.Role != provider.ModelRole
	if !waits || len(p.after) == maxOpenCalls {
		if err := p.flush(); err != nil {
			return err
		}
	}
	if e.newStep {
		if err := t.beginStep(p.reader); err != nil {
			return err
		}
	}
	t.At = cmp.Or(e.at, t.At)
	if waits {
		p.after = append(p.after, e.Message)
		return nil
	}
	if err := charge(p.reader, t, e, p.shared); err != nil {
		return err
	}
	return t.add(p.reader, e.Message)
}

func (p *player) flush() error {
	after := p.after
	p.after = p.after[:0]
	return p.root.answer(p.reader, after)
}

func (p *player) trackOf(agent string) *track {
	if agent == "" {
		return p.root
	}
	key := hash(p.root.Tenant, p.root.Session, agent)
	t, known := p.subAgents.get(key)
	if !known {
		t = &track{Tenant: p.root.Tenant, KeyID: p.root.KeyID, Session: p.root.Session, Agent: fitID(agent), At: p.root.At, Chain: key}
		p.subAgents.put(key, t)
	}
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
		usage.Cost = shared.take(e.usage)
	}
	return t.usage(r, usage)
}
