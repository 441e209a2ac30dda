package fleet

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events"
)

const (
	// alertGroup is the kind of the subjects that count a tenant's open incidents of one name and severity.
	alertGroup Kind = "group"
	// maxLoud is how many of them are announced one by one. Keys, models and tools are named by
	// agents, so there is no other bound on their alerts.
	maxLoud = 10
	// groupCause is that of the incident which stands for the rest.
	groupCause   = "muted"
	exampleWords = " For example: "
)

// group counts open incidents. One incident of its own stands for all that are Muted.
type group struct {
	Loud  int64 `json:"loud,omitzero"`
	Muted int64 `json:"muted,omitzero"`
	// Example is the muted incident that the group's own quotes, if any.
	Example string `json:"example,omitzero"`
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
		f.speakWithout(s, &in.Alert)
	}
	f.review(s, nil)
}

// refreshExample gives a group the latest figures of a muted incident, unless it quotes another.
func (f *Fold) refreshExample(one *events.Alert) {
	if s := f.groupOf(one); s.Group.Example == "" || s.Group.Example == one.Incident {
		f.speakFor(s, one)
		f.review(s, nil)
	}
}

// speakFor makes a group's own incident count its muted ones, and quote one of them.
func (f *Fold) speakFor(s *subject, one *events.Alert) {
	s.Group.Example = one.Incident
	latest := s.groupReading(one, exampleWords+one.Summary)
	latest.alert.Sessions = one.Sessions
	if in := s.Open[groupCause]; in != nil {
		in.Alert.Sessions = one.Sessions
		f.update(in, latest)
	} else {
		f.fire(s, groupCause, latest, strconv.FormatInt(f.clock, 10), one.Incident)
	}
}

// speakWithout makes a group's own incident neither count nor quote one that has ended.
func (f *Fold) speakWithout(s *subject, gone *events.Alert) {
	in := s.Open[groupCause]
	if in == nil {
		return
	}
	_, example, _ := strings.Cut(in.Alert.Summary, exampleWords)
	example = exampleWords + example
	if s.Group.Example == "" || s.Group.Example == gone.Incident || s.Group.Muted <= 0 {
		s.Group.Example = ""
		in.Alert.Sessions = nil
		example = ""
	}
	latest := s.groupReading(gone, example)
	if s.Group.Muted > 0 {
		f.update(in, latest)
		return
	}
	in.Alert.Summary = "This has ended. " + latest.alert.Summary
	in.Alert.Figures = latest.alert.Figures
	f.resolve(s, groupCause)
}

func (s *subject) groupReading(one *events.Alert, example string) reading {
	whose := "Tenant " + s.Tenant
	if s.Tenant == "" {
		whose = "The fleet"
	}
	return reading{size: max(s.Group.Muted, maxLoud), alert: events.Alert{
		Name:     one.Name,
		Severity: one.Severity,
		Shadow:   one.Shadow,
		Summary:  fmt.Sprintf("%s has %s of this kind beyond those sent one by one.%s", whose, some(s.Group.Muted, "alert"), example),
		Figures:  map[string]events.Number{"grouped_alerts": events.Count(s.Group.Muted)},
	}}
}
