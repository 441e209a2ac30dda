package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
)

// maxExamples is how many sessions an alert names.
const maxExamples = 3

// keepDearest returns the dearest few of some sessions and one more, dearest first. It copies the
// text that it keeps, which may be borrowed from a record.
func keepDearest(dearest []events.AlertSession, one events.AlertSession) []events.AlertSession {
	i := slices.IndexFunc(dearest, func(s events.AlertSession) bool { return s.ID == one.ID && s.Tenant == one.Tenant })
	switch {
	case i >= 0:
	case len(dearest) < maxExamples:
		i = len(dearest)
		dearest = append(dearest, events.AlertSession{Tenant: one.Tenant, ID: strings.Clone(one.ID)})
	case one.Cost > dearest[maxExamples-1].Cost:
		i = maxExamples - 1
		dearest[i] = events.AlertSession{Tenant: one.Tenant, ID: strings.Clone(one.ID)}
	default:
		return dearest
	}
	dearest[i].Cost = max(dearest[i].Cost, one.Cost)
	if one.Tool != "" {
		dearest[i].Tool = one.Tool
	}
	for ; i > 0 && dearest[i].Cost > dearest[i-1].Cost; i-- {
		dearest[i], dearest[i-1] = dearest[i-1], dearest[i]
	}
	return dearest
}

// An example is a session that an alert about a subject would name, and when it last added to it.
type example struct {
	Session events.AlertSession `json:"session"`
	At      int64               `json:"at"`
}

// noteExamples keeps the dearest sessions among those that have added to the subject within a span.
func (s *subject) noteExamples(named []events.AlertSession, clock int64, span time.Duration) {
	type identity struct{ tenant, id string }
	heard := map[identity]int64{}
	var dearest []events.AlertSession
	for _, old := range s.Examples {
		if clock-old.At <= span.Milliseconds() {
			dearest = keepDearest(dearest, old.Session)
			heard[identity{old.Session.Tenant, old.Session.ID}] = old.At
		}
	}
	for _, one := range named {
		dearest = keepDearest(dearest, one)
		heard[identity{one.Tenant, one.ID}] = clock
	}
	s.Examples = s.Examples[:0]
	for _, one := range dearest {
		s.Examples = append(s.Examples, example{Session: one, At: heard[identity{one.Tenant, one.ID}]})
	}
}

func (s *subject) sessions() []events.AlertSession {
	var sessions []events.AlertSession
	for _, e := range s.Examples {
		sessions = append(sessions, e.Session)
	}
	return sessions
}
