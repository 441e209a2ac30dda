package replay

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// Steps of a gateway cost a cent each. Runs of them are blocked, so that there are more commands than can be shown.
func TestEveryRowOfALongTimelineIsWholeAndTheStopIsThere(t *testing.T) {
	const steps, loopFrom = 9000, 8900
	var input strings.Builder
	for step := 1; step <= steps; step++ {
		arguments, status := step, "ok"
		if step > loopFrom {
			arguments, status = 0, "error"
		} else if step > 3000 && step%10 < 3 {
			arguments, status = -step/10, "error"
		}
		head := fmt.Sprintf(`{"session_id":"s","via":"gateway","step":"x%x","call_id":"c%d","type":`, step*7919, step)
		fmt.Fprintf(&input, `%s"usage","cost_usd":0.01}`+"\n", head)
		fmt.Fprintf(&input, `%s"tool_call","tool":"fetch","arguments":{"n":%d}}`+"\n", head, arguments)
		fmt.Fprintf(&input, `%s"tool_result","status":%q}`+"\n", head, status)
	}
	result, _ := replayed(t, input.String(), Options{Policy: parsed(t, "{max_steps: off, max_cost_usd: off}")})
	timeline, err := result.Timeline(events.Default, "s")
	rig.Must(t, err)

	shown := map[int]bool{}
	for _, row := range timeline.Rows {
		if row.Note != "" {
			rig.Contains(t, row.Note, "left out")
			continue
		}
		step, err := strconv.Atoi(string(row.Step))
		rig.Must(t, err)
		shown[step] = true
		rig.Equal(t, [2]events.Money{row.Cost, row.Total}, [2]events.Money{events.Dollar / 100, events.Money(step) * events.Dollar / 100})
		if len(row.Calls) != 1 || row.Calls[0].Status == "" {
			t.Fatalf("step %d lacks its call or its result", step)
		}
	}
	for step := loopFrom; step <= loopFrom+6; step++ {
		rig.Equal(t, shown[step], true)
	}
	rig.Equal(t, [2]bool{shown[4005], shown[steps]}, [2]bool{false, true})
	rig.Equal(t, len(timeline.Stops), 1)
	rig.Equal(t, timeline.Stops[0].Place(), "the session at step 8906")
	rig.Equal(t, timeline.At, "8906")
}
