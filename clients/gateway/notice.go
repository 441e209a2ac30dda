package gateway

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/events/notice"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// A stopped run often ends with a reply that looks like any other. These headers tell a program
// otherwise, and a notice in the reply tells a person.
const (
	// stopHeader and warningHeader hold a command's reason.
	stopHeader    = "X-Doomstop-Stop"
	warningHeader = "X-Doomstop-Warning"
	// sessionHeader holds the session's id, escaped as a segment of a path.
	sessionHeader = "X-Doomstop-Session"
)

// warningLasts keeps a gateway that has just started from repeating an old warning.
const warningLasts = 10 * time.Minute

// setHeader sets a header of the answer or, if a stream has begun, a trailer.
func (x *exchange) setHeader(name, value string) {
	x.sending.Lock()
	defer x.sending.Unlock()
	if x.begun {
		name = http.TrailerPrefix + name
	}
	x.w.Header().Set(name, value)
}

// announceStop marks the answer as that of a stopped run.
func (x *exchange) announceStop(stop *events.Command) {
	x.setHeader(stopHeader, string(stop.Reason))
	x.notice = notice.For(stop, x.config.ConsoleURL)
}

// stopped refuses a request of a stopped run.
func (x *exchange) stopped(stop *events.Command) *refusal {
	x.announceStop(stop)
	status := http.StatusForbidden
	if program := x.config.known.Program(x.r.Header); program != nil && program.StopStatus != 0 {
		status = program.StopStatus
	}
	metadata := map[string]any{"reason": stop.Reason, "command_id": stop.ID}
	if stop.Rule != "" {
		metadata["rule"] = stop.Rule
	}
	return &refusal{Refusal: wire.Refusal{Status: status, Kind: "session_stopped", Message: x.notice, Metadata: metadata}}
}

// announceWarning passes on, once, that a cap on cost is near. Only a program that shows its
// replies to a person gets words too, since any other may parse them.
func (x *exchange) announceWarning() {
	warning := x.run.takeWarning()
	if warning == nil {
		return
	}
	x.setHeader(warningHeader, string(warning.Reason))
	if program := x.config.known.Program(x.r.Header); program != nil && program.ShowsText {
		x.notice = notice.For(warning, x.config.ConsoleURL)
	}
}

func (r *run) takeWarning() *events.Command {
	if r.aside || r.agent != "" {
		return nil
	}
	observe := r.inForce().Observe
	if observe == nil || observe.Reason != events.MaxCost || time.Since(observe.Time) > warningLasts {
		return nil
	}
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	outdated := observe.Rule == events.UnattendedCost && observe.Offset < m.turnFrom
	if outdated || observe.Offset < m.warned {
		return nil
	}
	m.warned = observe.Offset + 1
	return &observe.Command
}

// noteFor returns the gateway's words for the end of an answer: its notice, or else the note given.
// A reply that is all JSON gets no notice, which would keep the caller from reading it.
func (x *exchange) noteFor(a *ask, note string) string {
	text := strings.TrimSpace(a.reply.Text)
	isData := text != "" && strings.ContainsRune("{[", rune(text[0])) && rawjson.Valid(text)
	isStop := x.stop != nil || a.verdict.stop != nil
	switch {
	case x.notice == "", note == "" && (isData || !a.reply.Understood()):
		return note
	case isStop:
		return x.notice
	case len(a.reply.Served) > 0: // the provider may be going to take them further
		return note
	}
	return strings.TrimSpace(note + "\n\n" + x.notice)
}

// mayStopNow reports whether the last step drew a warning or a block, so that this one may end in
// a stop. Its stream is then held back, to leave room for the header.
func (r *run) mayStopNow() bool {
	f := r.inForce()
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	ofLastStep := func(e *view.Entry) bool { return e != nil && e.Step != "" && e.Step == m.step }
	return ofLastStep(f.Observe) || slices.ContainsFunc(f.Blocks, ofLastStep)
}
