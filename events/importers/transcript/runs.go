package transcript

import (
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// runs names the sessions of documents that have no id. Each request of a run repeats the one
// before it, so a session is known by the hash of its history up to its latest reply. A session
// has one such hash at a time, which keeps two runs of one prompt apart.
type runs struct {
	latest recent[string]
	// passed has the hash at every reply, for a request that is logged after a later one.
	passed recent[string]
}

// lineage finds the run that a history continues.
type lineage struct {
	runs  *runs
	chain uint64
	// replies holds the chain at each reply, and continued at the longest start that is a run's latest.
	replies   []uint64
	continued uint64
}

// add leaves out system prompts and results, which harnesses rewrite between requests.
func (l *lineage) add(e *entry) {
	if e.Role != provider.ModelRole && e.Prompt == "" || e.Text == "" && len(e.Calls) == 0 {
		return
	}
	l.chain = extend(l.chain, strings.TrimSpace(e.Text))
	for _, call := range e.Calls {
		l.chain = extend(l.chain, call.ID, call.Tool, string(events.Canonical(nil, call.Arguments)))
	}
	if e.Role == provider.ModelRole {
		l.replies = append(l.replies, l.chain)
	}
	if _, known := l.runs.latest.get(l.chain); known {
		l.continued = l.chain
	}
}

// session returns the name of the run. A history that records what its run cost stands
// alone: another run that went the same way was paid for again.
func (l *lineage) session(file *fileState, alone bool) string {
	if alone {
		return file.nextName()
	}
	latest := l.chain
	if len(l.replies) > 0 {
		latest = l.replies[len(l.replies)-1]
	}
	name, continues := l.runs.latest.get(l.continued)
	if !continues {
		if name, late := l.runs.passed.get(latest); late {
			return name
		}
		name = file.nextName()
	}
	l.runs.latest.delete(l.continued)
	l.runs.latest.put(latest, name)
	for _, reply := range l.replies {
		l.runs.passed.put(reply, name)
	}
	return name
}

// nextName names a session after its file.
func (f *fileState) nextName() string {
	f.unnamed++
	name := f.name
	if f.unnamed > 1 {
		name += "#" + strconv.Itoa(f.unnamed)
	}
	return strings.ToValidUTF8(name[max(0, len(name)-events.MaxIdentifier):], "")
}
