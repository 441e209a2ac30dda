package gateway

import (
	"cmp"
	"fmt"

	"github.com/goccy/go-yaml"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/schemas/yamlfile"
)

// A Key is one caller's credential, as the config file has it. The secret itself is stored nowhere.
type Key struct {
	// Name tells apart the secrets of one KeyID, which share its budgets.
	Name   yamlfile.Name `yaml:"name,omitempty"`
	KeyID  yamlfile.Name `yaml:"key_id"`
	Tenant yamlfile.Name `yaml:"tenant,omitempty"`
	SHA256 yamlfile.Name `yaml:"sha256"`
	// Unattended says that no prompt sent with this secret is a person's.
	Unattended bool `yaml:"unattended,omitempty"`
}

// A ListedKey is what an operator is shown of a key.
type ListedKey struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Tenant string `json:"tenant"`
	KeyID  string `json:"key_id"`

	Unattended bool `json:"unattended,omitzero"`
}

func (k Key) listed() ListedKey {
	return ListedKey{
		ID:     access.ID(string(k.SHA256)),
		Name:   string(cmp.Or(k.Name, k.KeyID)),
		Tenant: cmp.Or(string(k.Tenant), events.Default),
		KeyID:  string(k.KeyID),

		Unattended: k.Unattended,
	}
}

// AddKey makes a secret for a key, adds its digest to a config file and returns the secret.
func AddKey(path string, key Key) (secret string, err error) {
	secret = keys.NewSecret("dsk_")
	key.SHA256 = yamlfile.Name(keys.Digest(secret))
	return secret, editKeys(path, func(filed []Key, _ yaml.CommentMap) ([]Key, error) { return append(filed, key), nil })
}

// ListKeys returns the keys of a config file.
func ListKeys(path string) ([]ListedKey, error) {
	c, err := readConfig(path, yaml.CommentMap{})
	if err != nil {
		return nil, err
	}
	var listed []ListedKey
	for _, key := range c.Keys {
		listed = append(listed, key.listed())
	}
	return listed, nil
}

// RevokeKey removes from a config file the one key that has a name, a key_id or an id.
func RevokeKey(path, which string) (ListedKey, error) {
	identify := func(k Key) (name, digest string) {
		if string(k.KeyID) == which {
			return which, string(k.SHA256)
		}
		return string(k.Name), string(k.SHA256)
	}
	var revoked Key
	err := editKeys(path, func(filed []Key, comments yaml.CommentMap) (left []Key, err error) {
		left, revoked, err = access.Remove(filed, which, identify, comments, "$.keys")
		return left, err
	})
	return revoked.listed(), err
}

// editKeys writes nothing that a running gateway would refuse, since the change would then not
// take effect.
func editKeys(path string, edit func([]Key, yaml.CommentMap) ([]Key, error)) error {
	unlock, err := access.Lock(path)
	if err != nil {
		return err
	}
	defer unlock()
	comments := yaml.CommentMap{}
	c, err := readConfig(path, comments)
	if err != nil {
		return err
	}
	if c.Keys, err = edit(c.Keys, comments); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	written := *c // without the defaults that resolve fills in
	if err := c.resolve(); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return yamlfile.Write(path, &written, comments)
}

func (c *Config) resolveKeys() error {
	c.keys = keys.Filed{}
	for i, key := range c.Keys {
		if key.KeyID == "" || key.KeyID == "*" || key.Tenant == "*" || max(len(key.KeyID), len(key.Tenant)) > events.MaxIdentifier {
			return fmt.Errorf("key %d: key_id is required, and it and tenant must be names of at most 256 bytes, other than *", i+1)
		}
		listed := key.listed()
		filed := keys.Key{ID: listed.ID, Name: listed.Name, Role: keys.Agent, Tenant: listed.Tenant, KeyID: listed.KeyID, Unattended: key.Unattended}
		if err := c.keys.Add(string(key.SHA256), filed); err != nil {
			return fmt.Errorf("key %d: %w", i+1, err)
		}
	}
	return nil
}
