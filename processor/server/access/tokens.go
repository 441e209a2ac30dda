package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/server/httpd"
	"github.com/doomstop/doomstop/schemas/yamlfile"
)

const fileVersion = 1

// A Token is one entry of a tokens file. The secret itself is stored nowhere.
type Token struct {
	Name     yamlfile.Name `yaml:"name,omitempty"`
	Tenant   yamlfile.Name `yaml:"tenant,omitempty"`
	Operator bool          `yaml:"operator,omitempty"`
	Content  bool          `yaml:"content,omitempty"`
	SHA256   yamlfile.Name `yaml:"sha256"`
}

// Grant is what the token allows.
func (t Token) Grant() Grant { return grantOf(t.key()) }

func (t Token) key() keys.Key {
	key := keys.Key{ID: ID(string(t.SHA256)), Role: keys.Agent, Tenant: string(t.Tenant), Content: t.Content}
	name := cmp.Or(strings.TrimSpace(string(t.Name)), "token "+key.ID)
	key.Name = strings.ToValidUTF8(name[:min(len(name), events.MaxIdentifier)], "")
	if t.Operator {
		key.Role = keys.Operator
	}
	return key
}

type file struct {
	Version int     `yaml:"version"`
	Tokens  []Token `yaml:"tokens"`
}

// Load returns the guard for a tokens file. An empty path gives the guard without tokens.
func Load(path string) (*Guard, error) {
	g := &Guard{path: path, RequireKeys: path != ""}
	if path == "" {
		return g, nil
	}
	return g, g.reload()
}

func (g *Guard) reload() error {
	f, err := read(g.path, yaml.CommentMap{})
	if err != nil {
		return err
	}
	// An empty list is what revoking the last token leaves, and shuts everyone out. No list is a mistake.
	if f.Tokens == nil {
		return fmt.Errorf("%s holds no tokens; add one with `doomstop token`", g.path)
	}
	grants, err := f.grants(g.path)
	if err == nil {
		g.Keyring.Replace(grants)
	}
	return err
}

// Watch keeps the tokens in force those of the file, until ctx ends.
func (g *Guard) Watch(ctx context.Context, log hclog.Logger) {
	if g.path != "" {
		httpd.Watch(ctx, log, "the tokens", g.reload, g.path)
	}
}

// List returns the tokens of a file, unless a server would refuse one of them.
func List(path string) ([]Token, error) {
	f, err := read(path, yaml.CommentMap{})
	if err == nil {
		_, err = f.grants(path)
	}
	return f.Tokens, err
}

// Revoke removes the token with a name or an ID from a file, and returns it.
func Revoke(path, nameOrID string) (revoked Token, err error) {
	unlock, err := Lock(path)
	if err != nil {
		return revoked, err
	}
	defer unlock()
	comments := yaml.CommentMap{}
	f, err := read(path, comments)
	if err != nil {
		return revoked, err
	}
	identify := func(t Token) (name, digest string) { return t.Grant().Name, string(t.SHA256) }
	f.Tokens, revoked, err = Remove(f.Tokens, nameOrID, identify, comments, "$.tokens")
	if err != nil {
		return revoked, fmt.Errorf("%s: %w", path, err)
	}
	// A running server would refuse the file, and the token would go on working.
	if _, err := f.grants(path); err != nil {
		return revoked, err
	}
	f.Version = fileVersion
	return revoked, yamlfile.Write(path, f, comments)
}

// Add makes a token, adds its digest to a file, which it creates if need be, and returns the secret.
func Add(path string, token Token) (secret string, err error) {
	unlock, err := Lock(path)
	if err != nil {
		return "", err
	}
	defer unlock()
	comments := yaml.CommentMap{}
	f, err := read(path, comments)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	secret = keys.NewSecret("dst_")
	token.SHA256 = yamlfile.Name(keys.Digest(secret))
	f.Version = fileVersion
	f.Tokens = append(f.Tokens, token)
	if _, err := f.grants(path); err != nil {
		return "", err
	}
	return secret, yamlfile.Write(path, f, comments)
}

func read(path string, comments yaml.CommentMap) (f file, err error) {
	if err := yamlfile.Read(path, &f, yaml.CommentToMap(comments)); err != nil {
		return f, fmt.Errorf("cannot read the tokens: %w", err)
	}
	if f.Version > fileVersion {
		return f, fmt.Errorf("%s has format version %d and this program reads %d; upgrade doomstop", path, f.Version, fileVersion)
	}
	return f, nil
}

func (f file) grants(path string) (keys.Filed, error) {
	grants := keys.Filed{}
	for i, token := range f.Tokens {
		err := grants.Add(string(token.SHA256), token.key())
		switch {
		case err != nil:
		case token.Operator == (token.Tenant != ""):
			err = errors.New("give either a tenant or operator: true")
		case len(token.Tenant) > events.MaxIdentifier || token.Tenant == "*":
			err = errors.New("the tenant must be a name of at most 256 bytes; for every tenant, use operator: true")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: token %d: %w", path, i+1, err)
		}
	}
	return grants, nil
}
