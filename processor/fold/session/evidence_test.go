package session

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

// The agent scrolls, and sees a new page each time. Beside that it makes new calls, which all fail alike
// or all get one receipt. Only what was left out or mixed up could make it look stuck.
func TestUnknownIsNeverEqual(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		r := newRuntime(p, someHabits(t))
		r.try("", work(0))
		faults := rapid.SliceOfN(rapid.SampledFrom([]string{"no arguments", "no output", "no id", "one id", "other id", "reversed", "hash only"}), 1, 3).Draw(t, "faults")
		always := rapid.Bool().Draw(t, "always")
		beside := rapid.SampledFrom([]events.Status{"", events.OK, events.Failed}).Draw(t, "beside")
		for step := 2; step < 40; step++ {
			has := func(fault string) bool {
				return slices.Contains(faults, fault) && (always || rapid.Bool().Draw(t, fault))
			}
			attempts := []attempt{{tool: "scroll", arguments: "{}", status: events.OK, output: page(step)}}
			if beside != "" {
				attempts = append(attempts, attempt{tool: "note", arguments: strconv.Itoa(step), status: beside, output: "no"})
			}
			var results []events.Event
			oneID := has("one id")
			for i, a := range attempts {
				call := events.Event{Type: events.ToolCall, Step: events.StepNumber(step), Tool: a.tool, CallID: fmt.Sprint(step, "/", i), Arguments: []byte(a.arguments)}
				if oneID {
					call.CallID = "call_0"
				}
				result := events.Event{Type: events.ToolResult, CallID: call.CallID, Status: a.status, Output: []byte(strconv.Quote(a.output))}
				switch {
				case has("no arguments"):
					call.Arguments = nil
				case has("no output"):
					result.Output = nil
				case has("hash only"):
					result.OutputHash = events.OutputHash(result.Output)
					result.Output = nil
				case has("other id"):
					result.CallID = "renamed " + call.CallID
				case has("no id"):
					call.CallID = ""
					result.CallID = "" // so it cannot be sent
				}
				if got := r.send(call); slices.ContainsFunc(got, refuses) {
					t.Fatalf("step %d got %+v", step, got)
				}
				if result.CallID != "" {
					results = append(results, result)
				}
			}
			if has("reversed") {
				slices.Reverse(results)
			}
			for _, result := range results {
				r.send(result)
			}
		}
	})
}

// Each output has one new line, chosen so that its 16 bits are those of another line that was seen.
func TestANewLineIsNotTakenForAnOldOneWithItsHash(t *testing.T) {
	bits := func(line string) uint16 { return uint16(crc32.ChecksumIEEE([]byte(line))) }
	var lines []string
	place := map[uint16]int{}
	for i := 0; len(lines) < 400; i++ {
		line := "a line of the file that is called " + word(i)
		if _, collides := place[bits(line)]; !collides {
			place[bits(line)] = len(lines)
			lines = append(lines, line)
		}
	}
	var twins []string
	for i := 0; len(twins) < 200; i++ {
		line := "a finding that nobody has had before " + word(i)
		if _, collides := place[bits(line)]; collides {
			twins = append(twins, line)
		}
	}
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		r := newRuntime(p, someHabits(t))
		r.try("", attempt{tool: "read", arguments: "0", status: events.OK, output: strings.Join(lines, "\n")})
		twin := rapid.SampledFrom(twins).Draw(t, "twin")
		from := rapid.IntRange(0, len(lines)-15).Draw(t, "from")
		at := rapid.IntRange(0, 15).Draw(t, "at")
		if twinsPlace := place[bits(twin)]; twinsPlace == from+at || twinsPlace == from+at-1 {
			t.Skip("in its twin's own place, it is that line as far as 16 bits can tell")
		}
		shown := slices.Insert(slices.Clone(lines[from:from+15]), at, twin)
		r.try("", attempt{tool: "read", arguments: "1", status: events.OK, output: strings.Join(shown, "\n")})
		if !r.folder.watcher.Progressed {
			t.Fatalf("%q was taken for old", twin)
		}
	})
}

func TestOneEventFromAWrongClockChangesNoVerdict(t *testing.T) {
	p := policy.Default()
	firstRefusal := func(a attempt, gap time.Duration, wrongEvent int, skew time.Duration) string {
		r := newRuntime(p, habits{})
		r.try("", work(0))
		r.skews = map[int]time.Duration{r.ids + wrongEvent: skew}
		for step := 1; step < 30; step++ {
			r.pace(gap)()
			if answer := r.try("", a); refuses(answer) {
				return fmt.Sprint(answer.Rule, " at step ", step)
			}
		}
		return "none"
	}
	seeded.Check(t, func(t *rapid.T) {
		a := attempt{tool: "job", arguments: "1", status: rapid.SampledFrom([]events.Status{events.OK, events.Failed}).Draw(t, "status"), output: "no"}
		gap := rapid.SampledFrom([]time.Duration{time.Second, 12 * time.Second, time.Minute}).Draw(t, "gap")
		skew := rapid.SampledFrom([]time.Duration{-87600 * time.Hour, -time.Hour, -5 * time.Minute, 5 * time.Minute, time.Hour, 87600 * time.Hour}).Draw(t, "skew")
		wrongEvent := rapid.IntRange(1, 40).Draw(t, "event")
		want, got := firstRefusal(a, gap, 0, 0), firstRefusal(a, gap, wrongEvent, skew)
		// When a fast event is judged, nothing yet tells it from one that follows a real wait.
		if got != want && (skew < 0 || want != "repeat_unchanged at step 4" || got != "repeat_unchanged at step 5") {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
