package transcript

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"time"
)

// Coding agents give each sub-agent a file of its own. A parent that waits is healthy only while
// its sub-agents get on, so their files are read alongside its own, in order of time.

// A file that has not named its agent within this much is not a sub-agent's.
const (
	headDocuments = 4
	headBytes     = 1 << 20
)

// subAgentLogs are the files of sub-agents that have not been read to their end.
type subAgentLogs struct {
	bySession map[string][]*subAgentLog
	// sessions are in the order of their files, and met are those that the file at hand has had.
	sessions, met []string
}

// subAgentLog is a file that is read a little at a time. It is opened when its time comes.
type subAgentLog struct {
	// due is the time of what it will deliver next.
	due  time.Time
	read iter.Seq[time.Time]
	next func() (time.Time, bool)
	stop func()
	err  error
}

var errAbandoned = errors.New("the reading has ended")

// setSubAgentsAside returns the sources that are not a sub-agent's.
func (r *Reader) setSubAgentsAside(ctx context.Context, sources []source, m *meter) []source {
	r.subAgents = subAgentLogs{bySession: map[string][]*subAgentLog{}}
	if len(sources) < 2 {
		return sources
	}
	return slices.DeleteFunc(sources, func(s source) bool {
		first := firstTrack(s)
		if first == nil || first.Agent == "" {
			return false
		}
		log := &subAgentLog{due: first.At}
		log.read = func(yield func(time.Time) bool) {
			own := &Reader{
				Event: r.Event, Problem: r.Problem, Skipped: r.Skipped, Exported: r.Exported,
				memory: r.memory, formats: newFormats(), file: fileState{source: s}, pause: yield,
			}
			log.err = own.readFile(ctx, m)
		}
		if r.subAgents.bySession[first.Session] == nil {
			r.subAgents.sessions = append(r.subAgents.sessions, first.Session)
		}
		r.subAgents.bySession[first.Session] = append(r.subAgents.bySession[first.Session], log)
		return true
	})
}

// firstTrack returns the agent with which a log begins, or nil. Faults are for its real reading.
func firstTrack(s source) (first *track) {
	if !s.regular || !strings.Contains(strings.ToLower(s.name), ".jsonl") {
		return nil
	}
	r := &Reader{
		Event: func(*Item) error { return nil }, Problem: func(*Problem) {},
		memory: &memory{}, formats: newFormats(), file: fileState{source: s},
	}
	content, done, err := r.open(s, &meter{})
	if err != nil {
		return nil
	}
	defer done()
	documents := 0
	_ = split(io.LimitReader(textOf(content), headBytes), splitter{
		document: func(line int, data []byte) error {
			_ = r.document(line, data)
			for _, t := range r.tracks.young {
				first = t
			}
			documents++
			if first != nil || documents == headDocuments {
				return errAbandoned
			}
			return nil
		},
		boundary: func() error { return errAbandoned },
		broken:   func(int, error) {},
	})
	return first
}

// reach is called when a track has come to a time, before it delivers anything of that time.
func (r *Reader) reach(t *track) error {
	switch {
	case r.pause != nil && !r.pause(t.At):
		return errAbandoned
	case len(r.subAgents.bySession[t.Session]) == 0:
		return nil
	case !slices.Contains(r.subAgents.met, t.Session):
		r.subAgents.met = append(r.subAgents.met, t.Session)
	}
	// A log with no times cannot be merged, and comes after its parent's.
	return r.subAgents.advance(t.Session, func(due time.Time) bool { return !due.IsZero() && due.Before(t.At) })
}

// advance reads a session's sub-agents, the earliest first, for as long as one is due.
func (s *subAgentLogs) advance(session string, isDue func(time.Time) bool) error {
	for {
		var earliest *subAgentLog
		for _, log := range s.bySession[session] {
			if isDue(log.due) && (earliest == nil || log.due.Before(earliest.due)) {
				earliest = log
			}
		}
		if earliest == nil {
			return nil
		}
		if earliest.next == nil {
			earliest.next, earliest.stop = iter.Pull(earliest.read)
		}
		var more bool
		earliest.due, more = earliest.next()
		if !more {
			s.bySession[session] = slices.DeleteFunc(s.bySession[session], func(log *subAgentLog) bool { return log == earliest })
		}
		if earliest.err != nil {
			return earliest.err
		}
	}
}

// finishMet reads the rest of the sub-agents whose parents' file has ended.
func (s *subAgentLogs) finishMet() error {
	met := s.met
	s.met = nil
	for _, session := range met {
		if err := s.advance(session, func(time.Time) bool { return true }); err != nil {
			return err
		}
	}
	return nil
}

// finishAll reads those whose parents were in no file.
func (s *subAgentLogs) finishAll() error {
	s.met = s.sessions
	return s.finishMet()
}

// abandon closes the files that an error has left open.
func (s *subAgentLogs) abandon() {
	for _, logs := range s.bySession {
		for _, log := range logs {
			if log.stop != nil {
				log.stop()
			}
		}
	}
}
