package upgrade_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/test/rig"
)

func TestSpendGrantsAndStopsCarryOverIntoNewKindsOfBudget(t *testing.T) {
	t.Parallel()
	var skew atomic.Int64
	year, month, _ := time.Now().UTC().Date()
	setDay := func(day int) { skew.Store(int64(time.Until(time.Date(year, month+1, day, 12, 0, 0, 0, time.UTC)))) }
	setDay(3)
	w := newWorld(t, release{commit: "d3d2a21"}, func() (*rig.Broker, error) {
		kafka, err := embedded.Start(embedded.Config{Now: func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }})
		rig.Must(t, err)
		return &rig.Broker{Addrs: []string{kafka.Addr()}, Close: kafka.Close}, nil
	})
	sessions := 0
	spend := func(key, model string, dollars int) {
		sessions++
		w.Publish(fmt.Sprintf(`{"type":"usage","session_id":"s%d","key_id":%q,"model":%q,"step":1,"cost_usd":%d}`, sessions, key, model, dollars))
		w.AwaitCommits()
	}
	type row struct {
		events.Account
		Spent events.Money `json:"spent_usd"`
		Limit events.Money `json:"limit_usd"`
	}
	described := func(shown string) string {
		var rows []string
		for _, r := range records[row](t, shown, "budget") {
			rows = append(rows, fmt.Sprintf("%s: %s of %s", r.Who(), r.Spent, r.Limit))
		}
		return strings.Join(rows, ", ")
	}
	told := func() string {
		w.AwaitCommits()
		commands, _ := w.Control()
		var told []string
		for _, c := range commands {
			told = append(told, fmt.Sprint(c.Action, " ", c.KeyID))
		}
		return strings.Join(told, ", ")
	}

	const eachKey = "max_cost_usd: off\nbudgets:\n- {key_id: '*', limit_usd: 10, limit_reset: monthly}\n"
	dataDir := t.TempDir()
	processor := w.oldProcessor(dataDir, "--policy", rig.File(t, "policy.yaml", eachKey))
	processor.URL()
	spend("eng-a", "opus", 4)
	spend("eng-b", "haiku", 2)
	w.old("budget", "grant", "5", "--key-id", "eng-a", "--why", "more").Succeeds()
	setDay(9)
	spend("eng-a", "opus", 7)
	spend("sales", "opus", 10)
	const keys = "key eng-a: 11 of 15, key eng-b: 2 of 10, key sales: 10 of 10"
	rig.Equal(t, described(w.old("budget", "show", "--format", "json").Succeeds()), "tenant default: 23 of 0, "+keys)
	processor.Stop()

	w.Processor(dataDir).URL()
	rig.Equal(t, described(w.Run("budget", "show", "--format", "json")), "tenant default: 23 of 0, "+keys)
	w.Run("policy", "apply", rig.File(t, "company.yaml", strings.Replace(eachKey, "monthly", "monthly, timezone: Europe/Berlin", 1)+
		"- {key_id: 'eng-*', shared: true, limit_usd: 14, limit_reset: monthly, timezone: Asia/Tokyo}\n- {model: opus, limit_usd: 50}\n"))
	rig.Equal(t, described(w.Run("budget", "show", "--format", "json")),
		"tenant default: 23 of 0, tenant default on opus: 21 of 50, team eng-*: 13 of 14, "+keys)
	rig.Equal(t, told(), "stop sales, stop sales") // the second lasts until the month ends in Berlin
	spend("eng-b", "haiku", 1)
	rig.Equal(t, told(), "stop sales, stop sales, stop eng-b, stop eng-a")
}
