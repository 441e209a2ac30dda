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
	files := newStore(config, agent)
	var v verdict
	var sendErr error
	err = files.update(ctx, n.session, func(s *session) {
		s.Tenant = config.Tenant
		s.KeyID = config.KeyID
		v, sendErr = s.handle(ctx, n, server)
	})
	if v != (verdict{}) {
		// An agent reads the answer only of a hook that succeeds.
		if err != nil {
			config.Log.Warn("the session's file was not saved", "error", err)
		}
		return json.MarshalWrite(out, agent.answer(n, v), lenient())
	}
	switch {
	case errors.Is(sendErr, errRefused) && n.moment == promptGiven: // the agent shows this, once a turn
		return sendErr
	case sendErr != nil:
		config.Log.Debug("doomstop did not take the events; they are kept", "error", sendErr)
	case n.moment == sessionStart || n.moment == turnEnd || n.moment == sessionEnd:
		files.tidy(ctx, server)
	}
	return err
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
