package replay

import (
	"slices"

	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay/report"
)

// maxKeys bounds the keys whose coverage is told apart.
const maxKeys = 100_000

type keyName struct{ tenant, keyID string }

type keyCounts struct {
	coverage.Counts
	alarm coverage.Alarm // of its latest policy
}

func (r *Result) countCoverage(tenant string, out *session.Output, p *policy.Policy) {
	if out.Coverage.IsZero() {
		return
	}
	name := keyName{tenant: tenant, keyID: out.KeyID}
	if r.keys[name] == nil && len(r.keys) >= maxKeys {
		name = keyName{tenant: "(any)", keyID: "(other keys)"}
	}
	if r.keys[name] == nil {
		r.keys[name] = new(keyCounts)
	}
	key := r.keys[name]
	key.Counts = key.Plus(out.Coverage)
	key.alarm = p.For(tenant).Alerts.UnjudgedRuns.Alarm()
}

// Uncovered returns the keys whose traffic lacks something that the replay needs, the worst first.
func (r *Result) Uncovered() (keys []coverage.Key) {
	for name, counts := range r.keys {
		summary := counts.Summarize(counts.alarm.Rings(counts.Counts))
		// A session says for itself that its cost is unknown or estimated.
		hindersRules := slices.ContainsFunc(summary.Gaps, func(gap coverage.Gap) bool { return gap.Part != coverage.Usage })
		if hindersRules || summary.UnreadSpans > 0 {
			keys = append(keys, coverage.Key{Tenant: name.tenant, KeyID: name.keyID, Summary: summary})
		}
	}
	slices.SortFunc(keys, coverage.Key.Compare)
	return keys
}

// warnings words the first few of those keys.
func (r *Result) warnings(top int) (warnings []report.Warning, more int64) {
	keys := r.Uncovered()
	for _, key := range keys[:min(len(keys), top)] {
		warning := report.Warning{Headline: key.Headline()}
		for _, gap := range key.Gaps {
			warning.Details = append(warning.Details, gap.Finding+" "+gap.Remedy)
		}
		warnings = append(warnings, warning)
	}
	return warnings, int64(len(keys) - len(warnings))
}
