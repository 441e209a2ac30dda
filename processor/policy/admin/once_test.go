package admin_test

import (
	"testing"

	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/test/rig"
)

// The second writer has not read what the first wrote, as when two processors get one click each.
func TestOfTwoWritersThatRaceOnlyTheFirstCounts(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	rig.Must(t, w.log.Install(ctx, policy.Default(), "", ""))
	race := func(first, second admin.Entry) error {
		late := w.reader()
		rig.Must(t, late.Sync(ctx))
		rig.Must(t, w.log.Submit(ctx, first))
		return late.Submit(ctx, second)
	}
	grant := func(key, request string) admin.Entry {
		return admin.Entry{Kind: admin.Grant, Tenant: "acme", Amount: 1, Once: admin.Once{Key: key, Request: request}}
	}
	change := func(text string) admin.Entry {
		return admin.Entry{Kind: admin.Apply, Text: text, Replaces: policy.Default().Digest}
	}
	rig.Must(t, race(grant("a", "one"), grant("a", "one")))
	rig.Fails(t, race(grant("b", "one"), grant("b", "another")), admin.ErrKeyReused)
	rig.Fails(t, race(change("max_steps: 7"), change("max_steps: 8")), admin.ErrOvertaken)

	rig.Must(t, w.log.Sync(ctx))
	rig.Equal(t, len(w.log.Entries()), 4)
	rig.Equal(t, w.maxSteps(), 7)
}

func TestAResumeIsNeverWidenedForOldProcessors(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	w.write(version1Install)
	rig.Must(t, w.log.Sync(ctx))
	resume := admin.Entry{Kind: admin.Resume, Sessions: []admin.Session{{Tenant: "acme", ID: "s"}}, Once: admin.Once{Key: "k"}}
	rig.Must(t, w.log.Submit(ctx, resume))
	resume.Sessions[0].Only = &session.Selection{Tool: "fetch"}
	rig.Fails(t, w.log.Submit(ctx, resume), admin.ErrNotUpgraded)
}
