package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/emitter"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/events/view"
	"github.com/doomstop/doomstop/processor/server/access"
)

const (
	defaultWaitMS = 250
	maxWaitMS     = 30_000
	bodyTimeout   = 30 * time.Second
)

var errForeign = errors.New("tenant: the token is for another tenant; leave the field out")

type reply struct {
	Error      string        `json:"error,omitzero"`
	Accepted   int           `json:"accepted"`
	Rejected   []rejection   `json:"rejected,omitempty"`
	Unsent     []int         `json:"unsent,omitempty"`
	Unanswered []string      `json:"unanswered,omitempty"`
	Commands   []*view.Entry `json:"commands"`
}

type rejection struct {
	Index int    `json:"index"`
	Error string `json:"error"`
}

// An item is a valid event of a request.
type item struct {
	index  int
	event  events.Event
	record stream.Record
	landed bool
}

func (s *Server) postEvents(w http.ResponseWriter, r *http.Request) {
	wait, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("wait_ms"), strconv.Itoa(defaultWaitMS)))
	if err != nil || wait < 0 || wait > maxWaitMS {
		access.Refuse(w, http.StatusBadRequest, fmt.Sprintf("wait_ms must be a whole number from 0 to %d", maxWaitMS))
		return
	}
	texts, ok := readBody(w, r)
	if !ok || !s.ready(w, r) {
		return
	}

	var (
		out     reply
		items   []*item
		decoder events.Decoder
		status  = http.StatusOK
	)
	for index, text := range texts {
		it := &item{index: index}
		if err := it.read(&decoder, text, access.From(r.Context())); err != nil {
			out.Rejected = append(out.Rejected, rejection{index, err.Error()})
			out.Error = cmp.Or(out.Error, fmt.Sprintf("event %d: %v", index, err))
			if status = max(status, http.StatusBadRequest); errors.Is(err, errForeign) {
				status = http.StatusForbidden
			}
			continue
		}
		items = append(items, it)
	}

	if err := s.write(r.Context(), items); err != nil {
		s.unavailable(w, err)
		status, wait = http.StatusServiceUnavailable, 0
		out.Error = "Kafka did not acknowledge the events in unsent; send them again with the same ids"
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Duration(wait)*time.Millisecond)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	s.answer(ctx, items, &out)

	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, &out, jsontext.AllowInvalidUTF8(true)) // fails only if the caller has gone
}

// readBody returns the text of each event, or refuses the request whole.
func readBody(w http.ResponseWriter, r *http.Request) (texts [][]byte, ok bool) {
	refuse := func(status int, why string) ([][]byte, bool) {
		access.Refuse(w, status, why)
		return nil, false
	}
	const tooLarge = "nothing was accepted: a request may hold 8 MiB and 10,000 events; split it"
	if r.ContentLength > maxBodyBytes {
		return refuse(http.StatusRequestEntityTooLarge, tooLarge)
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return refuse(http.StatusUnsupportedMediaType, "send the body without a Content-Encoding")
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return refuse(http.StatusRequestEntityTooLarge, tooLarge)
	} else if err != nil {
		return refuse(http.StatusRequestTimeout, "nothing was accepted: the body did not arrive whole; send it again")
	}
	_ = control.SetReadDeadline(time.Time{})
	if len(body) == 0 {
		return refuse(http.StatusBadRequest, "the body is empty; send one event, an array of them, or one on each line")
	}
	if texts = split(body); len(texts) > maxEvents {
		return refuse(http.StatusRequestEntityTooLarge, tooLarge)
	}
	return texts, true
}

// read encodes the event anew, so that no reader can find another tenant in it than was checked.
func (it *item) read(decoder *events.Decoder, text []byte, grant access.Grant) (err error) {
	if err := decoder.Decode(text, &it.event); err != nil {
		return err
	}
	if it.event.Tenant == events.Default && !grant.Operator {
		it.event.Tenant = grant.Tenant
	}
	if !grant.Sees(it.event.Tenant) {
		return errForeign
	}
	it.record, err = emitter.Record(&it.event)
	return err
}

// write has no buffer behind it: a copy that landed long after its 503 would be out of order.
func (s *Server) write(ctx context.Context, items []*item) error {
	homes := map[int][]*item{}
	for _, it := range items {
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

// answer waits for the awaited events until ctx ends, and then adds what is in force.
func (s *Server) answer(ctx context.Context, items []*item, out *reply) {
	commands := map[string]*view.Entry{}
	add := func(entries ...*view.Entry) {
		for _, e := range entries {
			if e != nil {
				commands[e.ID] = e
			}
		}
	}
	turns := map[view.Subject]string{} // the turn of each subject's last event
	for _, it := range items {
		if !it.landed {
			out.Unsent = append(out.Unsent, it.index)
			continue
		}
		out.Accepted++
		e := &it.event
		turns[view.Subject{Tenant: e.Tenant, KeyID: e.KeyID, SessionID: e.SessionID, AgentID: e.AgentID}] = e.TurnID
		if e.Await {
			answer := s.view.Await(ctx, e.Tenant, e.SessionID, e.ID)
			if add(answer); answer == nil {
				out.Unanswered = append(out.Unanswered, e.ID)
			}
		}
	}
	for subject, turn := range turns {
		subject.TurnID = turn
		inForce := s.view.InForce(subject, time.Now())
		add(inForce.Stops...)
		add(inForce.Observe)
	}
	out.Commands = slices.SortedFunc(maps.Values(commands), func(a, b *view.Entry) int { return cmp.Compare(a.Offset, b.Offset) })
}
