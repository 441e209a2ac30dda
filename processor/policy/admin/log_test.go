package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/policy/prices"
	"github.com/doomstop/doomstop/test/rig"
)

type world struct {
	*rig.Rig
	t   *testing.T
	log *admin.Log
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{Rig: rig.New(t), t: t}
	w.log = w.reader()
	return w
}

func (w *world) reader() *admin.Log { return admin.New(w.Cluster, w.Topics, hclog.NewNullLogger()) }

func (w *world) write(record string) {
	rig.Must(w.t, w.Cluster.Publish(w.t.Context(), w.Topics.Admin, 0, []stream.Record{{Value: []byte(record)}}))
}

func (w *world) parse(text string) *policy.Policy {
	p, err := policy.Parse("policy", text)
	rig.Must(w.t, err)
	return p
}

func (w *world) maxSteps() int64 { return w.log.Latest().Policy.For("").MaxSteps }

const version1Install = `{"version":1,"token":"T","kind":"install","policy":"max_steps: 7","events":[0],"totals":[0]}`

func TestWhatCannotBeUnderstoodHaltsUntilItIsAccepted(t *testing.T) {
	for record, want := range map[string]string{
		`{"version":1,"token":"x","kind":"pause","sessions":[{"tenant":"a","session_id":"s"}]}`: `"pause", is unknown`,
		`{"version":2,"release":"v3.1.0","token":"x","kind":"pause","for":"1h"}`:                "doomstop v3.1.0",
		`{"version":2,"token":"x","kind":"stop","only_agent":"a"}`:                              "field that is unknown",
		`{"version":1,"token":"x","kind":"policy","policy":"max_stepz: 3"}`:                     "max_stepz",
		`{"version":2,"token":"x","kind":"prices","basis":{"prices":"AAAA"}}`:                   "price list is damaged",
		`{"version":2,"token":"x","kind":"upgrade"}`:                                            "incomplete",
		`hello`: "not an entry",
	} {
		t.Run(want, func(t *testing.T) {
			w, ctx := newWorld(t), t.Context()
			rig.Must(t, w.log.Install(ctx, policy.Default(), "", ""))
			w.write(record)
			w.write(record)
			w.write(`{"version":2,"token":"y","kind":"policy","policy":"max_steps: 9"}`)
			rig.Fails(t, w.log.Sync(ctx), admin.ErrBroken, want, "offset 1", "topics accept")
			rig.Equal(t, len(w.log.Entries()), 1)

			rig.Must(t, w.reader().Accept(ctx, "ops", "a stray record"))
			rig.Must(t, w.log.Sync(ctx))
			rig.Equal(t, w.maxSteps(), 9)
			fresh := w.reader()
			rig.Must(t, fresh.Sync(ctx))
			rig.Equal(t, len(fresh.Entries()), len(w.log.Entries()))
		})
	}
}

func TestALaterReleaseIsNamedAndCannotBePassedOver(t *testing.T) {
	for _, record := range []string{
		fmt.Sprintf(`{"version":%d,"release":"v3.1.0","token":7}`, admin.Version+1),
		fmt.Sprintf(`{"version":2,"release":"v3.1.0","token":"x","kind":"upgrade","basis":{"rules":%d}}`, policy.RulesVersion+1),
	} {
		t.Run("", func(t *testing.T) {
			w := newWorld(t)
			w.write(version1Install)
			w.write(record)
			rig.Fails(t, w.log.Sync(t.Context()), admin.ErrBroken, "doomstop v3.1.0", "upgrade")
			rig.Fails(t, w.log.Accept(t.Context(), "ops", "no"), admin.ErrBroken, "doomstop v3.1.0")
		})
	}
}

func TestTheFlagAppliesOnlyAFileThatHasChanged(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	start := func(text string) {
		rig.Must(t, w.log.InstallFlag(ctx, w.parse(text), ""))
		rig.Must(t, w.log.ApplyFlag(ctx, w.parse(text), ""))
	}
	apply := func(text string) {
		_, err := w.log.Apply(ctx, w.parse(text), "", "")
		rig.Must(t, err)
	}
	start("max_steps: 10")
	apply("max_steps: 20")
	start("max_steps: 10 # only a comment is new")
	rig.Equal(t, w.maxSteps(), 20)
	start("max_steps: 20") // the file has caught up
	apply("max_steps: 30")
	start("max_steps: 20")
	rig.Equal(t, w.maxSteps(), 30)
	start("max_steps: 10")
	rig.Equal(t, w.maxSteps(), 10)
}

func TestOldProcessorsAreWrittenOnlyWhatTheyCanRead(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	w.write(version1Install)
	rig.Must(t, w.log.Sync(ctx))
	rig.Equal(t, w.log.Upgraded(), false)
	rig.Must(t, w.log.Submit(ctx, admin.Entry{Kind: admin.Grant, Tenant: "acme", Amount: 1}))
	rig.Equal(t, w.log.Latest().Version, 1)
	rig.Fails(t, w.log.Submit(ctx, admin.Entry{Kind: admin.Adjust, Tenant: "acme", Change: 1}), admin.ErrNotUpgraded)
	_, err := w.log.Apply(ctx, policy.Default(), "", "")
	rig.Fails(t, err, admin.ErrNotUpgraded)

	_, err = w.log.Upgrade(ctx, policy.BuiltIn(), "")
	rig.Must(t, err)
	rig.Equal(t, w.log.Upgraded(), true)
	rig.Equal(t, w.maxSteps(), 7)
	rig.Equal(t, admin.BasisID(w.log.Installation().Policy.Basis), admin.BasisID(policy.Version1()))
	rig.Equal(t, admin.BasisID(w.log.Latest().Policy.Basis), admin.BasisID(policy.BuiltIn()))
}

func TestEachReleaseIsRecordedOnce(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	rig.Must(t, w.log.Install(ctx, policy.Default(), "", ""))
	next := policy.BuiltIn()
	next.Defaults = strings.Replace(next.Defaults, "max_steps: 250", "max_steps: 99", 1)
	for i, basis := range []policy.Basis{next, policy.BuiltIn(), next} {
		changed, err := w.log.Upgrade(ctx, basis, "")
		rig.Must(t, err)
		rig.Equal(t, changed, i == 0)
		rig.Equal(t, w.maxSteps(), 99)
	}
	rig.Equal(t, w.log.Installation().Policy.For("").MaxSteps, 250)
}

func TestAnOperatorsPricesStayUntilAReleaseBringsLaterOnes(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	dated := func(date string) *prices.List {
		old := prices.Version1()
		list, err := prices.Decode([]byte(strings.Replace(string(old.Encode()), old.Date, date, 1)))
		rig.Must(t, err)
		return list
	}
	_, err := w.log.ApplyPrices(ctx, dated("2030-06-01"), "", "")
	rig.Must(t, err)
	for _, step := range [][2]string{{"2030-01-01", "2030-06-01"}, {"2031-01-01", "2031-01-01"}} {
		release := policy.BuiltIn()
		release.Prices = dated(step[0])
		_, err := w.log.Upgrade(ctx, release, "")
		rig.Must(t, err)
		rig.Equal(t, w.log.Latest().Policy.Basis.Prices.Date, step[1])
	}
}

func TestAPolicyThatDoesNotFitNewDefaultsIsNamedBeforeAnUpgrade(t *testing.T) {
	w := newWorld(t)
	rig.Must(t, w.log.Install(t.Context(), w.parse("rules: {repeat_failing: {block: 5}}"), "", ""))
	next := policy.BuiltIn()
	next.Defaults = "rules: {repeat_failing: {stop: 4}}"
	rig.Fails(t, w.log.CheckUpgrade(next), nil, "block (5) can never fire", "earlier release")
}
