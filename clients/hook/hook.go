// Package hook guards coding agents through their hooks. An agent starts a new process for each
// one, so what must outlast it is kept in a file for the session. A hook reports what it is told
// and what is new in the agent's own log, and answers with doomstop's verdict.
package hook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/go-hclog"
	"github.com/tidwall/gjson"
)

const maxInput = 64 << 20

// Config says where a hook reports.
type Config struct {
	URL, Token    string
	Tenant, KeyID string
	// Dir holds the sessions' files.
	Dir string
	// AwaitTimeout is the longest wait for a verdict.
	AwaitTimeout time.Duration
	Log          hclog.Logger
}

// Run reads one hook's input and writes its answer, which is nothing if there is no objection.
// It does not fail because doomstop is down. After an error the agent should carry on.
func Run(ctx context.Context, config Config, agent Agent, in io.Reader, out io.Writer) (err error) {
	// A panic would end the process with status 2, which every agent takes for a refusal.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the hook failed: %v", cause)
		}
	}()
	n, err := readNotice(agent, in)
	if err != nil {
		return err
	}
	server, err := newServer(config)
	if err != nil {
		return err
	}
	h := handler{config: config, notice: n, server: server, files: newStore(config, agent)}
	h.handle(ctx)
	if h.verdict != (verdict{}) {
		// An agent reads the answer only of a hook that succeeds.
		answer := agent.answer(n, h.verdict)
		if answer.Reason != h.verdict.notice { // without a terminal, Claude Code shows no stopReason
			answer.Warning = h.verdict.notice
		}
		if h.fault != nil {
			answer.Warning = strings.TrimSpace(answer.Warning + "\ndoomstop: " + h.fault.Error())
		}
		return json.MarshalWrite(out, answer, lenient())
	}
	switch {
	case errors.Is(h.unsent, errRefused) && n.stage == promptGiven: // the agent shows this, once a turn
		return errors.Join(h.unsent, h.fault)
	case h.unsent != nil:
		config.Log.Debug("doomstop did not take the events; they are kept", "error", h.unsent)
	case h.fault == nil && (n.stage == sessionStart || n.stage == turnEnd || n.stage == sessionEnd):
		h.files.tidy(ctx, server)
	}
	return h.fault
}

// handler is one run of a hook.
type handler struct {
	config Config
	notice notice
	server *server
	files  store

	verdict verdict
	// unsent is why events wait. fault is trouble with a file, which the user must hear of.
	unsent, fault error
}

// handle sends nothing that it has not saved first. A later hook would not know that it had been
// sent, and would read it from the log and send it again.
func (h *handler) handle(ctx context.Context) {
	file, err := h.files.open(ctx, h.notice.session, h.notice.inherits)
	if err != nil {
		h.handleWithoutFiles(ctx, err)
		return
	}
	defer file.close()
	s := h.named(file.session)
	if s.forgot {
		h.fault = fmt.Errorf("%s was damaged, and what it had not sent is lost", file.stem+stateEnding)
	}
	if err := s.readLogs(ctx, h.notice); err != nil {
		h.fault = errors.Join(h.fault, fmt.Errorf("the agent's log cannot be read, so its cost is not counted for now: %w", err))
	}
	inquiry := s.record(h.notice)
	if err := file.save(); err != nil {
		h.handleWithoutFiles(ctx, err)
		return
	}
	h.verdict, h.unsent = s.ask(ctx, inquiry, h.server)
	if err := file.update(); err != nil {
		h.fault = errors.Join(h.fault, fmt.Errorf("the session's file was not saved: %w", err))
	}
}

func (h *handler) handleWithoutFiles(ctx context.Context, cause error) {
	h.fault = fmt.Errorf("%s, so this agent is not guarded for now; mend that, or set DOOMSTOP_HOOK_DIR: %w", unguarded, cause)
	s := h.named(&session{})
	h.verdict, h.unsent = s.ask(ctx, s.recordWithoutFiles(h.notice), h.server)
}

func (h *handler) named(s *session) *session {
	s.ID = shortName(h.notice.session)
	s.Tenant = h.config.Tenant
	s.KeyID = h.config.KeyID
	return s
}

func readNotice(agent Agent, in io.Reader) (notice, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxInput+1))
	if err != nil {
		return notice{}, err
	}
	if len(data) > maxInput {
		return notice{}, errors.New("the hook's input is larger than the limit of 64 MiB")
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !jsontext.Value(data).IsValid(lenient()) {
		return notice{}, errors.New("the hook's input is not JSON; a coding agent runs this command, and `doomstop hook install` sets that up")
	}
	n := agent.read(gjson.ParseBytes(data))
	if n.event == "" || n.session == "" {
		return notice{}, errors.New("the hook's input needs hook_event_name and session_id")
	}
	return n, nil
}

// lenient accepts what models write: repeated names, and text cut inside a character.
func lenient() json.Options {
	return json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}
