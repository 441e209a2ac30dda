package sinks

import (
	"errors"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

func TestADeadLetterKnowsItsTenant(t *testing.T) {
	for value, want := range map[string]string{
		`{"type":"nope","tenant":"acme"}`:   "acme",
		"\ufeff" + `{"tenant":7}`:           "7",
		`{"tenant":"zeta","tenant":"acme"}`: "acme",
		`{"arguments":{"tenant":"acme"}}`:   "default",
		`{"tenant":null}`:                   "default",
		`{"tenant":"acme","output":"cut of`: "acme",
		`{"output":"cut of`:                 "",
		`{"tenant":["acme"]}`:               "",
		"\xff not JSON":                     "",
		`{"output":"` + strings.Repeat("x", 1<<20) + `","tenant":"acme"}`: "acme",
	} {
		letter := DeadLetter("doomstop.events", 0, &stream.Record{Value: []byte(value)}, errors.New("bad"))
		if dead, err := DecodeDead(letter.Value); err != nil || dead.Tenant != want {
			t.Errorf("%.40s: got %q (%v), want %q", value, dead.Tenant, err, want)
		}
	}
	for letter, want := range map[string]string{
		`{"version":1,"topic":"d.events","value":"{\"tenant\":\"acme\"}"}`: "acme",
		`{"version":1,"topic":"d.control","value":"{\"kind\":\"alert\"}"}`: "",
	} {
		if dead, err := DecodeDead([]byte(letter)); err != nil || dead.Tenant != want {
			t.Errorf("%s: got %q (%v), want %q", letter, dead.Tenant, err, want)
		}
	}
}
