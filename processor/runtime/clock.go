package runtime

import (
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
)

// clockWarningEvery spaces a worker's warnings about clocks.
const clockWarningEvery = 10 * time.Minute

// checkClock warns of a record whose append time cannot be right. The fleet fold raises an alert for
// what it can see. Only a worker can see a partition that no spend passes, and this machine's clock.
func (w *worker) checkClock(r *stream.Record) {
	now := w.now()
	appended := time.UnixMilli(r.Time)
	latest := time.UnixMilli(w.position.Clock)
	var problem string
	switch {
	case now.Sub(w.clockWarnedAt) < clockWarningEvery:
		return
	case latest.Sub(appended) > fleet.ClockTolerance:
		problem = "a Kafka broker's clock has gone back; check the brokers' clocks"
	case appended.Sub(now) > fleet.ClockTolerance:
		problem = "a Kafka broker's clock is ahead of this machine's; check both"
	default:
		return
	}
	w.clockWarnedAt = now
	w.log.Warn(problem, "offset", r.Offset, "appended", appended.UTC(), "latest", latest.UTC())
}
