package admin

import (
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

func FuzzEntries(f *testing.F) {
	const install = `{"version":1,"token":"T","kind":"install","events":[0],"totals":[0]}`
	for _, entry := range []string{
		`{"version":1,"token":"x","kind":"resume","sessions":[{"tenant":"a","session_id":"s"}],"amount_usd":1.5}`,
		`{"version":2,"token":"x","kind":"upgrade","basis":{"rules":2,"defaults":"max_steps: 9"}}`,
		`{"version":2,"token":"x","kind":"adjust","tenant":"a","change_nano_usd":-5,"day":"2026-11-12T00:00:00Z"}`,
		`{"version":2,"token":"x","kind":"accept","skips":[0]}`,
	} {
		f.Add(install, entry)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		log := New(nil, stream.Names(""), hclog.NewNullLogger())
		for offset, value := range []string{first, second} {
			_ = log.receive(&stream.Record{Offset: int64(offset), Value: []byte(value)})
		}
		for _, e := range log.Entries() {
			if e.Policy == nil || log.Installation().Kind != Install {
				t.Fatalf("%+v took effect with no policy, or before an install", e)
			}
			e.Subject()
			e.Orders(0, len(log.Installation().Events))
		}
	})
}
