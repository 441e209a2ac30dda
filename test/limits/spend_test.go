package limits_test

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

func usage(session, key, fields string) string {
	return fmt.Sprintf(`{"type":"usage","session_id":%q,"tenant":"acme","key_id":%q,"step":1,%s}`, session, key, fields)
}

func TestAWrongChargeIsTakenBackAndSpendShowsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "max_cost_usd: 100\nbudgets: [{key_id: k, limit_usd: 10}]")
	w.Publish(
		usage("s1", "k", `"model":"gpt-4.1","cost_usd":15`),
		usage("s2", "k", `"model":"our-own-7b","output_tokens":40000`),
		usage("s3", "=cmd|' /C calc'!A0", `"model":"a;+b\n","cost_usd":0.000000001`))
	w.AwaitCommand("the stop", func(c *events.Command) bool { return c.Reason == events.BudgetExhausted })

	adjust := func(args ...string) *rig.Process {
		return w.Start(append([]string{"budget", "adjust", "--tenant", "acme", "--by", "ops", "--why", "sent twice"}, args...)...)
	}
	rig.Contains(t, w.Run("budget", "adjust", "-12.50", "--tenant", "acme", "--key-id", "k", "--by", "ops", "--why", "sent twice"), "$3.50")
	resume := w.AwaitCommand("the resume", func(c *events.Command) bool { return c.Action == events.Resume && c.KeyID == "k" })
	rig.Equal(t, resume.By+": "+resume.Why, "ops: sent twice")
	rig.Contains(t, adjust("--key-id", "k", "0.25").Succeeds(), "$3.75")
	adjust("-1", "--key-id", "typo").Fails("spent nothing")
	adjust("0", "--key-id", "k").Fails("the amount is 0")
	adjust("1e400", "--key-id", "k").Fails("at most")
	rig.Contains(t, w.Run("budget", "show", "--tenant", "acme", "--format", "json"), `"tenant":"acme","spent_usd":3.750000001`)

	rig.Contains(t, w.Run("spend", "--since", "7d", "--by", "tenant,key,model,day"), "~$1.00", "-$12.25", `a;+b\n`, "(total)")
	row := w.Run("spend", "--by", "model,day", "--model", "our-own-7b", "--format", "json")
	if _, err := time.Parse(time.DateOnly, gjson.Get(row, "day").Str); err != nil || !gjson.Get(row, "estimated").Bool() {
		t.Errorf("got %s", row)
	}
	records, err := csv.NewReader(strings.NewReader(w.Run("spend", "--by", "key,model", "--format", "csv"))).ReadAll()
	rig.Must(t, err)
	rig.Equal(t, records, [][]string{
		{"key_id", "model", "spent_usd", "estimated_usd", "adjusted_usd", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"},
		{"'=cmd|' /C calc'!A0", `a;'+b\n`, "0.000000001", "0", "0", "0", "0", "0", "0"},
		{"k", "", "-12.25", "0", "-12.25", "0", "0", "0", "0"},
		{"k", "gpt-4.1", "15", "0", "0", "0", "0", "0", "0"},
		{"k", "our-own-7b", "1", "1", "0", "0", "40000", "0", "0"},
	})
	w.Start("spend", "--by", "colour").Fails("tenant, key, model")
	w.Run("replay", "--verify")
}
