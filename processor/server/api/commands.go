package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/processor/server/access"
)

const (
	heartbeat    = 10 * time.Second
	writeTimeout = 30 * time.Second
	everyTenant  = "*"
)

// A feed is one caller's stream of server-sent events.
type feed struct {
	w       http.ResponseWriter
	console string
	grant   access.Grant
	// The filter: answers is a prefix of the event ids whose allow is wanted.
	tenant, session, answers string
	cursor                   int64
	reset                    bool
	// replacements is the view's count when the cursor was checked.
	replacements int
}

// mark tells a caller that it has everything before the cursor.
type mark struct {
	Kind   string `json:"kind"`
	Cursor int64  `json:"cursor"`
}

func (s *Server) getCommands(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	grant := access.From(r.Context())
	f := &feed{
		console: s.consoleFor(r),
		w:       w,
		grant:   grant,
		tenant:  cmp.Or(query.Get("tenant"), grant.Tenant, events.Default),
		session: query.Get("session_id"),
		answers: query.Get("answers"),
	}
	if !grant.Sees(f.tenant) {
		access.Refuse(w, http.StatusForbidden, errForeign.Error())
		return
	}
	resume := cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("cursor"))
	var err error
	f.cursor, err = strconv.ParseInt(cmp.Or(resume, "0"), 10, 64)
	if err != nil || f.cursor < 0 {
		access.Refuse(w, http.StatusBadRequest, "the cursor must be an id from this stream, or 0 for every command still kept")
		return
	}
	if !s.ready(w, r) {
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()

	f.replacements = s.view.Replacements()
	// Another instance may be ahead of this one, but not ahead of the topic.
	if f.cursor > s.view.Cursor() {
		_, end, err := s.Cluster.Bounds(ctx, s.Cluster.Topics.Control, 0)
		if err != nil {
			s.unavailable(w, err)
			access.Refuse(w, http.StatusServiceUnavailable, "Kafka cannot be read; try again")
			return
		}
		f.reset = f.cursor > end
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	if resume == "" || f.reset {
		err = s.begin(f)
	}
	if err == nil {
		err = s.follow(ctx, f)
	}
	s.Log.Debug("a stream of commands ended", "cause", err)
}

// begin sends what is in force. None of it has an id, since only all of it can be resumed from.
func (s *Server) begin(f *feed) (err error) {
	f.cursor = s.view.Cursor()
	if f.reset {
		err = f.send("", "reset", mark{"reset", f.cursor})
	}
	entries := append(s.view.AccountStops(time.Now()), s.view.Pauses(time.Now())...)
	if f.session != "" {
		inForce := s.view.InForce(view.Subject{Tenant: f.tenant, SessionID: f.session}, time.Now())
		for _, e := range append(inForce.Stops, inForce.Observe) {
			if e != nil && !e.Shared() {
				entries = append(entries, e)
			}
		}
	}
	for _, e := range entries {
		if err == nil && f.wants(e) {
			err = f.send("", events.KindCommand, shownTo(f.grant, e))
		}
	}
	return err
}

func (s *Server) follow(ctx context.Context, f *feed) error {
	subscriber := s.subscribers.add(f)
	defer s.subscribers.remove(subscriber)
	beats := time.NewTicker(heartbeat)
	defer beats.Stop()
	for beat := true; ; {
		f.cursor = max(f.cursor, s.subscribers.skipTo(subscriber))
		if err := s.catchUp(ctx, f, beat); err != nil {
			return err
		}
		select {
		case <-subscriber.wake:
			beat = false
		case <-beats.C:
			beat = true
		case <-ctx.Done():
			return ctx.Err()
		}
		if s.view.Replacements() != f.replacements {
			return s.endWithReset(ctx, f)
		}
		// Hanging up sends the caller to an instance that can still hear Kafka.
		if time.Since(s.view.LastHeard()) > 3*heartbeat {
			return errors.New("the control topic cannot be read")
		}
	}
}

// endWithReset leaves the caller with a cursor in the new control topic. Its old one could pass for one there.
func (s *Server) endWithReset(ctx context.Context, f *feed) error {
	f.reset = true
	if err := s.begin(f); err != nil {
		return err
	}
	return cmp.Or(s.catchUp(ctx, f, true), errors.New("the control topic was replaced"))
}

// catchUp sends the commands from the feed's cursor on, and on a beat says that those were all.
func (s *Server) catchUp(ctx context.Context, f *feed, beat bool) error {
	entries, from, next := s.view.Since(f.cursor)
	if from > f.cursor {
		err := s.Cluster.Read(ctx, s.Cluster.Topics.Control, 0, f.cursor, from, func(record *stream.Record) error {
			return f.command(view.Decode(record))
		})
		if err != nil {
			return err
		}
	}
	for _, e := range entries {
		if err := f.command(e); err != nil {
			return err
		}
	}
	f.cursor = next
	if beat {
		if err := f.send(strconv.FormatInt(next, 10), "ready", mark{"ready", next}); err != nil {
			return err
		}
	}
	return http.NewResponseController(f.w).Flush()
}

func (f *feed) wants(e *view.Entry) bool {
	return f.concerns(e) &&
		(f.tenant == everyTenant || e.Tenant == f.tenant || e.Tenant == "") &&
		(f.session == "" || e.SessionID == f.session || e.Shared()) &&
		(e.Action != events.Allow || strings.HasPrefix(e.EventID, f.answers))
}

func (f *feed) command(e *view.Entry) error {
	if e == nil || !f.wants(e) {
		return nil
	}
	return f.send(strconv.FormatInt(e.Offset+1, 10), events.KindCommand, shownTo(f.grant, e))
}

// send writes JSON, which has no line ends, so an agent's text cannot start a field.
func (f *feed) send(id, name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if id != "" {
		id = "id: " + id + "\n"
	}
	_ = http.NewResponseController(f.w).SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err = fmt.Fprintf(f.w, "%sevent: %s\ndata: %s\n\n", id, name, data)
	return err
}
