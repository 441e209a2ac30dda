package session

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

// A runtime plays agents that do what the commands say.
type runtime struct {
	habits
	policy *policy.Policy
	state  State
	folder Folder
	clock  time.Time
	ids    int
	steps  map[string]int
	skews  map[int]time.Duration // of the time on the nth event
}

// habits are the ways in which real runtimes differ.
type habits struct {
	reportsBlocks bool // it sends a result for a call that it did not run
	sameCallID    bool
	namesAgent    bool // in results
	conceals      bool
}

func someHabits(t *rapid.T) habits {
	return habits{
		reportsBlocks: rapid.Bool().Draw(t, "reportsBlocks"),
		sameCallID:    rapid.Bool().Draw(t, "sameCallID"),
		namesAgent:    rapid.Bool().Draw(t, "namesAgent"),
		conceals:      rapid.Bool().Draw(t, "conceals"),
	}
}

func newRuntime(p *policy.Policy, h habits) *runtime {
	return &runtime{habits: h, policy: p, clock: time.Date(2026, 11, 12, 9, 0, 0, 0, time.UTC), steps: map[string]int{}}
}

// An attempt is a call, and what it gives if it runs.
type attempt struct {
	tool, arguments string
	status          events.Status
	output          string
}

// work is the nth call of a healthy agent.
func work(n int) attempt {
	outputs := []string{page(1000 + n), "done"}
	return attempt{tool: "work", arguments: strconv.Itoa(n), status: events.OK, output: outputs[n%2]}
}

// someCycle draws calls that never give anything else.
func someCycle(t *rapid.T, shortest int) (cycle []attempt) {
	for i := range rapid.IntRange(shortest, 12).Draw(t, "length") {
		cycle = append(cycle, attempt{
			tool:      rapid.SampledFrom([]string{"read", "fetch"}).Draw(t, "tool"),
			arguments: strconv.Itoa(i),
			status:    rapid.SampledFrom([]events.Status{events.OK, events.Failed}).Draw(t, "status"),
			output:    rapid.SampledFrom([]string{"no", word(i), page(i), page(0)}).Draw(t, "output"),
		})
	}
	return cycle
}

func (r *runtime) send(e events.Event) []events.Command {
	r.ids++
	e.ID = strconv.Itoa(r.ids)
	e.SessionID = "s"
	e.Time = r.clock.Add(r.skews[r.ids])
	if r.conceals {
		e.Conceal()
	}
	return r.folder.Fold(r.policy, &r.state, &e, r.clock.UnixMilli()).Commands
}

// try takes a step with one call, and returns the answer to it.
func (r *runtime) try(agent string, a attempt) events.Command {
	r.steps[agent]++
	step := events.StepNumber(r.steps[agent])
	callID := "call"
	if !r.sameCallID {
		callID = agent + "/" + string(step)
	}
	r.send(events.Event{Type: events.Usage, AgentID: agent, Step: step})
	commands := r.send(events.Event{Type: events.ToolCall, AgentID: agent, Step: step, Await: true, CallID: callID, Tool: a.tool, Arguments: []byte(a.arguments)})
	answer := commands[len(commands)-1]

	result := events.Event{Type: events.ToolResult, CallID: callID, Status: a.status, Output: []byte(strconv.Quote(a.output))}
	if r.namesAgent || r.sameCallID {
		result.AgentID = agent
	}
	if refuses(answer) {
		result.Status = events.Blocked
	}
	if !refuses(answer) || r.reportsBlocks {
		r.send(result)
	}
	return answer
}

func refuses(c events.Command) bool { return c.Action == events.Block || c.Action == events.Stop }

// goRound repeats a cycle until the agent is stopped, and returns what it was told at each step.
func (r *runtime) goRound(agent string, cycle []attempt, betweenSteps func()) (told []string) {
	for i := range 100 {
		betweenSteps()
		answer := r.try(agent, cycle[i%len(cycle)])
		told = append(told, fmt.Sprint(answer.Action, " ", answer.Rule, " ", answer.Streak))
		if answer.Action == events.Stop {
			break
		}
	}
	return told
}

func (r *runtime) pace(gap time.Duration) func() { return func() { r.clock = r.clock.Add(gap) } }

func TestABlockedCallRunsAgainOnlyAfterProgressOrItsSecondChance(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		r := newRuntime(p, someHabits(t))
		stuck := someCycle(t, 1)
		blockedAt := map[attempt]time.Time{}
		ran := map[attempt]bool{}
		a := work(0)
		for i := range 80 {
			r.clock = r.clock.Add(rapid.SampledFrom([]time.Duration{1, 1, 1, 1, 1, 20, 45, 70}).Draw(t, "gap") * time.Second)
			switch choice := rapid.IntRange(0, 11).Draw(t, "choice"); {
			case choice == 11:
				a = work(i)
			case choice > 5:
				a = rapid.SampledFrom(stuck).Draw(t, "call")
			}
			answer := r.try("", a)
			if answer.Action == events.Stop {
				return
			}
			if answer.Action == events.Block {
				blockedAt[a] = r.clock
				continue
			}
			if at, blocked := blockedAt[a]; blocked && r.clock.Sub(at) < time.Minute {
				t.Fatalf("step %d ran %+v, which was blocked %s before", i+1, a, r.clock.Sub(at))
			}
			delete(blockedAt, a)
			if a.status == events.OK && !ran[a] {
				clear(blockedAt)
			}
			ran[a] = true
		}
	})
}

func TestAStuckAgentIsAlwaysStopped(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		r := newRuntime(p, someHabits(t))
		for i := range rapid.IntRange(0, 5).Draw(t, "work") {
			r.try("", work(i))
		}
		told := r.goRound("", someCycle(t, 1), func() {
			r.clock = r.clock.Add(time.Duration(rapid.IntRange(0, 200).Draw(t, "gap")) * time.Second)
		})
		if len(told) > 50 {
			t.Fatalf("it went on for %d steps: %q", len(told), told)
		}
	})
}

func TestAHealthyAgentIsNeverToldAnything(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		r := newRuntime(p, someHabits(t))
		for i := range 100 {
			a := work(i)
			if i%2 == 1 && rapid.Bool().Draw(t, "slips") {
				a.status = events.Failed
			}
			if answer := r.try("", a); answer.Action != events.Allow {
				t.Fatalf("step %d got %+v", i+1, answer)
			}
		}
	})
}

func TestHealthyWorkShiftsTheLadderAndNeverChangesIt(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		cycle := someCycle(t, 1)
		agent := rapid.SampledFrom([]string{"", "stuck"}).Draw(t, "agent")
		siblings := rapid.SampledFrom([]int{0, 1, 3, 70}).Draw(t, "siblings")
		for i := range cycle {
			if agent == "" && siblings > 0 { // a root whose calls succeed would be waiting for them
				cycle[i].status = events.Failed
			}
		}
		alone := newRuntime(p, habits{reportsBlocks: true})
		want := alone.goRound("", cycle, alone.pace(time.Second))

		r := newRuntime(p, someHabits(t))
		for i := range rapid.IntRange(0, 40).Draw(t, "before") {
			r.try(agent, work(i))
		}
		got := r.goRound(agent, cycle, func() {
			r.pace(time.Second)()
			for i := range siblings {
				r.try(word(i), work(r.ids))
			}
		})
		if !slices.Equal(got, want) {
			t.Fatalf("got  %q\nwant %q", got, want)
		}
	})
}

// One call alone is polling when it is slow, so the shortest cycle has two.
func TestACycleGetsTheSameCommandsAtAnySpeed(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		cycle := someCycle(t, 2)
		h := someHabits(t)
		fast, slow := newRuntime(p, h), newRuntime(p, h)
		want := fast.goRound("", cycle, fast.pace(time.Second))
		if got := slow.goRound("", cycle, slow.pace(time.Minute)); !slices.Equal(got, want) {
			t.Fatalf("at 60 s %q\nat 1 s  %q", got, want)
		}
	})
}
