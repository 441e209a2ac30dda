package events

import (
	"math/rand/v2"
	"testing"
)

func TestActionsAreFoundWhereTheirPatternsMatch(t *testing.T) {
	pieces := []string{"`", "```", "<", "<a", ">", "{", `"`, " ", "\n", "a", "é", "\xff", "Action", " input", ":", "(", ".", "step", "iteration", "#", "7", "observation 12"}
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		var text []byte
		for range random.IntN(9) {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		want := append(actionStart.FindIndex(text), -1)[0]
		if got := findActionStart(text); got != want || hasStepNumber(text) != stepNumber.Match(text) {
			t.Fatalf("%q: found %d, want %d, and a step number: %t", text, got, want, hasStepNumber(text))
		}
	}
}
