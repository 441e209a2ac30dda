// Package receivers turns flags and the receivers file into alert routes.
package receivers

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/schemas/yamlfile"
	"github.com/doomstop/doomstop/sinks/notify"
	"github.com/doomstop/doomstop/sinks/receivers/alertmanager"
	"github.com/doomstop/doomstop/sinks/receivers/pagerduty"
	"github.com/doomstop/doomstop/sinks/receivers/slack"
	"github.com/doomstop/doomstop/sinks/receivers/webhook"
)

const fileVersion = 1

var (
	validName     = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`) // it becomes part of a group's name
	validVariable = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
)

// Spec describes one receiver.
type Spec struct {
	Name yamlfile.Name `yaml:"name"`
	Type string        `yaml:"type"`

	// One of these must be set, so that a forgotten line cannot show a tenant the others' alerts.
	Tenant      yamlfile.Name `yaml:"tenant"`
	AllTenants  bool          `yaml:"all_tenants"`
	MinSeverity string        `yaml:"min_severity"`

	URL       string        `yaml:"url"`
	URLEnv    string        `yaml:"url_env"`
	SecretEnv string        `yaml:"secret_env"`
	Resend    time.Duration `yaml:"resend"`

	secret string // where a flag has given it
}

// Flags are the receivers that the command line names. Each but those in File gets every alert.
type Flags struct {
	File                                  string
	WebhookURL, AlertmanagerURL, SlackURL string
	PagerDutyKey, PagerDutyURL            string
	// ConsoleURL is where the alerts link to.
	ConsoleURL string
}

// Open returns the route to every receiver, without contacting any.
func Open(flags Flags) ([]notify.Route, error) {
	console, err := notify.NewConsole(flags.ConsoleURL)
	if err != nil {
		return nil, err
	}
	specs, err := flags.specs()
	if err != nil {
		return nil, err
	}
	routes, err := Routes(specs)
	for i := range routes {
		routes[i].Console = console
	}
	return routes, err
}

func (f Flags) specs() (specs []Spec, err error) {
	if f.PagerDutyURL != "" && f.PagerDutyKey == "" {
		return nil, errors.New("--pagerduty-url needs the integration's routing key, in DOOMSTOP_PAGERDUTY_KEY")
	}
	if f.File != "" {
		specs, err = Load(f.File)
	}
	for _, spec := range []Spec{
		{Type: "webhook", URL: f.WebhookURL, SecretEnv: "DOOMSTOP_WEBHOOK_SECRET"},
		{Type: "alertmanager", URL: f.AlertmanagerURL},
		{Type: "slack", URL: f.SlackURL},
		{Type: "pagerduty", URL: f.PagerDutyURL, secret: f.PagerDutyKey},
	} {
		if spec.URL != "" || spec.secret != "" {
			spec.Name = yamlfile.Name(spec.Type)
			spec.AllTenants = true
			specs = append(specs, spec)
		}
	}
	return specs, err
}

// Load reads a receivers file.
func Load(path string) ([]Spec, error) {
	var file struct {
		Version   int    `yaml:"version"`
		Receivers []Spec `yaml:"receivers"`
	}
	if err := yamlfile.Read(path, &file); err != nil {
		return nil, fmt.Errorf("cannot read the receivers: %w", err)
	}
	if file.Version > fileVersion {
		return nil, fmt.Errorf("%s has format version %d and this program reads %d; upgrade doomstop", path, file.Version, fileVersion)
	}
	if len(file.Receivers) == 0 {
		return nil, fmt.Errorf("%s lists no receivers; add one under `receivers:`, or leave --receivers out", path)
	}
	for i, spec := range file.Receivers {
		if !validName.MatchString(string(spec.Name)) {
			return nil, fmt.Errorf("%s: receiver %d needs a name of up to 63 letters, digits, dots, dashes and underscores", path, i+1)
		}
	}
	return file.Receivers, nil
}

// Routes checks the receivers and reads their variables, without contacting any.
func Routes(specs []Spec) ([]notify.Route, error) {
	var routes []notify.Route
	for _, spec := range specs {
		route, err := spec.route()
		if slices.ContainsFunc(routes, func(r notify.Route) bool { return r.Name == string(spec.Name) }) {
			err = errors.New("another receiver has this name, and they would share one position; rename it")
		}
		if err != nil {
			return nil, fmt.Errorf("receiver %s: %w", spec.Name, err)
		}
		routes = append(routes, route)
	}
	return routes, nil
}

func (s Spec) route() (route notify.Route, err error) {
	if s.Type == "pagerduty" && s.URL == "" && s.URLEnv == "" {
		s.URL = pagerduty.DefaultURL
	}
	switch {
	case s.AllTenants == (s.Tenant != "") || s.Tenant == "*":
		return route, errors.New("give either tenant: NAME, or all_tenants: true for every alert")
	case !slices.Contains([]string{"", events.Info, events.Warning, events.Critical}, s.MinSeverity):
		return route, errors.New("min_severity must be info, warning or critical")
	case (s.URL == "") == (s.URLEnv == ""):
		return route, errors.New("give either url, or url_env with the name of a variable that holds it")
	case s.SecretEnv != "" && s.Type != "webhook" && s.Type != "pagerduty":
		return route, errors.New("secret_env is for type: webhook or pagerduty")
	case s.Resend != 0 && (s.Type != "alertmanager" || s.Resend < time.Second):
		return route, errors.New("resend is for type: alertmanager, and is at least 1s")
	}
	route = notify.Route{Name: string(s.Name), Tenant: string(s.Tenant), MinSeverity: s.MinSeverity}
	if s.URLEnv != "" {
		if s.URL, err = variable("url_env", s.URLEnv); err != nil {
			return route, err
		}
	}
	route.Address = events.DeriveID(strings.TrimSpace(s.URL))
	route.Receiver, err = s.receiver()
	return route, err
}

func (s Spec) receiver() (notify.Receiver, error) {
	endpoint, err := notify.NewEndpoint(s.URL)
	if err != nil {
		return nil, err
	}
	switch s.Type {
	case "webhook":
		secret, err := variable("secret_env", s.SecretEnv)
		if err != nil {
			return nil, fmt.Errorf("%w; %w", err, webhook.ErrSecret)
		}
		return webhook.New(endpoint, secret)
	case "alertmanager":
		return alertmanager.New(endpoint, cmp.Or(s.Resend, time.Minute)), nil
	case "slack":
		return slack.New(endpoint), nil
	case "pagerduty":
		if s.secret == "" {
			if s.secret, err = variable("secret_env", s.SecretEnv); err != nil {
				return nil, fmt.Errorf("%w; it holds the integration's routing key", err)
			}
		}
		return pagerduty.New(endpoint, strings.TrimSpace(s.secret)), nil
	}
	return nil, errors.New("type must be webhook, alertmanager, slack or pagerduty")
}

// variable quotes name only once it looks like one, since people paste the secret in its place.
func variable(key, name string) (string, error) {
	if !validVariable.MatchString(name) {
		return "", fmt.Errorf("%s must be the name of an environment variable, in capitals and without $", key)
	}
	value := os.Getenv(name)
	if value == "" {
		return "", fmt.Errorf("the variable %s is not set", name)
	}
	return value, nil
}
