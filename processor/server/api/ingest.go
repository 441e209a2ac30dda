package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/processor/server/access"
)

var errForeign = errors.New("tenant: the token is for another tenant; leave the field out")

// A submission is what a way in has made of a request's body.
type submission struct {
	// texts are the events as JSON, not yet checked.
	texts [][]byte
	// obeys is set if the sender acts on commands. Only then does the reply hold any.
	obeys bool
	// wait bounds the wait for the answers to awaited events.
	wait time.Duration
}

// A reply says what became of a submission. Indexes count its texts.
type reply struct {
	status     int
	Error      string        `json:"error,omitzero"`
	Accepted   int           `json:"accepted"`
	Rejected   []rejection   `json:"rejected,omitempty"`
	Unsent     []int         `json:"unsent,omitempty"`
	Unanswered []string      `json:"unanswered,omitempty"`
	Unknown    []string      `json:"unknown,omitempty"`
	Commands   []*view.Entry `json:"commands"`
}

type rejection struct {
	Index int    `json:"index"`
	Error string `json:"error"`
}

// An item is a valid event of a submission.
type item struct {
	index   int
	event   events.Event
	record  stream.Record
	awaited bool // by the sender, whereas event.Await may be the server's own question
	landed  bool
	// unnamedKey is set if the sender left it to its key to say the key id.
	unnamedKey bool
}

// isPoll reports whether the event asks the processor nothing, and only fetches what is in force.
func (it *item) isPoll() bool { return it.event.Type == events.Ping && !it.event.Await }

// ingest is the one path by which events come in: it validates, authorises, paces, publishes
// and awaits. The caller writes the reply, unless ingest has refused the whole request.
func (s *Server) ingest(w http.ResponseWriter, r *http.Request, in submission) (out *reply, ok bool) {
	if len(in.texts) > maxEvents {
		access.Refuse(w, http.StatusRequestEntityTooLarge, tooLarge)
		return nil, false
	}
	grant := access.From(r.Context())
	tenant := likelyTenant(grant, in.texts)
	if !s.ready(w, r) || !s.withinRate(w, r, tenant) {
		return nil, false
	}
	turn, ok := s.takeTurn(w, r, tenant, in.texts)
	if !ok {
		return nil, false
	}
	endTurn := sync.OnceFunc(func() {
		if turn != nil {
			<-turn
		}
	})
	defer endTurn()

	out = &reply{status: http.StatusOK}
	items := admit(in.texts, grant, out)
	if !s.charge(w, r, in.texts, items) {
		return nil, false
	}
	if in.obeys {
		s.addQuestions(items)
	}
	var err error
	if turn == nil {
		err = s.publish(r.Context(), items)
	} else {
		err = s.publishBurst(r.Context(), items, in.obeys)
	}
	endTurn()

	var landed []*item
	for _, it := range items {
		if it.landed {
			landed = append(landed, it)
		} else {
			out.Unsent = append(out.Unsent, it.index)
		}
	}
	out.Accepted = len(landed)
	if err != nil {
		s.unavailable(w, err)
		out.status = http.StatusServiceUnavailable
		out.Error = "Kafka did not acknowledge the events in unsent; send them again with the same ids"
	}
	if in.obeys {
		if err == nil {
			s.await(r.Context(), landed, in.wait)
		}
		s.addCommands(grant, s.consoleFor(r), landed, out)
	}
	return out, true
}

// admit returns the events that are valid and the sender's own, and notes the others in the reply.
func admit(texts [][]byte, grant access.Grant, out *reply) (items []*item) {
	var decoder events.Decoder
	for index, text := range texts {
		it := &item{index: index}
		err := it.read(&decoder, text, grant)
		if err == nil {
			items = append(items, it)
			continue
		}
		out.Rejected = append(out.Rejected, rejection{Index: index, Error: err.Error()})
		out.Error = cmp.Or(out.Error, fmt.Sprintf("event %d: %v", index, err))
		out.status = max(out.status, http.StatusBadRequest)
		if errors.Is(err, errForeign) || errors.Is(err, errOtherKey) {
			out.status = http.StatusForbidden
		}
	}
	return items
}

// read encodes the event anew, so that no reader can find another tenant or key in it than was checked.
func (it *item) read(decoder *events.Decoder, text []byte, grant access.Grant) (err error) {
	if err := decoder.Decode(text, &it.event); err != nil {
		return err
	}
	it.unnamedKey = grant.KeyID != "" && it.event.KeyID == events.Default
	grant.Attribute(&it.event)
	if !grant.Sees(it.event.Tenant) {
		return errForeign
	}
	if !grant.SeesKey(it.event.KeyID) {
		return errOtherKey
	}
	it.awaited = it.event.Await
	it.record, err = emitter.Record(&it.event)
	// Parts take fifty times the memory of their text. Only usage has any, and it is never encoded again.
	it.event.Parts = nil
	return err
}

// publish has no buffer behind it: a copy that landed long after its 503 would be out of order.
func (s *Server) publish(ctx context.Context, items []*item) error {
	homes := map[int][]*item{}
	for _, it := range items {
		if it.isPoll() {
			it.landed = true
			continue
		}
		home := stream.Home(it.event.SessionID, int(s.homes.Load()))
		homes[home] = append(homes[home], it)
	}
	var group errgroup.Group
	for home, items := range homes {
		group.Go(func() error {
			records := make([]stream.Record, len(items))
			for i, it := range items {
				records[i] = it.record
			}
			written, err := s.topic.Write(ctx, s.Log, s.Patience, home, records)
			for _, it := range items[:written] {
				it.landed = true
			}
			return err
		})
	}
	return group.Wait()
}
