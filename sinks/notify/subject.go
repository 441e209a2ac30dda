package notify

import (
	"iter"

	"github.com/doomstop/doomstop/events"
)

// Subject yields what an alert is about, such as its tenant and tool, under the names that
// the control record uses. Fields that are not set are left out.
func Subject(alert *events.Alert) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, field := range [][2]string{
			{"tenant", alert.Tenant}, {"key_id", alert.KeyID}, {"tool", alert.Tool},
			{"model", alert.Model}, {"limit_source", alert.LimitSource},
		} {
			if field[1] != "" && !yield(field[0], field[1]) {
				return
			}
		}
	}
}

// Describe names one of an alert's sessions, with its tool and cost, in a line that is safe to print.
func Describe(alert *events.Alert, session events.AlertSession) string {
	line := "Session " + session.ID
	if session.Tenant != alert.Tenant {
		line += " of tenant " + session.Tenant
	}
	if session.Tool != "" {
		line += ", tool " + session.Tool
	}
	return events.Printable(line + ", " + session.Cost.USD())
}
