package hook

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// At the end of a turn, the log has this long to catch up with the last reply.
const (
	lastReplyPatience = 300 * time.Millisecond
	lastReplyInterval = 20 * time.Millisecond
)

func logsIn(folder string) []string {
	entries, _ := os.ReadDir(folder) // it is made with the first sub-agent
	var paths []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".jsonl") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// readLogs queues what is new in the session's logs. One that cannot be read is tried again by
// the next hook, and the calls are guarded meanwhile.
func (s *session) readLogs(ctx context.Context, n notice) error {
	if n.log == "" {
		return nil
	}
	err := s.readLog(n, n.log)
	if n.stage == turnEnd && s.Logs.Knows(n.log) && err == nil {
		retries := uint64(lastReplyPatience / lastReplyInterval)
		policy := backoff.WithMaxRetries(backoff.NewConstantBackOff(lastReplyInterval), retries)
		_ = backoff.Retry(func() error { return s.awaitLastReply(n) }, backoff.WithContext(policy, ctx))
	}
	for _, path := range n.otherLogs {
		err = cmp.Or(err, s.readLog(n, path))
	}
	return err
}

var errLogBehind = errors.New("the log does not have the last reply yet")

func (s *session) awaitLastReply(n notice) error {
	if err := s.readLog(n, n.log); err != nil {
		return backoff.Permanent(err)
	}
	if a := s.agent(n.agentID); a.Waiting <= a.Current {
		return errLogBehind
	}
	return nil
}

func (s *session) readLog(n notice, path string) error {
	var news []events.Event
	err := s.Logs.Read(path, func(e events.Event) {
		mayBeReported := e.Time.Before(s.Since) && !e.Time.IsZero()
		if !mayBeReported && !s.forgot {
			e.Conceal()
			news = append(news, e)
		}
	})

	// A step takes its label from a call that the hooks were told of, which comes after its usage.
	claimed := make([]bool, len(news))
	latestTurn := 0
	for i, e := range news {
		claimed[i] = e.Type == events.ToolCall && s.claimCall(e)
		if e.Type == events.Turn && e.Source.Fresh() {
			latestTurn = i
		}
	}
	for i, e := range news {
		switch {
		case claimed[i]:
			s.agent(e.AgentID).Waiting = 0 // the hooks are ahead of the log
		case i < latestTurn:
			s.takeEarlier(n, e)
		default:
			s.takeLogged(n, e)
		}
	}
	return err
}

// earlierTurns labels all that was spent in steps that no hook heard of, before the latest turn.
// A step for each would count against that turn's step cap.
const earlierTurns events.Step = "earlier"

// takeEarlier takes an event of a turn that is over: one from before the hooks were installed, or
// from while they could keep no file.
func (s *session) takeEarlier(n notice, e events.Event) {
	heardOf := s.agent(e.AgentID).labelOf(e.Step) != 0
	switch {
	case heardOf || e.Type == events.ToolResult:
		s.takeLogged(n, e)
	case e.Type == events.Usage:
		e.Step = earlierTurns
		s.queue(e)
	}
}

// claimCall finds a logged call among those that the hooks were told of first.
func (s *session) claimCall(e events.Event) bool {
	content := contentOf(e.Tool, e.Arguments)
	c := s.firstCall(func(c *call) bool {
		return c.LogID == "" && (c.ID == e.CallID && c.AgentID == e.AgentID || c.Nameless && c.Content == content)
	})
	if c != nil {
		c.LogID = e.CallID
		s.agent(e.AgentID).pair(e.Step, c.Step)
	}
	return c != nil
}

// takeLogged queues a log's event, unless a hook tells of it.
func (s *session) takeLogged(n notice, e events.Event) {
	a := s.agent(e.AgentID)
	switch e.Type {
	case events.Usage, events.Text:
		e.Step = events.StepNumber(a.ofLogged(e.Step))
		s.queue(e)
	case events.ToolCall:
		s.addCall(&call{
			ID:        e.CallID,
			LogID:     e.CallID,
			AgentID:   e.AgentID,
			Step:      a.ofLogged(e.Step),
			Tool:      e.Tool,
			Content:   contentOf(e.Tool, e.Arguments),
			Arguments: bounded(e.Tool, events.RedactJSON(s.ID, e.Arguments)),
		})
	case events.ToolResult:
		if c := s.firstCall(func(c *call) bool { return c.mayBeInScript() && c.ID == e.CallID && !c.Answered }); c != nil {
			s.answer(c, e)
			return
		}
		a.Waiting = 0
		s.takeLoggedResult(n, e)
	case events.Turn:
		a.Waiting = 0
		// No hook runs when another hook sends the model back.
		if e.Source == events.Retry && !a.Retried {
			s.queue(e)
		}
		a.Retried = a.Retried && e.Source.Fresh()
	case events.Compaction:
		if n.compactionsInLog {
			s.compact(e.AgentID)
		}
	}
}

// takeLoggedResult reports a result that no hook was given. Some calls pass no hook at all: those
// with invalid arguments, which can loop, and those of a few tools, which can be progress.
func (s *session) takeLoggedResult(n notice, result events.Event) {
	c := s.firstCall(func(c *call) bool { return c.LogID == result.CallID && !c.LogAnswered })
	if c == nil {
		return
	}
	c.LogAnswered = true
	if c.Answered || !c.Hooked && n.runsScripts && s.endScript(c, result) {
		return
	}
	if !c.Hooked {
		e := c.event(provider.ToolCall{Tool: c.Tool, Arguments: c.Arguments})
		e.Time = result.Time
		if result.Status == events.OK { // it cannot be refused, so it must not lead to a stop
			e.LoopKey = jsontext.Value("false")
		}
		c.Arguments = nil
		s.queue(e)
	}
	s.answer(c, result)
}

// endScript reports the results that wait for a script's, and whether it made any call at all.
func (s *session) endScript(script *call, result events.Event) bool {
	made := slices.DeleteFunc(slices.Clone(s.Calls), func(c *call) bool {
		return !c.isOf(script.AgentID, script.Step) || !c.mayBeInScript()
	})
	for _, c := range made {
		if c.Result == nil {
			continue
		}
		own := events.Event{Type: events.ToolResult, Status: c.Result.Status, OutputHash: c.Result.Hash, OutputSketch: c.Result.Sketch}
		if len(made) == 1 && result.Status == events.Failed { // of several, nothing says which failed
			own.Status = events.Failed
		}
		s.answer(c, own)
	}
	return len(made) > 0
}
