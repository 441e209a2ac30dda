package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/apis"
	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/profile"
)

// Upstream is a provider behind the gateway, as the config file describes it.
type Upstream struct {
	URL       string `yaml:"url"`
	APIKeyEnv string `yaml:"api_key_env,omitempty"`
	// APIs and Models narrow the requests that it takes. In a model, * stands for any text.
	APIs             []string      `yaml:"apis,omitempty"`
	Models           []string      `yaml:"models,omitempty"`
	Timeout          time.Duration `yaml:"timeout,omitempty"`
	MaxTokensField   string        `yaml:"max_tokens_field,omitempty"`
	BillsAfterHangup *bool         `yaml:"bills_after_hangup,omitempty"`
	// UncountedPaths pass unmetered, for keys with no budget. In a path, * stands for any text.
	UncountedPaths []string `yaml:"uncounted_paths,omitempty"`
}

// An upstream is an Upstream with its defaults filled in. MaxTokensField stays empty for a
// server that may honour either field, and BillsAfterHangup nil where that is not known.
type upstream struct {
	Upstream
	name      string // its place in the file
	base      *url.URL
	host      profile.Host
	models    *regexp.Regexp   // nil for all
	uncounted []*regexp.Regexp // for each of UncountedPaths
	secret    string
}

func newUpstream(name string, written Upstream, known *profile.Set) (*upstream, error) {
	u := &upstream{Upstream: written, name: name}
	u.Timeout = cmp.Or(u.Timeout, 10*time.Minute)
	var err error
	u.base, err = url.Parse(strings.TrimSpace(u.URL))
	switch {
	case err != nil || u.base.Host == "" || u.base.Scheme != "http" && u.base.Scheme != "https":
		return nil, fmt.Errorf("%s.url must be the provider's base URL, such as https://openrouter.ai/api/v1", name)
	case u.base.User != nil:
		return nil, fmt.Errorf("%s.url must not hold a password; name the key's variable in %[1]s.api_key_env", name)
	case !regexp.MustCompile(`^(?:[A-Za-z_]\w*)?$`).MatchString(u.APIKeyEnv):
		return nil, fmt.Errorf("%s.api_key_env must be the name of an environment variable, without $, and not the key itself", name)
	case u.Timeout < 0:
		return nil, fmt.Errorf("%s.timeout must be positive, such as 10m", name)
	case u.MaxTokensField != "" && !slices.Contains(chat.API{}.Route().CapFields, u.MaxTokensField):
		return nil, fmt.Errorf("%s.max_tokens_field must be max_tokens or max_completion_tokens", name)
	}
	var names []string
	u.base.Path = strings.TrimRight(u.base.Path, "/")
	for _, api := range apis.All() {
		if route := api.Route(); !slices.Contains(names, route.Name) {
			names = append(names, route.Name)
			u.base.Path = strings.TrimSuffix(u.base.Path, route.Paths[0].Pattern)
		}
	}
	for _, api := range u.APIs {
		if !slices.Contains(names, api) {
			return nil, fmt.Errorf("%s.apis has %q; the APIs are %s", name, api, strings.Join(names, ", "))
		}
	}
	if len(u.Models) > 0 {
		u.models = wildcards(u.Models...)
	}
	for _, listed := range u.UncountedPaths {
		if !strings.HasPrefix(listed, "/") {
			return nil, fmt.Errorf("%s.uncounted_paths has %q; each must begin with /, as /images/generations does", name, listed)
		}
		_, path := splitPrefix(listed)
		u.uncounted = append(u.uncounted, wildcards(path))
	}
	u.host = known.Host(u.base.Hostname())
	if !strings.Contains(u.base.Path, "/v1") {
		u.base.Path += u.host.Version
	}
	u.MaxTokensField = cmp.Or(u.MaxTokensField, u.host.CapField)
	u.BillsAfterHangup = cmp.Or(u.BillsAfterHangup, u.host.BillsAfterHangup)
	return u, nil
}

func wildcards(patterns ...string) *regexp.Regexp {
	var choices []string
	for _, pattern := range patterns {
		choices = append(choices, strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*"))
	}
	return regexp.MustCompile("^(?:" + strings.Join(choices, "|") + ")$")
}

// readSecret leaves the secret empty for an upstream that needs none.
func (u *upstream) readSecret() error {
	u.secret = strings.TrimSpace(os.Getenv(u.APIKeyEnv))
	if u.APIKeyEnv != "" && u.secret == "" {
		return fmt.Errorf("the variable that %s.api_key_env names is not set; set it to the provider's key, or leave api_key_env out if the provider needs none", u.name)
	}
	return nil
}

func (u *upstream) speaks(api wire.API) bool {
	return len(u.APIs) == 0 || slices.Contains(u.APIs, api.Route().Name)
}

// upstreamFor returns the first upstream that takes a model in an API.
func (c *Config) upstreamFor(api wire.API, model string) (*upstream, *refusal) {
	for _, u := range c.upstreams {
		if u.speaks(api) && (u.models == nil || u.models.MatchString(model)) {
			return u, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "no_upstream", "no upstream of this gateway takes the model %.64q in the %s API", model, api.Route().Name)
}

// upstreamPassing returns the first upstream that lists a path as uncounted, and how it does.
func (c *Config) upstreamPassing(path string) (_ *upstream, listed string) {
	for _, u := range c.upstreams {
		for i, pattern := range u.uncounted {
			if pattern.MatchString(path) {
				return u, u.UncountedPaths[i]
			}
		}
	}
	return nil, ""
}

// minSecret is the shortest key that is removed from replies. A shorter one is a placeholder,
// such as vLLM's EMPTY, and removing it would damage ordinary text.
const minSecret = 8

// scrub removes the upstream's key from what it says.
func (u *upstream) scrub(text string) string {
	if len(u.secret) < minSecret {
		return text
	}
	return strings.ReplaceAll(text, u.secret, "[redacted]")
}
