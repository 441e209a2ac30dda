package session

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// A run may be reported twice, by its hooks and by a gateway. The gateway's steps, calls and usage
// count, since its ledger waits for them. The hook's turns count, since only it knows who sent a prompt.

// gatewayLeewayMillis is how long before a prompt a gateway may last have been heard, and still be
// taken to report it.
const gatewayLeewayMillis = 60_000

// ways is what a session knows of its two reporters.
type ways struct {
	gatewayAt  int64 // the time of the gateway's latest event, or 0
	hookTurnAt int64 // and of the hook's latest turn of the root
	hookAhead  bool  // the gateway has not reported that turn yet
}

// seenByAnotherWay reports whether the event at hand tells what the other reporter tells too.
func (f *Folder) seenByAnotherWay() bool {
	w, e := &f.s.ways, f.e
	at := max(1, f.at)
	if f.clock > 0 {
		at = min(at, f.clock) // the hook's machine may be fast
	}
	rootTurn := e.Type == events.Turn && e.AgentID == ""
	switch {
	case e.Via == events.ViaGateway:
		w.gatewayAt = max(w.gatewayAt, at)
		if !rootTurn || !w.hookAhead {
			return false
		}
		w.hookAhead = false
		return true
	case e.Via != events.ViaHook:
		return false
	case rootTurn:
		w.hookTurnAt = at
		w.hookAhead = true
		return false
	case e.Type == events.Compaction && e.AgentID == "", e.Type == events.SessionEnd:
		return false // which counts once however often it is told
	}
	// A session can be resumed without its gateway. The hook's events then count again.
	return w.gatewayAt != 0 && w.gatewayAt >= w.hookTurnAt-gatewayLeewayMillis
}

func (w *ways) walk(c *codec.Codec) {
	c.Ints(&w.gatewayAt, &w.hookTurnAt)
	c.Bools(&w.hookAhead)
}
