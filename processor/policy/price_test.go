package policy

import (
	"fmt"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/prices"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestPrices(t *testing.T) {
	s := parse(t, sample).For("")
	for usage, want := range map[string]string{
		`"model":"my-model","input_tokens":1000000,"cache_read_tokens":500000,"output_tokens":1000`: "1.258 0 false",
		`"model":"openai/gpt-4.1-2025-04-14","input_tokens":1000000`:                                "2 0 false",
		`"model":"unheard-of","output_tokens":1000000`:                                              "25 0 true",
		`"model":"unheard-of","output_tokens":1000000,"cost_usd":0`:                                 "0 0 false",
		`"cost_usd":0.05,"upstream_cost_usd":1`:                                                     "0.05 0 false",
		`"cost_usd":0.05,"upstream_cost_usd":1,"byok":true`:                                         "1.05 1 false",
	} {
		e, err := events.Decode([]byte(`{"type":"usage","session_id":"s","step":1,` + usage + `}`))
		if err != nil {
			t.Fatal(err)
		}
		if c := s.Charge(e); fmt.Sprint(c.Cost, c.BYOK, c.Estimated) != want {
			t.Errorf("%s: %+v, want %s", usage, c, want)
		}
	}
	seeded.Check(t, func(t *rapid.T) {
		tokens, price := rapid.Int64Min(0).Draw(t, "tokens"), rapid.Int64Min(0).Draw(t, "price")
		exact := new(big.Int).Mul(big.NewInt(tokens), big.NewInt(price))
		exact.Div(exact.Add(exact, big.NewInt(500_000)), big.NewInt(1_000_000))
		if got := (prices.Price{Output: events.Money(price)}).Cost(0, tokens, 0, 0); exact.IsInt64() && int64(got) != exact.Int64() || !exact.IsInt64() && got != events.MaxMoney {
			t.Fatalf("got %d, want %s", got, exact)
		}
	})
}
