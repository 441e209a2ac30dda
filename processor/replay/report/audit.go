package report

import (
	"cmp"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
)

// An AuditLine is something on record that no replay of sessions can work out: what an operator did,
// or a command to a whole key, tenant or tool.
type AuditLine struct {
	Time time.Time `json:"time"`
	// Action is the kind of an operator's action or the label of a command, and Of what it was on.
	Action string `json:"what"`
	Of     string `json:"of,omitzero"`
	// Tenant is empty for what concerns every tenant.
	Tenant string `json:"tenant,omitzero"`
	KeyID  string `json:"key_id,omitzero"`
	By     string `json:"by,omitzero"`
	Why    string `json:"why,omitzero"`
	// Policy is the digest of the policy that the action put in force, if it did.
	Policy string `json:"policy,omitzero"`
	// OnSessions marks an action on named sessions, whose timelines have it among their steps.
	OnSessions bool            `json:"on_sessions,omitzero"`
	Command    *events.Command `json:"command,omitzero"`
}

// CommandLine returns the line of a command that is for no one session.
func CommandLine(c *events.Command) *AuditLine {
	of := strings.TrimSpace(strings.TrimSuffix(c.Tenant+"/"+c.KeyID, "/") + " " + c.Tool)
	return &AuditLine{Time: c.Time, Action: Label(c), Of: of, Tenant: c.Tenant, KeyID: c.KeyID, By: c.By, Why: c.Why, Command: c}
}

// Stamp is the line's time, for people.
func (a *AuditLine) Stamp() string { return a.Time.UTC().Format(time.DateTime) }

// Reason is the operator's, or else the cause of the command.
func (a *AuditLine) Reason() string {
	if a.Command == nil || a.Why != "" {
		return a.Why
	}
	return Cause(a.Command) + ": " + Explain(a.Command)
}

// Sentence is the whole line.
func (a *AuditLine) Sentence() string {
	text := strings.TrimSpace(a.Stamp() + " UTC: " + a.Action + " " + a.Of)
	if a.Policy != "" && a.Policy == a.Of {
		text = a.Stamp() + " UTC: policy " + a.Policy + " came into force"
	}
	if a.By != "" {
		text += ", by " + a.By
	}
	if reason := a.Reason(); reason != "" {
		text += " (" + reason + ")"
	}
	return text
}

// CompareAuditLines orders lines by time.
func CompareAuditLines(a, b *AuditLine) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Of, b.Of), cmp.Compare(a.Action, b.Action))
}

// HideOperators leaves in the timeline's audit what any tenant may see: the commands that it was given,
// and when each policy came into force.
func (t *Timeline) HideOperators() {
	var shown []*AuditLine
	for _, line := range t.Audit {
		if line.Command != nil {
			shown = append(shown, line)
		} else if line.Policy != "" {
			shown = append(shown, &AuditLine{Time: line.Time, Action: line.Action, Of: line.Of, Policy: line.Policy})
		}
	}
	t.Audit = shown
}

// auditText is the latest lines of the audit, as a table.
func (p *Page) auditText() string {
	if len(p.Audit) == 0 {
		return ""
	}
	latest := p.Audit[max(0, len(p.Audit)-p.Top):]
	table := NewTable("TIME (UTC)", "ACTION", "OF", "BY", "WHY")
	for _, line := range latest {
		table.Row(line.Stamp(), line.Action, line.Of, line.By, line.Reason())
	}
	text := table.String()
	if earlier := p.AuditLines - int64(len(latest)); earlier > 0 {
		text += "and " + words.Count(earlier) + " before these; raise --top, or use --format json\n"
	}
	return text + "\n"
}
