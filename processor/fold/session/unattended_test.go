package session

import (
	"strings"
	"testing"

	"github.com/doomstop/doomstop/processor/policy"
)

// History is folded on the defaults that were recorded with it.
func TestEarlierDefaultsKeepTheirOneCapOnCost(t *testing.T) {
	basis := policy.Version1()
	basis.Rules = 2
	earlier, err := basis.Parse("policy", "")
	must(t, err)
	s := &story{t: t, policy: earlier}
	for range 10 {
		s.play(`usage "cost_usd":5`)
	}
	s.play("turn human")
	want := []string{"step 9 observe max_cost", "step 10 stop    max_cost, final response", "step 10 stop    max_cost, final response", ""}
	if got := s.said.String(); got != strings.Join(want, "\n") {
		t.Errorf("got\n%s", got)
	}
}
