package gateway

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
)

//go:embed providers.yaml
var providersFile []byte

// upstreamKeyVariable holds the key of an upstream that is given as a URL.
const upstreamKeyVariable = "DOOMSTOP_UPSTREAM_KEY"

// ConfigFor returns the config of a gateway that has no file, and so only keys that are made at run
// time. Each upstream is a provider's name or a base URL.
func ConfigFor(upstreams []string) (*Config, error) {
	var providers map[string]Upstream
	if err := yaml.UnmarshalWithOptions(providersFile, &providers, yaml.Strict()); err != nil {
		return nil, err
	}
	c := &Config{}
	for i, name := range upstreams {
		u, named := providers[strings.ToLower(name)]
		switch {
		case named && strings.TrimSpace(os.Getenv(u.APIKeyEnv)) == "":
			return nil, fmt.Errorf("set %s to your key for %s", u.APIKeyEnv, name)
		case named:
		case !strings.Contains(name, "://"):
			return nil, fmt.Errorf("give a base URL, or one of %s", strings.Join(slices.Sorted(maps.Keys(providers)), ", "))
		case i < len(upstreams)-1:
			return nil, errors.New("a URL takes every request, so give only one, and give it last")
		default:
			u.URL = name
			if os.Getenv(upstreamKeyVariable) != "" {
				u.APIKeyEnv = upstreamKeyVariable
			}
		}
		if len(upstreams) == 1 { // most providers also speak the APIs of others
			u.APIs = nil
		}
		c.Upstreams = append(c.Upstreams, u)
	}
	return c, c.resolve()
}
