package replay

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/test/rig"
)

// failing is a session, or a sub-agent, that repeats a failing call. Without a cost it reports no usage.
func failing(session, agent string, steps int, cost string) string {
	var lines strings.Builder
	for step := 1; step <= steps; step++ {
		head := fmt.Sprintf(`{"session_id":%q,"agent_id":%q,"step":%d,"call_id":"c%d","type":`, session, agent, step, step)
		if cost != "" {
			fmt.Fprintf(&lines, "%s\"usage\",\"cost_usd\":%s}\n", head, cost)
		}
		fmt.Fprintf(&lines, "%s\"tool_call\",\"tool\":\"fetch\",\"arguments\":{}}\n%[1]s\"tool_result\",\"status\":\"error\",\"output\":\"no\"}\n", head)
	}
	return lines.String()
}

func working(session string, steps int, cost string) string {
	var lines strings.Builder
	for step := 1; step <= steps; step++ {
		head := fmt.Sprintf(`{"session_id":%q,"step":%d,"call_id":"c%d","type":`, session, step, step)
		fmt.Fprintf(&lines, "%s\"usage\",\"cost_usd\":%s}\n", head, cost)
		fmt.Fprintf(&lines, "%s\"tool_call\",\"tool\":\"edit\",\"arguments\":{\"n\":%d}}\n%[1]s\"tool_result\"}\n", head, step)
	}
	return lines.String()
}

func parsed(t *testing.T, text string) *policy.Policy {
	p, err := policy.Parse("policy", text)
	rig.Must(t, err)
	return p
}

func replayed(t *testing.T, input string, options Options) (*Result, *report.Page) {
	options.Timelines = KeepAll
	reader := &transcript.Reader{Stdin: strings.NewReader(input), Problem: func(p *transcript.Problem) { t.Error(p) }}
	result, err := Fold(t.Context(), Files(reader, "-"), options)
	rig.Must(t, err)
	t.Cleanup(result.Close)
	page, err := result.Overview("input", 2)
	rig.Must(t, err)
	return result, page
}

// shown returns the text of the HTML report.
func shown(t *testing.T, result *Result, page *report.Page) string {
	var html bytes.Buffer
	rig.Must(t, result.WriteHTML(&html, page))
	_, body, _ := strings.Cut(html.String(), "<body")
	return strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(body, " ")), " ")
}

func TestTheReportListsEveryCaughtSessionAndFeaturesTheWorst(t *testing.T) {
	input := working("healthy", 3, "1")
	for n := range 40 {
		input += failing(fmt.Sprint("stuck-", n), "", 7, fmt.Sprintf("0.%02d", n))
	}
	result, page := replayed(t, input, Options{})
	text := shown(t, result, page)
	for n := range 40 {
		rig.Contains(t, text, fmt.Sprintf("stuck-%d stopped repeat_failing step 6 fetch", n))
	}
	rig.Equal(t, strings.Count(text, "Every step"), 2)
	rig.Equal(t, page.Featured[0].ID, "stuck-39")
}

func TestASessionThatWasAskedForHasItsTimeline(t *testing.T) {
	result, page := replayed(t, failing("stuck", "", 6, "1")+working("healthy", 3, "1"), Options{Filter: Filter{Session: "healthy"}})
	rig.Contains(t, shown(t, result, page), "healthy left alone", "3 edit ok")
}

func TestTheReportShowsWhatAPolicyChanges(t *testing.T) {
	options := Options{Compare: true, Policy: parsed(t, "max_steps: 9\nrules: {repeat_failing: {stop: 8}}")}
	result, page := replayed(t, failing("stuck", "", 6, "1")+working("long", 12, "0.5"), options)
	rig.Contains(t, shown(t, result, page), "compared with default policy",
		"Newly stopped: 1 session; 3 steps and $1.50 came after the new stop", "long left alone stopped max_steps step 9",
		"No longer stopped: 1 session", "stuck stopped repeat_failing step 6 blocked")
}

func TestTheChartAndTheTotalsCoverASessionOfAnyLength(t *testing.T) {
	for _, steps := range []int{708, 9000} {
		result, _ := replayed(t, working("s", steps, "0.05"), Options{Policy: parsed(t, "max_steps: off\nmax_cost_usd: off")})
		timeline, err := result.Timeline(events.Default, "s")
		rig.Must(t, err)
		rig.Equal(t, timeline.Cost, events.Money(steps)*events.Dollar/20)
		chart := timeline.Chart()
		points := strings.Split(chart.Curve, "L")[1:]
		rig.Equal(t, points[len(points)-1], "100 0")
		previous := 0.0
		for _, point := range points {
			var x, y float64
			_, err := fmt.Sscan(point, &x, &y)
			if err != nil || x+y < 99.8 || x+y > 100.2 || x-previous > 3 {
				t.Fatalf("%d steps of equal cost: the curve goes from %v to %s", steps, previous, point)
			}
			previous = x
		}
		rig.Equal(t, timeline.Rows[len(timeline.Rows)-1].Total, timeline.Cost)
	}
}

func TestAStoppedSubAgentIsNotAStoppedSession(t *testing.T) {
	result, page := replayed(t, failing("s", "helper", 6, "")+failing("other", "", 1, ""), Options{})
	rig.Equal(t, [2]int64{page.Totals.Stopped, page.Totals.AgentStopped}, [2]int64{0, 1})
	text := shown(t, result, page)
	rig.Contains(t, text, "s sub-agent stopped helper repeat_failing", "Stop of sub-agent helper at step 6", "cost unknown")
	if strings.Contains(text, "$") {
		t.Errorf("no usage was reported, yet there is an amount in: %s", text)
	}
}

func TestErrorsAfterAStopCount(t *testing.T) {
	_, page := replayed(t, failing("s", "", 30, "1"), Options{})
	rig.Equal(t, page.Tools, []report.Tool{{Name: "fetch", Calls: 30, Errors: 30, Refused: 4}})
}

func TestEachStopHasItsOwnState(t *testing.T) {
	result, _ := replayed(t, failing("s", "", 8, "1")+`{"type":"turn","session_id":"s"}`+"\n"+failing("s", "", 7, "1"), Options{})
	timeline, err := result.Timeline(events.Default, "s")
	rig.Must(t, err)
	var states []string
	for _, stop := range timeline.Stops {
		states = append(states, stop.State())
	}
	rig.Equal(t, states, []string{"lifted by a new turn", "in force"})
}

// conversation is a transcript with an outcome, whose every step costs a dollar and makes one failing call.
func conversation(id string, success bool, steps int) string {
	messages, usage := []string{`{"role":"user","content":"go"}`}, []string{}
	for step := range steps {
		messages = append(messages,
			fmt.Sprintf(`{"role":"assistant","tool_calls":[{"id":"c%d","type":"function","function":{"name":"fetch","arguments":"{}"}}]}`, step),
			fmt.Sprintf(`{"role":"tool","tool_call_id":"c%d","content":"Error: no"}`, step))
		usage = append(usage, `{"prompt_tokens":1,"completion_tokens":1,"cost":1}`)
	}
	return fmt.Sprintf(`{"id":%q,"success":%t,"messages":[%s],"usage":[%s]}`+"\n", id, success, strings.Join(messages, ","), strings.Join(usage, ","))
}

func TestOutcomesCountInterruptionsCatchesAndSavings(t *testing.T) {
	input := conversation("a", true, 1) + conversation("b", true, 3) + conversation("c", false, 2) + conversation("d", false, 18) + failing("unlabelled", "", 9, "1")
	_, page := replayed(t, input, Options{})
	rig.Equal(t, page.Outcomes.Sentence(), "Interrupted 1 of 2 successful sessions; caught 1 of 2 failed sessions. "+
		"Stops save 60.0% of the failed sessions' steps and 60.0% of their dollars ($12.00 of $20.00).")
}

func TestATranscriptWithNoUsageHasAnUnknownCost(t *testing.T) {
	for usage, unknown := range map[string]int64{"": 1, `,"usage":{"prompt_tokens":1}`: 0} {
		_, page := replayed(t, `{"model":"gpt-4.1","messages":[{"role":"assistant","content":"Hello."`+usage+`}]}`, Options{})
		rig.Equal(t, page.Totals.CostUnknown, unknown)
	}
}
