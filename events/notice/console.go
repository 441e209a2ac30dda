package notice

import (
	"errors"
	"net/url"
	"strings"
)

// Console checks the console's address, which may be empty, and returns it with no slash at its end.
// An error goes after the name of the setting.
func Console(address string) (string, error) {
	address = strings.TrimSpace(address)
	if address == "" {
		return "", nil
	}
	base, err := url.Parse(address)
	switch {
	case err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https":
		return "", errors.New("must look like https://doomstop.example.com")
	case base.User != nil || strings.ContainsAny(address, "?#"):
		return "", errors.New("goes out with every alert and stop, so it must have no password, query or fragment")
	}
	return strings.TrimRight(base.String(), "/"), nil
}
