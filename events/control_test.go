package events

import (
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func TestControlRecordsSurviveEncoding(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text, at := rapid.StringN(1, 20, -1).Draw(t, "text"), time.UnixMilli(rapid.Int64Range(1, 1e13).Draw(t, "time")).UTC()
		step := rapid.SampledFrom([]Step{Step(text), "7", "007", "-0", "9007199254740993"}).Draw(t, "step")
		amount := Money(rapid.Int64Min(0).Draw(t, "amount"))
		for _, want := range []Control{
			{Command: &Command{Kind: KindCommand, ID: DeriveID(text), Tenant: text, Step: step, Total: amount.Number(), Cost: amount, AllowFinalResponse: new(false), Time: at}},
			{Alert: &Alert{Kind: KindAlert, ID: DeriveID(text), Summary: text, Figures: map[string]Number{text: amount.Number()}, Since: at, Time: at}},
		} {
			data, err := want.Encode()
			if got, err2 := DecodeControl(data); err != nil || err2 != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s: %v, %v", data, err, err2)
			}
		}
		if DeriveID(text, "") == DeriveID("", text) {
			t.Fatal("the parts of a cause run together")
		}
	})
}
