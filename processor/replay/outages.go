package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/words"
)

const (
	// maxWindows bounds the windows that are kept, over all tools. Later ones are passed over.
	maxWindows = 500_000
	// A tool that fails more often than this between outages does not have outages: it is just unreliable.
	usualErrorRate = 0.2
)

// outages finds the tools whose failures came together. A history is in no order across sessions,
// so it counts in fixed windows.
type outages struct {
	byTool  map[string]map[window]*windowResults
	windows int
}

type window struct {
	tenant string
	start  int64
}

type windowResults struct {
	failed, calls int64
	sessions      []uint64 // that failed, up to as many as a pause needs
}

func (o *outages) add(e *events.Event, out *session.Output) {
	if !out.Failed && !out.Succeeded || e.Time.IsZero() {
		return
	}
	rule := policy.DefaultPause()
	at := window{tenant: e.Tenant, start: e.Time.Truncate(rule.Window).Unix()}
	results := o.byTool[out.Tool][at]
	if results == nil {
		if o.windows == maxWindows {
			return
		}
		o.windows++
		if o.byTool == nil {
			o.byTool = map[string]map[window]*windowResults{}
		}
		if o.byTool[out.Tool] == nil {
			o.byTool[out.Tool] = map[window]*windowResults{}
		}
		results = &windowResults{}
		o.byTool[out.Tool][at] = results
	}
	results.calls++
	if !out.Failed {
		return
	}
	results.failed++
	id := xxhash.Sum64String(e.SessionID)
	if int64(len(results.sessions)) < rule.Sessions && !slices.Contains(results.sessions, id) {
		results.sessions = append(results.sessions, id)
	}
}

// describe returns the reason to pause a tool when it fails, or "".
func (o *outages) describe(tool string) string {
	rule := policy.DefaultPause()
	var during, between windowResults
	var minutes, latest int64
	for at, results := range o.byTool[tool] {
		sum := &between
		if int64(len(results.sessions)) >= rule.Sessions && float64(results.failed)/float64(results.calls) >= rule.ErrorRate {
			sum = &during
			minutes++
			latest = max(latest, at.start)
		}
		sum.failed += results.failed
		sum.calls += results.calls
	}
	if minutes == 0 || between.calls == 0 || float64(between.failed) > usualErrorRate*float64(between.calls) {
		return ""
	}
	return fmt.Sprintf("It failed for %d sessions or more at once in %s, last at %s: %s of %s then, and %s of %s otherwise.",
		rule.Sessions, words.Plural(minutes, "minute"), time.Unix(latest, 0).UTC().Format("2006-01-02 15:04 UTC"),
		words.Count(during.failed), words.Plural(during.calls, "call"), words.Count(between.failed), words.Count(between.calls))
}
