package notify

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/links"
)

// Console is where people reach the console. The zero value gives no links.
type Console struct{ base string }

// NewConsole checks the console's address, which may be empty.
func NewConsole(address string) (Console, error) {
	address = strings.TrimSpace(address)
	if address == "" {
		return Console{}, nil
	}
	base, err := url.Parse(address)
	switch {
	case err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https":
		return Console{}, errors.New("--console-url must look like https://doomstop.example.com")
	case base.User != nil || strings.ContainsAny(address, "?#"):
		return Console{}, errors.New("--console-url goes out with every alert, so it must have no password, query or fragment")
	}
	return Console{base: strings.TrimRight(base.String(), "/")}, nil
}

// link returns a copy of an alert with the addresses of its page and of its sessions.
func (c Console) link(alert *events.Alert) *events.Alert {
	if c.base == "" {
		return alert
	}
	linked := *alert
	linked.URL = c.base + "/" + links.Alert(alert)
	linked.Sessions = slices.Clone(alert.Sessions)
	for i, session := range alert.Sessions {
		linked.Sessions[i].URL = c.base + "/" + links.Session(session.Tenant, session.ID)
	}
	return &linked
}
