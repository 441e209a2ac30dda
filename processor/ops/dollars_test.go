package ops

import (
	"testing"

	"github.com/doomstop/doomstop/events"
)

func TestDollarsAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"20": "20", " $20 ": "20", "$ 2.50": "2.5", "1,000": "1000", "$12,345,678.90": "12345678.9",
		"1,50": "", "0,500": "", "1,0000": "", "1.000,50": "", ",100": "", "-5": "", "$": "", "$$5": "", "€5": "",
	} {
		var d Dollars
		got := ""
		if d.UnmarshalText([]byte(typed)) == nil {
			got = events.Money(d).String()
		}
		if got != want {
			t.Errorf("%q is read as %q, want %q", typed, got, want)
		}
	}
}
