package replay

import (
	"cmp"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/replay/report"
)

const (
	// stopDelayMillis is how long after a session's last event the stop that it led to may be dated.
	stopDelayMillis = 60_000
	// maxAuditLines is how many of the latest lines a page or a timeline lists.
	maxAuditLines = 1000
	// maxSessionKeys and maxSessionPolicies bound what is remembered of one session.
	maxSessionKeys     = 16
	maxSessionPolicies = 1000
)

// lasts reports whether a line goes on mattering, and so is needed from before a range too.
func lasts(line *report.AuditLine) bool { return line.Policy != "" || line.Command != nil }

// An audit holds a history's audit lines, which may come before or after the sessions that they concern.
type audit struct {
	// byAccount has those of each key and tenant, and with an empty tenant those of all.
	byAccount *table[[]*report.AuditLine]
	empty     bool
	// Of the lines in the range: how many they are, and the latest.
	count  int64
	latest ranking[*report.AuditLine]
}

func newAudit(log hclog.Logger) *audit {
	laterFirst := func(a, b *report.AuditLine) int { return report.CompareAuditLines(b, a) }
	return &audit{
		byAccount: newTable[[]*report.AuditLine](log),
		empty:     true,
		latest:    ranking[*report.AuditLine]{limit: maxAuditLines, compare: laterFirst},
	}
}

func (r *Result) takeAudit(e *Entry) error {
	line := e.Audit
	if !r.options.picksAudit(e) {
		return nil
	}
	if err := r.audit.keep(line); err != nil {
		return err
	}
	if e.LeadIn || r.options.before(e.Clock) {
		return nil
	}
	r.audit.count++
	r.audit.latest.add(line)
	if r.options.Audit == nil {
		return nil
	}
	return r.options.Audit(line)
}

func (a *audit) keep(line *report.AuditLine) error {
	const lineBytes = 600
	if line.OnSessions {
		return nil
	}
	lines, _, err := a.byAccount.edit(session.Key(nil, line.Tenant, line.KeyID), lineBytes)
	if err != nil {
		return err
	}
	*lines = append(*lines, line)
	a.empty = false
	return nil
}

func (f Filter) picksAudit(e *Entry) bool {
	otherTenant := f.Tenant != "" && e.Audit.Tenant != "" && e.Audit.Tenant != f.Tenant
	return !otherTenant && !f.after(e.Clock)
}

// listed returns the latest lines of the range, in order.
func (a *audit) listed() []*report.AuditLine {
	lines := slices.Clone(a.latest.sorted())
	slices.Reverse(lines)
	return lines
}

// A stint is when, on which keys and under which policies a session ran.
type stint struct {
	First, Last int64
	Keys        []string
	Policies    []string // digests, in the order in which they judged it
}

func (s *stint) note(e *Entry, clock int64, policy string) {
	s.First = cmp.Or(s.First, clock)
	s.Last = clock
	if e.Event != nil && len(s.Keys) < maxSessionKeys && !slices.Contains(s.Keys, e.Event.KeyID) {
		s.Keys = append(s.Keys, e.Event.KeyID)
	}
	if n := len(s.Policies); n == 0 || s.Policies[n-1] != policy && n < maxSessionPolicies {
		s.Policies = append(s.Policies, policy)
	}
}

// during returns, in order, the lines of a session's tenant and keys, and those of all tenants, that
// came while it ran or were in force when it began.
func (a *audit) during(t *tracked) (found []*report.AuditLine, err error) {
	if a.empty {
		return nil, nil
	}
	tenant := t.Main.Session.Tenant
	accounts := [][]byte{session.Key(nil, "", ""), session.Key(nil, tenant, "")}
	for _, key := range t.Stint.Keys {
		accounts = append(accounts, session.Key(nil, tenant, key))
	}
	for _, account := range accounts {
		lines, err := a.byAccount.find(account)
		if err != nil {
			return nil, err
		}
		if lines != nil {
			found = append(found, t.Stint.pick(*lines)...)
		}
	}
	slices.SortStableFunc(found, func(a, b *report.AuditLine) int { return a.Time.Compare(b.Time) })
	return found, nil
}

// pick returns those of one account's lines that bear on the stint.
func (s *stint) pick(lines []*report.AuditLine) (picked []*report.AuditLine) {
	var standing *report.AuditLine // the policy or the budget's command that the session began under
	for _, line := range lines {
		at := line.Time.UnixMilli()
		end := s.Last
		if line.Command != nil {
			end += stopDelayMillis
		}
		switch {
		case at > end:
		case at >= s.First:
			picked = append(picked, line)
		case line.Policy == "" && !ofBudget(line.Command):
		case standing == nil || !line.Time.Before(standing.Time):
			standing = line
		}
	}
	if standing != nil && (standing.Policy != "" || stopsAt(standing.Command, s.First)) {
		picked = append([]*report.AuditLine{standing}, picked...)
	}
	return picked
}

func ofBudget(c *events.Command) bool {
	return c != nil && c.Tool == "" && (c.Action == events.Stop || c.Action == events.Resume)
}

// stopsAt reports whether a command is a budget's stop whose window has not ended by a time.
func stopsAt(c *events.Command, clock int64) bool {
	return ofBudget(c) && c.Action == events.Stop && (c.Until.IsZero() || clock < c.Until.UnixMilli())
}

// noteBudgetStop marks a session whose key or tenant was stopped while it ran.
func (t *tracked) noteBudgetStop(lines []*report.AuditLine) {
	t.OutOfBudget = slices.ContainsFunc(lines, func(line *report.AuditLine) bool { return stopsAt(line.Command, t.Stint.First) })
}
