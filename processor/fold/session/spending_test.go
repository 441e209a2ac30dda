package session

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

// A spender folds usage into one session, through its stored form.
type spender struct {
	t      rapid.TB
	policy *policy.Policy
	stored []byte
}

func newSpender(t rapid.TB) *spender {
	p, err := policy.Parse("policy", "max_cost_usd: off\nmax_steps: off")
	if err != nil {
		t.Fatal(err)
	}
	return &spender{t: t, policy: p}
}

func (s *spender) use(hour int64, fields string) {
	var state State
	e, err := events.Decode([]byte(`{"type":"usage","session_id":"s","step":1,` + fields + `}`))
	if err != nil || state.Decode(s.stored) != nil {
		s.t.Fatal(fields, err)
	}
	new(Folder).Fold(s.policy, &state, e, hour*hourMillis)
	s.stored = state.Encode(nil)
}

func (s *spender) lines() (lines []SpendLine) {
	var row Row
	data, err := RowOf(s.stored)
	if err != nil || row.Decode(data) != nil {
		s.t.Fatal("the row cannot be read", err)
	}
	for line := range row.Spending() {
		lines = append(lines, *line)
	}
	return lines
}

func TestASessionKeepsItsSpendByHourKeyAndModel(t *testing.T) {
	type name struct {
		hour         int64
		keyID, model string
	}
	seeded.Check(t, func(t *rapid.T) {
		s := newSpender(t)
		want := map[name]int64{}
		hour := int64(1)
		for range rapid.IntRange(1, 20).Draw(t, "events") {
			hour += rapid.Int64Range(0, 1).Draw(t, "hours")
			names := rapid.SampledFrom([]string{"a", "b"})
			n := name{hour: hour, keyID: names.Draw(t, "key"), model: names.Draw(t, "model")}
			dollars := rapid.Int64Range(1, 500).Draw(t, "dollars")
			s.use(hour, fmt.Sprintf(`"key_id":%q,"model":%q,"cost_usd":%d,"output_tokens":%d`, n.keyID, n.model, dollars, dollars))
			want[n] += dollars
		}
		lines := s.lines()
		for _, line := range lines {
			dollars := want[name{hour: line.Hour, keyID: line.KeyID, model: line.Model}]
			if line.Spent != dollars*int64(events.Dollar) || line.Tokens.Output != dollars || len(lines) != len(want) {
				t.Fatalf("got %+v, want %v", lines, want)
			}
		}
	})
}

func TestASecondReportOfAResponseAddsOnlyItsNewTokens(t *testing.T) {
	s := newSpender(t)
	s.use(1, `"response_id":"r","model":"m","cost_usd":1,"input_tokens":100,"cache_read_tokens":60,"output_tokens":1`)
	s.use(1, `"response_id":"r","model":"m","cost_usd":2,"input_tokens":100,"cache_read_tokens":60,"output_tokens":30`)
	s.use(1, `"response_id":"q","model":"m","cost_usd":1`)
	s.use(1, `"response_id":"q","model":"m","cost_usd":1,"input_tokens":10,"cache_write_tokens":4,"output_tokens":5`)
	want := policy.TokenCounts{Input: 110, Output: 35, CacheRead: 60, CacheWrite: 4}
	if lines := s.lines(); len(lines) != 1 || lines[0].Tokens != want || lines[0].Spent != int64(3*events.Dollar) {
		t.Errorf("got %+v", lines)
	}
}

func TestALongSessionKeepsItsLatestHours(t *testing.T) {
	s := newSpender(t)
	const hours = 1000
	for hour := range int64(hours) {
		s.use(hour+1, `"model":"m","cost_usd":1`)
	}
	lines := s.lines()
	if len(lines) < 7*24 || len(lines) == hours || lines[0].Hour != hours || lines[len(lines)-1].Hour != int64(hours-len(lines)+1) {
		t.Errorf("it has %d lines, from %+v", len(lines), lines[0])
	}
}
