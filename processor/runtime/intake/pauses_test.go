package intake

import (
	"reflect"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/test/rig"
)

func noticeRecord(text string) *stream.Record {
	return &stream.Record{Headers: []stream.Header{{Key: "doomstop-pause", Value: []byte(text)}}}
}

const (
	pauseNotice = `{"version":3,"tenant":"acme","tool":"fetch","calls":"*","retry_at":50,"until":90,"evidence":"","seq":1}`
	endNotice   = `{"version":3,"tenant":"acme","tool":"fetch","calls":"*","until":90,"evidence":"","seq":2,"ended":true,"sessions":[["acme","s"]]}`
)

var callOfFetch = events.Event{Type: events.ToolCall, Tenant: "acme", Tool: "fetch"}

func TestAPauseThatIsSentAgainAfterItsEndStaysEnded(t *testing.T) {
	var p Pauses
	for i, notice := range []string{pauseNotice, endNotice, pauseNotice} {
		_, err := p.Read(noticeRecord(notice), 10)
		rig.Must(t, err)
		rig.Must(t, p.Decode(p.Encode(10)))
		under, _ := p.On(&callOfFetch, &admin.Entry{}, 10, 0)
		rig.Equal(t, len(under) == 1, i == 0)
	}
	rig.Equal(t, len(p.Encode(90)), 0)
}

func FuzzNotice(f *testing.F) {
	for _, seed := range []string{pauseNotice, endNotice, `{"version":99}`, "{"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var p, restored Pauses
		if _, err := p.Read(noticeRecord(text), 10); err != nil {
			return
		}
		want, _ := p.On(&callOfFetch, &admin.Entry{}, 10, 0)
		rig.Must(t, restored.Decode(p.Encode(10)))
		if got, _ := restored.On(&callOfFetch, &admin.Entry{}, 10, 0); !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v was restored as %+v", want, got)
		}
	})
}
