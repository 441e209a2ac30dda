package questions

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestMessagesArriveWholeThoughTheirPiecesMingleAndRepeat(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		messages := rapid.SliceOfNDistinct(rapid.StringN(1, 40, -1), 1, 4, rapid.ID).Draw(t, "messages")
		var pieces [][]stream.Record
		missing := map[string]bool{}
		for _, message := range messages {
			pieces = append(pieces, split("q", []byte(message), 7))
			missing[message] = true
		}
		var j joiner
		sent := make([]int, len(messages))
		send := func(i, piece int) {
			if got := j.add(&pieces[i][piece]); got != nil && string(got) != messages[i] {
				t.Fatalf("got %q, want %q", got, messages[i])
			} else if got != nil {
				delete(missing, messages[i])
			}
			sent[i] = max(sent[i], piece+1)
		}
		for range 30 {
			i := rapid.IntRange(0, len(messages)-1).Draw(t, "sender")
			send(i, rapid.IntRange(0, min(sent[i], len(pieces[i])-1)).Draw(t, "piece"))
			if j.add(&stream.Record{Value: []byte("not ours")}) != nil {
				t.Fatal("a record with no header made a message")
			}
		}
		for i := range messages {
			for sent[i] < len(pieces[i]) {
				send(i, sent[i])
			}
		}
		if len(missing) > 0 {
			t.Fatalf("%v never came", missing)
		}
	})
}
