package ops

import (
	"context"
	"errors"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/processor/words"
)

// Recent history is this long, or as much of it as can be folded while a person waits.
const (
	recentSpan    = 7 * 24 * time.Hour
	recentRecords = 200_000
	listedChanges = 25
)

// ProposalState says whether there is a change to apply.
type ProposalState string

const (
	Proposed ProposalState = "proposed"
	// Spared means that the policy in force would not raise the alarm, as once the change is applied.
	Spared     ProposalState = "spared"
	NoProposal ProposalState = "none"
)

// A Proposal is the narrowest change to the policy in force that would have spared a false alarm.
type Proposal struct {
	State ProposalState `json:"state"`
	// Summary says what would change, or why nothing would. It holds no arguments.
	Summary string `json:"summary"`
	// ID names the change, so that only what was seen is applied.
	ID string `json:"id,omitzero"`
	// Adds is the change as YAML. It may hold arguments, so it must not be logged.
	Adds   string  `json:"adds,omitzero"`
	Impact *Impact `json:"impact,omitzero"`

	before, after *policy.Policy
}

// Impact is what a proposal would have changed for its tenant's recent sessions.
type Impact struct {
	Since    time.Time `json:"since"`
	Sessions int64     `json:"sessions"`
	Changed  int64     `json:"changed"`
	// Loops counts those of the changed sessions that a person has called a loop.
	Loops int64 `json:"loops"`
	// Changes has the first few of each kind.
	Changes []report.Change `json:"changes"`
}

// Sentence gives the figures in words.
func (i *Impact) Sentence() string {
	text := "Of " + words.Plural(i.Sessions, "session") + " since " + i.Since.Format("2006-01-02 15:04 UTC") + ", it would have changed " + words.Count(i.Changed)
	if i.Loops > 0 {
		text += ", among them " + words.Count(i.Loops) + " that people marked as a loop"
	}
	return text + "."
}

// Propose works out a verdict's proposal, with its impact.
func (s *Service) Propose(ctx context.Context, v Verdict) (*Proposal, error) {
	// It takes a core, which the folds need too.
	select {
	case s.proposing <- struct{}{}:
		defer func() { <-s.proposing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p, err := s.narrowest(ctx, v)
	if err == nil && p.State == Proposed {
		p.Impact, err = s.impact(ctx, v.Tenant, p)
	}
	return p, err
}

func (s *Service) narrowest(ctx context.Context, v Verdict) (*Proposal, error) {
	if v.Loop {
		return &Proposal{State: NoProposal, Summary: "It was a loop, so nothing needs to change."}, nil
	}
	history, err := s.sessionHistory(ctx, v.SessionName, v.within)
	if err != nil {
		return nil, err
	}
	inForce := s.admin.Latest().Policy
	found, err := replay.Propose(ctx, history, v.Tenant, v.Finding, inForce)
	switch {
	case errors.Is(err, replay.ErrAlreadySpared):
		return &Proposal{State: Spared, Summary: "The policy in force would not raise this alarm."}, nil
	case errors.Is(err, replay.ErrAlarmGone) || errors.Is(err, replay.ErrNoRemedy):
		return &Proposal{State: NoProposal, Summary: "Nothing can be proposed: " + err.Error() + "."}, nil
	case err != nil:
		return nil, err
	}
	return &Proposal{State: Proposed, Summary: found.Summary, ID: events.DeriveID(found.Adds)[:12], Adds: found.Adds, before: inForce, after: found.Policy}, nil
}

func (s *Service) impact(ctx context.Context, tenant string, p *Proposal) (*Impact, error) {
	filter := replay.Filter{Tenant: tenant, Since: s.Now().Add(-recentSpan)}
	topic, since, err := replay.OpenRecent(ctx, s.cluster, s.admin, filter, recentRecords)
	if err != nil {
		return nil, err
	}
	filter.Since = since
	result, err := replay.Fold(ctx, topic.History, replay.Options{Filter: filter, Compare: true, Baseline: p.before, Policy: p.after, Log: s.log})
	if err != nil {
		return nil, err
	}
	defer result.Close()
	page, err := result.Overview("", listedChanges)
	if err != nil {
		return nil, err
	}
	impact := &Impact{Since: since, Sessions: page.Totals.Sessions}
	for _, group := range page.Comparison.Groups {
		impact.Changes = append(impact.Changes, group.Changes...)
	}
	return impact, result.Changes(func(c *report.Change) error {
		impact.Changed++
		if c.After.Marked(true) {
			impact.Loops++
		}
		return nil
	})
}

// ApplyProposal puts a verdict's proposal in force, if it is still the one with this id. It returns
// the new policy's digest.
func (s *Service) ApplyProposal(ctx context.Context, actor Actor, v Verdict, id string) (digest string, err error) {
	if err := actor.check(); err != nil {
		return "", err
	}
	if id == "" {
		return "", refuse(ErrInvalid, "the proposal's id is missing; give that of the one that you have seen")
	}
	p, err := s.narrowest(ctx, v)
	if err != nil {
		return "", err
	}
	var recorded *admin.Entry
	switch {
	case p.State == Spared:
		recorded, err = s.unlessRepeated(ctx, actor, refuse(ErrConflict, "the policy in force spares this alarm already, so nothing was changed"))
	case p.ID != id:
		recorded, err = s.unlessRepeated(ctx, actor, refuse(ErrConflict, "that is not this verdict's proposal under the policy in force; look at it again"))
	default:
		recorded, err = s.record(ctx, actor, admin.Entry{Kind: admin.Apply, Text: p.after.Text, Replaces: p.before.Digest})
	}
	if err != nil {
		return "", err
	}
	return recorded.Policy.Digest, nil
}
