package events

import (
	"strconv"
	"testing"
)

func TestTwoRepliesHoldOneActionIfOnlyTheirThoughtsDiffer(t *testing.T) {
	action := func(text string) WrittenAction {
		e := &Event{Type: Text, Text: []byte(strconv.Quote(text))}
		whole := new(Outcomes).Action(e)
		e.Conceal()
		if concealed := new(Outcomes).Action(e); concealed != whole {
			t.Errorf("%q holds %+v, and once concealed %+v", text, whole, concealed)
		}
		return whole
	}
	for _, c := range []struct {
		one, other string
		same       bool
	}{
		{"I will look.\n```\nls\n```", "Once more.\n```\nls\n```", true},
		{"I will look.\n```\nls a\n```", "I will look.\n```\nls b\n```", false},
		{"<think>a</think>run(1)<done>", "<think>b</think>run(1)<done>", true},
		{"<think>a</think>Yes.", "<think>b</think>Yes.", false},
		{`{"next_goal":"a","step":1,"do":2}`, `{"next_goal":"b","step":2,"do":2}`, true},
		{`{"command":"touch a b"}`, `{"command":"touch c d"}`, false},
		{`{"thought":"a","tool":"f"}`, `{"thought":"b","tool":"f"}`, true},
		{"Thought 1: a\nAction 1: Search[x]", "Thought 2: b\nAction 2: Search[x]", true},
		{"<code>\n# first try\nf()\n</code>", "<code>\n# once more\nf()\n</code>", true},
		{"It gave {'e': 1}.\n```\nf()\n```", "It gave {'e': 2}.\n```\nf()\n```", true},
		{"Attempt 1: fetch it", "Attempt 2: fetch it", true},
		{"Here is part 1.", "Here is part 2.", false},
		{"<b>Story</b> one thing", "<b>Story</b> another", false},
	} {
		one, other := action(c.one), action(c.other)
		if same := one.Hash != 0 && one.Hash == other.Hash; same != c.same {
			t.Errorf("%q and %q hold one action: %t", c.one, c.other, same)
		}
	}
}
