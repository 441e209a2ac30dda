package console

import (
	"cmp"
	"fmt"
	"html/template"
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/links"
	"github.com/doomstop/doomstop/processor/ops"
)

// link is a relative address with parameters, given as names and values in turn. Empty ones are left out.
func link(path string, pairs ...any) template.URL { return relink(path, nil, pairs...) }

// relink is link that begins with the parameters of a request.
func relink(path string, current url.Values, pairs ...any) template.URL {
	values := url.Values{}
	maps.Copy(values, current)
	values.Del("done")
	for i := 0; i < len(pairs); i += 2 {
		values.Set(fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1]))
	}
	maps.DeleteFunc(values, func(_ string, given []string) bool { return given[0] == "" })
	return template.URL(links.Address(path, values))
}

// A tab is one of a few views of a page.
type tab struct {
	Name    string
	Link    template.URL
	Current bool
}

// tabs returns a tab for each value of a parameter. The choices are values and their names in turn.
func tabs(path string, values url.Values, parameter, current string, choices ...string) []tab {
	var all []tab
	for i := 0; i < len(choices); i += 2 {
		all = append(all, tab{
			Name:    choices[i+1],
			Link:    relink(path, values, parameter, choices[i], "cursor", ""),
			Current: choices[i] == current,
		})
	}
	return all
}

func span(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", max(0, d/time.Second))
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

// sentence makes one of an error's text, which begins with an English word.
func sentence(text string) string {
	if strings.HasPrefix(text, "why ") {
		text = "the reason " + strings.TrimPrefix(text, "why ")
	}
	return strings.ToUpper(text[:1]) + text[1:] + "."
}

// notice says what an action did. An address gives only its name, so that a link cannot put words on the page.
func notice(done string) string {
	switch done {
	case "stop":
		return "The session is stopped until an operator resumes it."
	case "resume":
		return "The session's stops are lifted."
	case "resume-tool":
		return "The listed stops are lifted, and their sessions are resumed unless something else holds them."
	case "limit-key":
		return "The key's limit is changed."
	case "revoke-key":
		return "The key is revoked."
	case "verdict":
		return "The verdict is recorded."
	case "apply-proposal":
		return "The change is applied."
	case "take-back":
		return "The grant is taken back."
	case "grant":
		return "The credit is granted."
	}
	return ""
}

func stateName(s ops.Session) string {
	switch {
	case s.State == ops.Running && s.Ended:
		return "ended"
	case s.State == ops.AgentStopped:
		return "sub-agent stopped"
	case s.State == ops.Observed && s.Latest.Shadow && s.Latest.Action != events.Observe:
		return "would " + string(s.Latest.Action)
	}
	return string(s.State)
}

// A cause is why a session is in its state: a rule or a cap, and a few words.
type cause struct {
	Name, Detail string
	Evidence     string
}

func reason(s ops.Session) cause {
	switch {
	case s.State == ops.Held:
		return cause{Name: string(events.BudgetExhausted), Detail: payer(s.HeldBy.Account) + " has no credit left"}
	case len(s.Stops) > 0:
		stop := s.Stops[0]
		c := cause{Name: cmp.Or(stop.Rule, string(stop.Reason)), Evidence: stop.Evidence}
		if stop.By != "" {
			c.Detail = stop.By + ": " + stop.Why
		} else if stop.AgentID != "" {
			c.Detail = "in " + stop.AgentID
		}
		return c
	}
	latest := cause{Name: cmp.Or(s.Latest.Rule, string(s.Latest.Reason)), Evidence: s.Latest.Evidence}
	if s.Resumed.By != "" {
		latest.Detail = "resumed by " + s.Resumed.By
	} else if s.State == ops.Running && latest.Name != "" {
		latest.Detail = "no longer active"
		if s.Recovered {
			latest.Detail = "recovered"
		}
	}
	return latest
}

// sessionCost does not call a session free that reported no usage.
func sessionCost(s ops.Session) string {
	switch {
	case s.Cost == 0 && s.Tokens == 0 && s.Steps > 0:
		return "unknown"
	case s.Estimated:
		return "~" + s.Cost.USD()
	}
	return s.Cost.USD()
}

func account(tenant, keyID string) string {
	if keyID == "" {
		return tenant
	}
	return tenant + " / " + keyID
}

// payer names an account that may be a team's, or for one model.
func payer(a events.Account) string {
	name := account(a.Tenant, a.KeyID)
	if a.Shared {
		name += " together"
	}
	if a.Model != "" {
		name += " on " + a.Model
	}
	return name
}

// grantLink is the page on which an account is granted credit.
func grantLink(a events.Account) template.URL {
	shared := ""
	if a.Shared {
		shared = "true"
	}
	return link("grant", "tenant", a.Tenant, "key_id", a.KeyID, "shared", shared, "model", a.Model)
}

// usedPercent is the share of a budget that is spent, at most 100.
func usedPercent(b ops.Budget) float64 {
	if b.Limit == nil {
		return 0
	}
	if b.Spent >= *b.Limit {
		return 100
	}
	return rounded(100 * float64(b.Spent) / float64(*b.Limit))
}

// alertLink leads to the page on which an alert is looked into.
func alertLink(a *events.Alert) template.URL { return template.URL(links.Alert(a)) }
