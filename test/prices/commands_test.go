package prices_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

// spent returns the cost of a session so far.
func spent(r *rig.Rig, sessionID string) string {
	return gjson.Get(r.Run("session", "show", sessionID, "--format", "json"), "cost_usd").Raw
}

func TestShowSaysWhichEntryMatchedWithNoBroker(t *testing.T) {
	show := func(args ...string) string {
		return rig.Start(t, nil, append([]string{"prices", "show"}, args...)...).Succeeds()
	}
	rig.Contains(t, show("us.anthropic.claude-sonnet-4-6"), "regional.anthropic.claude-sonnet-4-6-v1:0 at aws", `contains "us.anthropic.claude-sonnet-4-6"`, "16.5")
	rig.Contains(t, show("gpt-5.4", "--at", "2026-12-01"), "standard, over 272000 tokens", "flex tier")
	rig.Contains(t, show("unheard-of"), "fallback_price", "marked as estimated")
	own := rig.File(t, "policy.yaml", "tenants: {acme: {prices: {gpt-4.1: {input: 7, output: 9}}}}")
	shown := show("openai/gpt-4.1", "--policy", own, "--tenant", "acme", "--format", "json")
	rig.Equal(t, gjson.Get(shown, "[source,entry,rates.0.prices.input_mtok]").Raw, `["policy","gpt-4.1",7]`)
}

func TestApplyChangesThePricesOfARunningInstallation(t *testing.T) {
	r := broker.Rig(t, topics.Layout{Partitions: 2})
	r.Processor(t.TempDir(), "--policy", rig.File(t, "policy.yaml", "prices: {mine: {input: 7, output: 7}}")).URL()
	use := func(session, model string) {
		r.Publish(`{"type":"usage","session_id":"` + session + `","step":1,"model":"` + model + `","input_tokens":1000000}`)
	}
	use("before", "gpt-4.1")

	feed := `[{"id":"openai","model_match":{"regex":"."},"models":[{"id":"gpt-4.1","prices":{"input_mtok":3}},{"id":"mine","prices":{"input_mtok":1}}]}]`
	file := rig.File(t, "data.json", feed)
	rig.Contains(t, r.Run("prices", "apply", file, "--why", "a rise"), "with 2 models, is now in force")
	r.Start("prices", "apply", rig.File(t, "bad.json", strings.Replace(feed, "3", "-3", 1))).Fails("bad.json", "must not be negative", "the prices in force stay")
	use("after", "gpt-4.1")
	use("own", "mine")
	r.Settle()

	rig.Equal(t, []string{spent(r, "before"), spent(r, "after"), spent(r, "own")}, []string{"2", "3", "7"})
	shown := r.Run("prices", "show", "gpt-4.1", "--format", "json")
	rig.Equal(t, gjson.Get(shown, "[list.in_force,rates.0.prices.input_mtok]").Raw, "[true,3]")
	r.Run("replay", "--verify")
}
