package agents_test

import (
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// Nothing tells these agents to stop, so each goes on until the model gives up.
func TestRealExportersGiveAStopAndTheRightCost(t *testing.T) {
	for _, agent := range []string{"pydantic_agent", "openinference_agent"} {
		for _, spans := range []string{"batched", "apart"} {
			t.Run(agent+"/"+spans, func(t *testing.T) {
				w := newWorld(t, "", nil)
				program := programs.Python(t, "testdata/traces/"+agent+".py", w.direct())
				program.Set("OTEL_EXPORTER_OTLP_ENDPOINT="+w.url, "OPENAI_AGENTS_DISABLE_TRACING=0", "SPANS="+spans)
				program.Run(prompt).Succeeds()

				stop := w.awaitStop(events.DoomLoop)
				rig.Equal(t, []string{stop.SessionID, stop.Rule, stop.Tool}, []string{"run-1", "repeat_failing", "fetch_invoice"})
				w.awaitCharged()
			})
		}
	}
}
