package replay

import "github.com/doomstop/doomstop/state/codec"

// walk packs a session for the length of one replay, so it needs no version. Where thousands of
// sessions interleave, one is unpacked for nearly every event, and JSON would take ten times as long.
func (t *tracked) walk(c *codec.Codec) {
	t.Main.walk(c)
	if codec.Optional(c, &t.Baseline) {
		t.Baseline.walk(c)
	}
	if codec.Optional(c, &t.Probe) {
		t.Probe.walk(c)
	}
	c.Bools(&t.InRange, &t.Succeeded, &t.Failed, &t.Kept, &t.HasUsage, &t.OtherRules, &t.Partial)
	codec.String(c, &t.Source)
	c.Ints(&t.Clock.Now, &t.Clock.First, &t.Clock.Last)
	c.Ints(&t.Stint.First, &t.Stint.Last)
	for _, names := range []*[]string{&t.Stint.Keys, &t.Stint.Policies} {
		for i := range codec.List(c, names) {
			codec.String(c, &(*names)[i])
		}
	}
	codec.Int(c, &t.Effects)
	for i := range codec.List(c, &t.Findings) {
		c.Bools(&t.Findings[i].Loop)
		codec.String(c, &t.Findings[i].Rule)
		codec.String(c, &t.Findings[i].Tool)
	}
	for i := range codec.List(c, &t.LateCalls) {
		c.Hashes(&t.LateCalls[i].ID)
		codec.String(c, &t.LateCalls[i].Tool)
	}
}

func (r *simulation) walk(c *codec.Codec) {
	r.State.Walk(c)
	s := &r.Session
	for _, text := range []*string{&s.Tenant, &s.ID, &s.Rule, &s.Tool, &s.StoppedAgent, (*string)(&s.Worst), (*string)(&s.At), (*string)(&s.FirstBlock)} {
		codec.String(c, text)
	}
	for i := range codec.List(c, &s.RefusedTools) {
		codec.String(c, &s.RefusedTools[i])
	}
	c.Ints(&s.Steps, &s.ToolCalls, (*int64)(&s.Cost), &s.StepsAfterStop, (*int64)(&s.CostAfterStop))
	c.Ints(&s.Reached, &s.Blocks, &r.BlockedAt)
	c.Hashes(&r.BlockTrail)
	c.Bools(&s.Estimated, &s.Shadow, &s.AsRecorded, &r.Looped)
	for i := range codec.List(c, &r.Holds) {
		h := &r.Holds[i]
		for _, text := range []*string{(*string)(&h.Scope), (*string)(&h.Reason), &h.Agent, (*string)(&h.Step)} {
			codec.String(c, text)
		}
		c.Bools(&h.Shadow)
	}
}
