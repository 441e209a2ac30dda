package fleet

import (
	"fmt"
	"strconv"

	"github.com/doomstop/doomstop/events"
)

const (
	// alertGroup is the kind of the subjects that count a tenant's open incidents of one name and severity.
	alertGroup Kind = "group"
	// maxLoud is how many of them are announced one by one. Keys, models and tools are named by
	// agents, so there is no other bound on their alerts.
	maxLoud = 10
)

// group counts open incidents. One incident of its own stands for all that are Muted.
type group struct {
	Loud  int64 `json:"loud,omitzero"`
	Muted int64 `json:"muted,omitzero"`
}

// voice says how an incident counts in its group. Those of version 1 do not, and are loud.
type voice string

const (
	loud  voice = "loud"
	muted voice = "muted"
)

func (f *Fold) groupOf(a *events.Alert) *subject {
	s := f.find(Subject{Kind: alertGroup, Account: events.Account{Tenant: a.Tenant}, Name: a.Name + " " + a.Severity})
	s.Heard = f.clock
	return s
}

// join counts a new incident, and mutes it if its group is full.
func (f *Fold) join(in *incident) {
	s := f.groupOf(&in.Alert)
	if s.Group.Loud < maxLoud {
		in.Voice = loud
		s.Group.Loud++
	} else {
		in.Voice = muted
		s.Group.Muted++
		f.speakFor(s, &in.Alert)
	}
	f.review(s, nil)
}

// leave undoes join.
func (f *Fold) leave(in *incident) {
	if in.Voice == "" {
		return
	}
	s := f.groupOf(&in.Alert)
	if in.Voice == loud {
		s.Group.Loud--
	} else {
		s.Group.Muted--
		f.speakFor(s, &in.Alert)
	}
	f.review(s, nil)
}

// speakFor keeps a group's own incident in step with its muted ones, of which one has just come or gone.
func (f *Fold) speakFor(s *subject, one *events.Alert) {
	const cause = "muted"
	if s.Group.Muted <= 0 {
		if s.Open[cause] != nil {
			f.resolve(s, cause)
		}
		return
	}
	whose := "Tenant " + s.Tenant
	if s.Tenant == "" {
		whose = "The fleet"
	}
	latest := reading{size: max(s.Group.Muted, maxLoud), alert: events.Alert{
		Name:     one.Name,
		Severity: one.Severity,
		Summary:  fmt.Sprintf("%s has %s of this kind beyond those sent one by one. For example: %s", whose, some(s.Group.Muted, "alert"), one.Summary),
		Figures:  map[string]events.Number{"grouped_alerts": events.Count(s.Group.Muted)},
		Sessions: one.Sessions,
	}}
	if in := s.Open[cause]; in != nil {
		f.update(in, latest)
	} else {
		f.fire(s, cause, latest, strconv.FormatInt(f.clock, 10), one.Incident)
	}
}
