package hook

import (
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

// earlierTurns labels all that a session spent before the turn in which the hooks found it.
// A step for each would count against the step cap.
const earlierTurns events.Step = "earlier"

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
func (s *session) readLogs(ctx context.Context, n notice) {
	if n.log == "" {
		return
	}
	s.readLog(n, n.log)
	if n.moment == turnEnd && s.Logs.Knows(n.log) {
		retries := uint64(lastReplyPatience / lastReplyInterval)
		policy := backoff.WithMaxRetries(backoff.NewConstantBackOff(lastReplyInterval), retries)
		_ = backoff.Retry(func() error { return s.awaitLastReply(n) }, backoff.WithContext(policy, ctx))
	}
	for _, path := range n.otherLogs {
		s.readLog(n, path)
	}
}

var errLogBehind = errors.New("the log does not have the last reply yet")

func (s *session) awaitLastReply(n notice) error {
	s.readLog(n, n.log)
	if a := s.agent(n.agentID); a.Waiting <= a.Current {
		return errLogBehind
	}
	return nil
}

func (s *session) readLog(n notice, path string) {
	first := !s.Logs.Knows(path)
	var news []events.Event
	_ = s.Logs.Read(path, func(e events.Event) {
		if e.Time.IsZero() || !e.Time.Before(s.Since) {
			e.Conceal()
			news = append(news, e)
		}
	})
	if first {
		news = s.queueEarlierTurns(news)
	}

	// A step takes its label from a call that the hooks were told of, which comes after its usage.
	known := make([]*call, len(news))
	for i, e := range news {
		if e.Type == events.ToolCall {
			known[i] = s.claimCall(e)
		}
	}
	for i, e := range news {
		if known[i] == nil {
			s.takeLogged(n, e)
		}
	}
}

// queueEarlierTurns keeps only the usage of all before the latest turn, and returns the rest.
func (s *session) queueEarlierTurns(news []events.Event) []events.Event {
	start := 0
	for i, e := range slices.Backward(news) {
		if e.Type == events.Turn && e.Source == events.Human {
			start = i
			break
		}
	}
	for _, e := range news[:start] {
		if e.Type == events.Usage {
			e.Step = earlierTurns
			s.queue(e)
		}
	}
	return news[start:]
}

// claimCall finds a logged call among those that the hooks were told of first.
func (s *session) claimCall(e events.Event) *call {
	content := contentOf(e.Tool, e.Arguments)
	c := s.firstCall(func(c *call) bool {
		return c.LogID == "" && (c.ID == e.CallID && c.AgentID == e.AgentID || c.Nameless && c.Content == content)
	})
	if c != nil {
		c.LogID = e.CallID
		s.agent(e.AgentID).ofLogged(e.Step, c.Step)
	}
	return c
}

// takeLogged queues a log's event, unless a hook tells of it.
func (s *session) takeLogged(n notice, e events.Event) {
	a := s.agent(e.AgentID)
	switch e.Type {
	case events.Usage, events.Text:
		e.Step = events.StepNumber(a.ofLogged(e.Step, 0))
		s.queue(e)
	case events.ToolCall:
		s.addCall(&call{
			ID:        e.CallID,
			LogID:     e.CallID,
			AgentID:   e.AgentID,
			Step:      a.ofLogged(e.Step, 0),
			Tool:      e.Tool,
			Content:   contentOf(e.Tool, e.Arguments),
			Arguments: bounded(e.Tool, e.Arguments),
		})
	case events.ToolResult:
		a.Waiting = 0
		s.takeLoggedResult(e)
	case events.Turn:
		a.Waiting = 0
		// No hook runs when another hook sends the model back.
		if e.Source == events.Retry && !a.Retried {
			s.queue(e)
		}
		a.Retried = a.Retried && e.Source != events.Retry
	case events.Compaction:
		if n.compactionsInLog {
			s.compact(e.AgentID)
		}
	}
}

// takeLoggedResult reports a result that no hook was given. Some calls pass no hook at all: those
// with invalid arguments, which can loop, and those of a few tools, which can be progress.
func (s *session) takeLoggedResult(result events.Event) {
	c := s.firstCall(func(c *call) bool { return c.LogID == result.CallID && !c.LogAnswered })
	if c == nil {
		return
	}
	c.LogAnswered = true
	if c.Answered {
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
