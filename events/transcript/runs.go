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
type runs struct{ recent[string] }

// lineage finds the run that a history continues.
type lineage struct {
	runs  *runs
	chain uint64
	// latest is the chain at the last reply, and continued at the longest start that is a run's.
	latest, continued uint64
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
		l.latest = l.chain
	}
	if _, known := l.runs.get(l.chain); known {
		l.continued = l.chain
	}
}

// session returns the name of the run. A history that records what its run cost stands
// alone: another run that went the same way was paid for again.
func (l *lineage) session(file *fileState, alone bool) string {
	if alone {
		return file.nextName()
	}
	name, known := l.runs.get(l.continued)
	if !known {
		name = file.nextName()
	}
	l.runs.delete(l.continued)
	if l.latest == 0 {
		l.latest = l.chain
	}
	l.runs.put(l.latest, name)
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
