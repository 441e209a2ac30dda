package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/doomstop/doomstop/clients/gateway/chat"
	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/schemas/yamlfile"
)

const configVersion = 1

// Config is the gateway's file. LoadConfig checks it and fills in the defaults.
type Config struct {
	Version  int      `yaml:"version,omitempty"`
	Upstream Upstream `yaml:"upstream"`

	DefaultMaxTokens int64         `yaml:"default_max_tokens,omitempty"`
	ImageTokens      int64         `yaml:"image_tokens,omitempty"`
	ContextTokens    int64         `yaml:"context_tokens,omitempty"`
	MaxUnconfirmed   yamlfile.Name `yaml:"max_unconfirmed_usd,omitempty"`
	MaxBuffered      int           `yaml:"max_buffered_requests,omitempty"`
	AwaitTimeout     time.Duration `yaml:"await_timeout,omitempty"`

	Keys []storedKey `yaml:"keys"`

	base           *url.URL
	maxUnconfirmed events.Money
	keys           access.Holders[owner] // by digest
}

// Upstream is the provider behind the gateway.
type Upstream struct {
	URL              string        `yaml:"url"`
	APIKeyEnv        string        `yaml:"api_key_env,omitempty"`
	Timeout          time.Duration `yaml:"timeout,omitempty"`
	MaxTokensField   string        `yaml:"max_tokens_field,omitempty"`
	BillsAfterHangup *bool         `yaml:"bills_after_hangup,omitempty"`
}

// A storedKey is one caller's credential. The secret itself is stored nowhere.
type storedKey struct {
	KeyID  yamlfile.Name `yaml:"key_id"`
	Tenant yamlfile.Name `yaml:"tenant,omitempty"`
	SHA256 yamlfile.Name `yaml:"sha256"`
}

// An owner is who pays for a request. Several secrets may have the same one.
type owner struct{ Tenant, KeyID string }

// LoadConfig reads a config file.
func LoadConfig(path string) (*Config, error) {
	c, err := readConfig(path, yaml.CommentMap{})
	if err != nil {
		return nil, err
	}
	if err := c.resolve(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(c.Keys) == 0 {
		return nil, fmt.Errorf("%s has no keys; add one with `doomstop gateway key`", path)
	}
	return c, nil
}

// AddKey makes a key, adds its digest to a config file and returns the secret.
func AddKey(path, tenant, keyID string) (secret string, err error) {
	comments := yaml.CommentMap{}
	c, err := readConfig(path, comments)
	if err != nil {
		return "", err
	}
	secret = access.NewSecret("dsk_")
	c.Keys = append(c.Keys, storedKey{yamlfile.Name(keyID), yamlfile.Name(tenant), yamlfile.Name(access.Digest(secret))})
	written := *c // without the defaults that resolve fills in
	if err := c.resolve(); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return secret, yamlfile.Write(path, &written, comments)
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
	c.DefaultMaxTokens = cmp.Or(c.DefaultMaxTokens, 4096)
	c.ImageTokens = cmp.Or(c.ImageTokens, 50_000)
	c.ContextTokens = cmp.Or(c.ContextTokens, 1_050_000)
	c.MaxBuffered = cmp.Or(c.MaxBuffered, 10_000)
	c.AwaitTimeout = cmp.Or(c.AwaitTimeout, 250*time.Millisecond)
	c.Upstream.Timeout = cmp.Or(c.Upstream.Timeout, 10*time.Minute)
	for _, setting := range []struct {
		name         string
		value, limit int64
	}{
		{"default_max_tokens", c.DefaultMaxTokens, chat.MaxOutputTokens},
		{"image_tokens", c.ImageTokens, chat.MaxOutputTokens},
		{"context_tokens", c.ContextTokens, chat.MaxOutputTokens},
		{"max_buffered_requests", int64(c.MaxBuffered), ledger.MaxBuffer},
	} {
		if setting.value < 1 || setting.value > setting.limit {
			return fmt.Errorf("%s must be from 1 to %d", setting.name, setting.limit)
		}
	}
	if c.AwaitTimeout < 0 || c.Upstream.Timeout < 0 {
		return errors.New("await_timeout and upstream.timeout must be positive, such as 250ms or 10m")
	}
	if c.MaxUnconfirmed != "" {
		var err error
		if c.maxUnconfirmed, err = events.ParseMoney(string(c.MaxUnconfirmed)); err != nil || c.maxUnconfirmed == 0 {
			return errors.New("max_unconfirmed_usd must be a number of dollars above 0, such as 2.50")
		}
	}
	return cmp.Or(c.resolveUpstream(), c.resolveKeys())
}

func (c *Config) resolveUpstream() (err error) {
	u := &c.Upstream
	c.base, err = url.Parse(strings.TrimSpace(u.URL))
	switch {
	case err != nil || c.base.Host == "" || c.base.Scheme != "http" && c.base.Scheme != "https":
		return errors.New("upstream.url must be the provider's base URL, such as https://openrouter.ai/api/v1")
	case c.base.User != nil:
		return errors.New("upstream.url must not hold a password; name the key's variable in upstream.api_key_env")
	case !regexp.MustCompile(`^(?:[A-Za-z_]\w*)?$`).MatchString(u.APIKeyEnv):
		return errors.New("upstream.api_key_env must be the name of an environment variable, without $, and not the key itself")
	}
	c.base.Path = strings.TrimSuffix(strings.TrimRight(c.base.Path, "/"), "/chat/completions")
	host := "." + strings.ToLower(c.base.Hostname())
	switch u.MaxTokensField {
	case "max_tokens", "max_completion_tokens":
	case "":
		// OpenAI's reasoning models refuse the old field, and many other servers ignore the new one.
		u.MaxTokensField = "max_tokens"
		if strings.HasSuffix(host, ".openai.com") || strings.HasSuffix(host, ".openai.azure.com") {
			u.MaxTokensField = "max_completion_tokens"
		}
	default:
		return errors.New("upstream.max_tokens_field must be max_tokens or max_completion_tokens")
	}
	if u.BillsAfterHangup == nil {
		// Many of OpenRouter's providers finish, and bill, a stream that nobody reads.
		u.BillsAfterHangup = new(strings.HasSuffix(host, ".openrouter.ai"))
	}
	return nil
}

func (c *Config) resolveKeys() error {
	c.keys = access.Holders[owner]{}
	for i, key := range c.Keys {
		if key.KeyID == "" || key.KeyID == "*" || key.Tenant == "*" || max(len(key.KeyID), len(key.Tenant)) > events.MaxIdentifier {
			return fmt.Errorf("key %d: key_id is required, and it and tenant must be names of at most 256 bytes, other than *", i+1)
		}
		holder := owner{cmp.Or(string(key.Tenant), events.Default), string(key.KeyID)}
		if err := c.keys.Add(string(key.SHA256), holder); err != nil {
			return fmt.Errorf("key %d: %w", i+1, err)
		}
	}
	return nil
}

// secret reads the upstream's key. It is "" for an upstream that needs none.
func (u Upstream) secret() (string, error) {
	secret := strings.TrimSpace(os.Getenv(u.APIKeyEnv))
	if u.APIKeyEnv != "" && secret == "" {
		return "", errors.New("the variable that upstream.api_key_env names is not set; set it to the provider's key, or leave api_key_env out if the provider needs none")
	}
	return secret, nil
}
