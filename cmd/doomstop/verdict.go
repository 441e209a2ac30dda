package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/processor/words"
)

type verdictCmd struct {
	NotALoop verdictNotALoopCmd `cmd:"" name:"not-a-loop" help:"Mark a false alarm, let the session go on, and see what would have spared it."`
	Loop     verdictLoopCmd     `cmd:"" help:"Mark an alarm as right."`
	Show     verdictShowCmd     `cmd:"" help:"Show each rule's precision, or one verdict's proposal."`
	Apply    verdictApplyCmd    `cmd:"" help:"Put a verdict's proposal in force."`
}

// judgeFlags name an alarm.
type judgeFlags struct {
	ID     string `arg:"" name:"session"`
	Tenant string `placeholder:"NAME" help:"The session's tenant (default: the one that has such a session)."`
	Rule   string `placeholder:"NAME" help:"The alarm's rule (default: that of a stop in force, or else of the latest block or stop)."`
	Tool   string `placeholder:"NAME" help:"The alarm's tool, likewise."`
	whyFlag
	formatFlag
	brokerFlags
}

func (f *judgeFlags) judge(ctx context.Context, env *environment, loop bool) error {
	return f.operate(ctx, env, func(service *ops.Service) error {
		judgement := ops.Judgement{Finding: session.Finding{Loop: loop, Rule: f.Rule, Tool: f.Tool}}
		v, after, err := service.Judge(ctx, f.actor(), f.Tenant, f.ID, judgement)
		if err != nil {
			return err
		}
		if !f.json() {
			printSessions(env, *after)
			fmt.Fprintln(env.Stdout)
		}
		if err := showVerdict(ctx, env, service, v, f.formatFlag); err != nil {
			return fmt.Errorf("verdict %d is recorded, but its proposal cannot be worked out; try `doomstop verdict show %[1]d`: %w", v.Number, err)
		}
		return nil
	})
}

type verdictNotALoopCmd struct{ judgeFlags }

func (*verdictNotALoopCmd) Help() string {
	return examples("It lifts only the stops that came of the alarm. No policy changes until you apply the proposal.",
		`doomstop verdict not-a-loop run-42 --why "it was waiting for the build"`)
}

func (c *verdictNotALoopCmd) Run(ctx context.Context, env *environment) error {
	return c.judge(ctx, env, false)
}

type verdictLoopCmd struct{ judgeFlags }

func (*verdictLoopCmd) Help() string {
	return examples("It counts toward the rule's precision. The session stays as it is.", `doomstop verdict loop run-42 --why "the invoice does not exist"`)
}

func (c *verdictLoopCmd) Run(ctx context.Context, env *environment) error {
	return c.judge(ctx, env, true)
}

type shownVerdict struct {
	ops.Verdict
	Proposal *ops.Proposal `json:"proposal"`
}

func showVerdict(ctx context.Context, env *environment, service *ops.Service, v ops.Verdict, format formatFlag) error {
	proposal, err := service.Propose(ctx, v)
	if err != nil {
		return err
	}
	if format.json() {
		return printEach(env, "verdict", []shownVerdict{{Verdict: v, Proposal: proposal}})
	}
	headline := fmt.Sprintf("Verdict %d: %s was %s (%s).", v.Number, v.ID, describeFinding(v.Finding), describeAlarm(v.Finding))
	text := events.Printable(headline) + "\n" + events.Printable(proposal.Summary) + "\n"
	if proposal.State == ops.Proposed {
		text += "\n" + proposal.Adds + "\n" + proposal.Impact.Sentence() + "\n"
		if len(proposal.Impact.Changes) > 0 {
			text += report.ChangeTable(proposal.Impact.Changes).String()
		}
		text += fmt.Sprintf("\nTo apply it: doomstop verdict apply %d %s\n", v.Number, proposal.ID)
	}
	_, err = fmt.Fprint(env.Stdout, text)
	return err
}

func describeFinding(f session.Finding) string {
	if f.Loop {
		return "a loop"
	}
	return "not a loop"
}

func describeAlarm(f session.Finding) string { return strings.TrimSuffix(f.Rule+" on "+f.Tool, " on ") }

type verdictShowCmd struct {
	Number int64  `arg:"" optional:"" name:"verdict" help:"Its number. Without it, each rule's precision and the latest verdicts."`
	Tenant string `placeholder:"NAME" help:"Only this tenant."`
	formatFlag
	brokerFlags
}

func (*verdictShowCmd) Help() string {
	return examples("Of the verdicts on one session, rule and tool, the latest counts.", "doomstop verdict show", "doomstop verdict show 12")
}

func (c *verdictShowCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(service *ops.Service) error {
		if c.Number == 0 {
			return c.list(ctx, env, service)
		}
		v, err := service.Verdict(ctx, c.Tenant, c.Number)
		if err != nil {
			return err
		}
		return showVerdict(ctx, env, service, v, c.formatFlag)
	})
}

func (c *verdictShowCmd) list(ctx context.Context, env *environment, service *ops.Service) error {
	all, err := service.Verdicts(ctx, c.Tenant)
	if err != nil {
		return err
	}
	if c.json() {
		if err := printEach(env, "precision", all.Rules); err != nil {
			return err
		}
		return printEach(env, "verdict", all.Latest)
	}
	rules := report.NewTable("RULE", "PRECISION", "LOOPS", "FALSE ALARMS")
	for _, r := range all.Rules {
		rules.Row(r.Rule, words.Share(r.Loops, r.Judged()), words.Count(r.Loops), words.Count(r.FalseAlarms))
	}
	latest := report.NewTable("NUMBER", "TIME", "SESSION", "TENANT", "VERDICT", "ALARM", "BY", "WHY")
	for _, v := range all.Latest {
		latest.Row(fmt.Sprint(v.Number), v.Time.Format(time.RFC3339), v.ID, v.Tenant, describeFinding(v.Finding), describeAlarm(v.Finding), v.By, v.Why)
	}
	_, err = fmt.Fprint(env.Stdout, rules, "\n", latest)
	return err
}

type verdictApplyCmd struct {
	Number   int64  `arg:"" name:"verdict" help:"Its number."`
	Proposal string `arg:"" help:"The id of the proposal that you have seen."`
	Why      string `placeholder:"TEXT" help:"The reason, for the record (default: the verdict's number)."`
	byFlag
	brokerFlags
}

func (*verdictApplyCmd) Help() string {
	return examples("It adds to the policy in force. If you keep that in a file, renew the file with `doomstop policy show`.", "doomstop verdict apply 12 3f9c1b7e22d0")
}

func (c *verdictApplyCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(service *ops.Service) error {
		v, err := service.Verdict(ctx, "", c.Number)
		if err != nil {
			return err
		}
		digest, err := service.ApplyProposal(ctx, ops.Actor{By: c.who(), Why: cmp.Or(c.Why, v.Reason())}, v, c.Proposal)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(env.Stdout, "policy %s is now in force; if you keep it in a file, renew that with `doomstop policy show`\n", digest)
		return err
	})
}
