package gateway

import (
	"cmp"
	"strings"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
)

// A tool that a history declares stays in force when the provider stores that history, though
// later requests do not show it. So a stored history is taken to hold a hosted tool, unless this
// gateway has seen all of it.

type storedKey struct {
	key events.Account
	id  string
}

func (x *exchange) storedKey(id string) storedKey {
	return storedKey{x.key, strings.Clone(identifier(wire.StoredID(id)))}
}

func (x *exchange) continuesPlainHistory() bool {
	return x.request.Continues == "" || x.g.plainHistories.Contains(x.storedKey(x.request.Continues))
}

func (a *ask) presumesStoredTools() bool {
	canLimit := a.x.request.Demand.Hosted.SharedField != "" && !a.quirks.noToolLimit
	return canLimit && a.budgeted() && !a.x.continuesPlainHistory()
}

// noteStoredHistory remembers that a reply ends a history with no hosted tool.
func (a *ask) noteStoredHistory() {
	x := a.x
	hosted := &x.request.Demand.Hosted
	if hosted.SharedField == "" || a.reply.ID == "" {
		return
	}
	key := x.storedKey(cmp.Or(x.request.Conversation(), a.reply.ID))
	if x.continuesPlainHistory() && !hosted.InHistory() {
		x.g.plainHistories.Add(key, struct{}{})
	} else {
		x.g.plainHistories.Remove(key)
	}
}
