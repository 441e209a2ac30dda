package ledger

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// demandSpan is half of how long demand is remembered. So a spare outlasts the failover of a processor.
const demandSpan = 15 * time.Second

// demand is what a key's requests have lately needed, in the present span and the one before.
type demand struct {
	since         time.Time
	present, last use
}

type use struct{ peak, spent events.Money }

func (d *demand) at(now time.Time) *demand {
	age := now.Sub(d.since)
	if age < demandSpan {
		return d
	}
	d.last = d.present
	if age >= 2*demandSpan {
		d.last = use{}
	}
	d.present = use{}
	d.since = now
	return d
}

// reach notes how much requests need at one moment.
func (d *demand) reach(level events.Money) { d.present.peak = max(d.present.peak, level) }

// spare is enough for twice as many requests at once, and for spending on as before.
func (d *demand) spare() events.Money {
	return 2*max(d.present.peak, d.last.peak) + d.present.spent + d.last.spent
}
