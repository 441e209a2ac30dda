package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/notice"
	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/schemas/yamlfile"
)

const configVersion = 1

// Config is the gateway's file. LoadConfig checks it and fills in the defaults.
type Config struct {
	Version int `yaml:"version,omitempty"`
	// A request goes to the first of Upstreams that takes it, or else to Upstream.
	Upstream  *Upstream  `yaml:"upstream,omitempty"`
	Upstreams []Upstream `yaml:"upstreams,omitempty"`

	DefaultMaxTokens int64         `yaml:"default_max_tokens,omitempty"`
	ImageTokens      int64         `yaml:"image_tokens,omitempty"`
	ContextTokens    int64         `yaml:"context_tokens,omitempty"`
	MaxBuffered      int           `yaml:"max_buffered_requests,omitempty"`
	MaxInFlightMiB   int64         `yaml:"max_in_flight_mib,omitempty"`
	AwaitTimeout     time.Duration `yaml:"await_timeout,omitempty"`
	// ConsoleURL is where the notice of a stop links to.
	ConsoleURL string `yaml:"console_url,omitempty"`
	// MaxUnconfirmed is read only to say that it is gone.
	MaxUnconfirmed any `yaml:"max_unconfirmed_usd,omitempty"`

	// Profiles go before the built-in ones.
	Profiles *profile.Lists `yaml:"profiles,omitempty"`

	Keys []Key `yaml:"keys"`

	path      string // empty if it came from no file
	known     *profile.Set
	reader    *wire.Reader
	upstreams []*upstream
	keys      keys.Filed
}

// LoadConfig reads a config file.
func LoadConfig(path string) (*Config, error) {
	c, err := readConfig(path, yaml.CommentMap{})
	if err != nil {
		return nil, err
	}
	if err := c.resolve(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c.path = path
	return c, nil
}

func readConfig(path string, comments yaml.CommentMap) (*Config, error) {
	var c Config
	if err := yamlfile.Read(path, &c, yaml.CommentToMap(comments)); err != nil {
		return nil, fmt.Errorf("cannot read the gateway's config: %w", err)
	}
	return &c, nil
}

func (c *Config) resolve() error {
	if c.Version > configVersion {
		return fmt.Errorf("the format version is %d and this program reads %d; upgrade doomstop", c.Version, configVersion)
	}
	if c.MaxUnconfirmed != nil {
		return errors.New("max_unconfirmed_usd is gone, because gateways now share each limit exactly; delete the line")
	}
	c.ContextTokens = cmp.Or(c.ContextTokens, 1_050_000)
	c.MaxBuffered = cmp.Or(c.MaxBuffered, 10_000)
	c.MaxInFlightMiB = cmp.Or(c.MaxInFlightMiB, 256)
	c.AwaitTimeout = cmp.Or(c.AwaitTimeout, 2*time.Second)
	if c.AwaitTimeout < 0 {
		return errors.New("await_timeout must be positive, such as 500ms")
	}
	var err error
	if c.ConsoleURL, err = notice.Console(c.ConsoleURL); err != nil {
		return fmt.Errorf("console_url %w", err)
	}
	if c.known, err = profile.With(*cmp.Or(c.Profiles, &profile.Lists{})); err != nil {
		return err
	}
	c.reader = wire.NewReader(c.known)
	return cmp.Or(
		inRange("default_max_tokens", cmp.Or(c.DefaultMaxTokens, 1), wire.MaxOutputTokens),
		inRange("image_tokens", cmp.Or(c.ImageTokens, 1), wire.MaxOutputTokens),
		inRange("context_tokens", c.ContextTokens, wire.MaxOutputTokens),
		inRange("max_buffered_requests", int64(c.MaxBuffered), ledger.MaxBuffer),
		inRange("max_in_flight_mib", c.MaxInFlightMiB, 1<<20),
		c.resolveUpstreams(),
		c.resolveKeys(),
	)
}

func inRange(name string, value, limit int64) error {
	if value < 1 || value > limit {
		return fmt.Errorf("%s must be from 1 to %d", name, limit)
	}
	return nil
}

func (c *Config) resolveUpstreams() error {
	add := func(name string, written Upstream) error {
		u, err := newUpstream(name, written, c.known)
		c.upstreams = append(c.upstreams, u)
		return err
	}
	for i, written := range c.Upstreams {
		if err := add(fmt.Sprintf("upstreams[%d]", i), written); err != nil {
			return err
		}
	}
	switch {
	case c.Upstream != nil:
		return add("upstream", *c.Upstream)
	case len(c.upstreams) == 0:
		return add("upstream", Upstream{}) // says what is missing
	}
	return nil
}
