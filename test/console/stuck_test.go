package console_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/browser"
	"github.com/doomstop/doomstop/test/rig"
)

// stuckFleet has four sessions that were blocked, of which only "crew" and "trying" still are.
func stuckFleet(t *testing.T) *fleet {
	f := newFleet(t)
	f.setClock(time.Now().Add(-time.Hour))
	f.serve("", "")
	f.fold(acme("quiet").loop("fetch", 3))
	f.setClock(time.Now())

	ended, blocked, warned := acme("obeyed"), acme("crew"), acme("crew")
	blocked.agent = "researcher"
	warned.agent = "writer"
	f.fold(ended.loop("fetch", 3), []string{ended.event(`"type":"session_end"`)},
		blocked.loop("search", 3), warned.loop("save", 2), acme("trying").loop("fetch", 3))
	return f
}

func TestOnlyASessionAtWorkIsBlockedAndByAnyOfItsAgents(t *testing.T) {
	t.Parallel()
	f := stuckFleet(t)
	rig.Equal(t, f.list(""), states{"quiet": ops.Running, "obeyed": ops.Running, "crew": ops.Blocked, "trying": ops.Blocked})
	rig.Equal(t, f.list("tool=search"), states{"crew": ops.Blocked})

	blocked := acme("crew")
	blocked.agent = "researcher"
	blocked.step = 3
	f.fold(blocked.work(2))
	rig.Equal(t, f.session("crew").State, ops.Observed)
}

func TestStuckNowListsWhatIsStuckNow(t *testing.T) {
	b := browser.Start(t)
	f := stuckFleet(t)
	b.Open(f.base)
	b.Shows("2 sessions are stuck")
	rig.Equal(t, b.Eval(`[...document.querySelectorAll("#stuck .name a")].map(a => a.innerText).sort().join()`), "crew,trying")
	rig.Contains(t, b.Eval(`document.getElementById("stuck").innerText`), "on search")
	b.Screenshot("stuck-now")
}

func TestTheBannerOfAResumeGoesWhenTheSessionIsStoppedAgain(t *testing.T) {
	b := browser.Start(t)
	f := startFleet(t, "")
	again := acme("again")
	f.fold(again.loop("fetch", 6))
	b.Open(f.base + "/resume?tenant=acme&id=again")
	answer(t, b, "billing is back\r")
	b.Shows("stops are lifted", "running")

	f.fold(again.loop("fetch", 6))
	b.Shows("in force", "$12.00") // with no reload
	rig.Equal(t, b.Eval(`document.querySelectorAll(".banner.done").length`), "0")
	b.Screenshot("stopped-again")
	f.get("/sessions?tool=fetch&done=resume-tool").is(200, "again").lacks("banner done")
}

func TestTheLoopAtTheEndOfALongTimelineIsWhole(t *testing.T) {
	b := browser.Start(t)
	f := startFleet(t, "{max_steps: off, max_cost_usd: off}")
	long := acme("long")
	lines := append(long.work(2800), long.loop("fetch", 6)...)
	for i, line := range lines {
		lines[i] = strings.Replace(line, fmt.Sprintf(`"step":%d,`, i/3+1), fmt.Sprintf(`"via":"gateway","step":"x%x",`, (i/3+1)*7919), 1)
	}
	f.fold(lines)
	b.Open(f.base + "/session?id=long")
	b.Shows("Stop of the session at step 2806", "left out")
	const loopRows = `[...document.querySelectorAll(".steps tbody")].slice(-6).map(row => [1, 3, 5].map(i => row.rows[0].cells[i].textContent).join(" ")).join()`
	rig.Equal(t, b.Eval(loopRows), "2801 error $1.00,2802 error $1.00,2803 error $1.00,2804 error $1.00,2805 error $1.00,2806 error $1.00")
}
