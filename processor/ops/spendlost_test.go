package ops

import (
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
)

func TestOnlyARangeThatReachesLostDaysIsRefused(t *testing.T) {
	day := time.Date(2026, 10, 1, 0, 0, 0, 0, time.UTC)
	record := fleet.DaySpend{Version: 3, Account: events.Account{Tenant: "acme"}, Day: day, Lost: int64(32 * events.Dollar)}
	var book spendBook
	if err := book.Add(&stream.Record{Value: record.Encode()}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		query SpendQuery
		want  string
	}{
		{SpendQuery{}, "$32.00 spent before 2026-10-02"},
		{SpendQuery{Tenant: "acme", Since: day.Add(23 * time.Hour)}, "$32.00"},
		{SpendQuery{Tenant: "acme", KeyID: "k"}, "of what was spent before"},
		{SpendQuery{Tenant: "acme", Since: day.Add(24 * time.Hour)}, ""},
		{SpendQuery{Tenant: "zeta"}, ""},
	} {
		err := book.checkWhole(c.query)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.query, err, c.want)
		}
	}
}
