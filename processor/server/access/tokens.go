package access

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/doomstop/doomstop/events"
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

func (t Token) grant() Grant {
	name := strings.TrimSpace(string(t.Name))
	if name == "" {
		name = fmt.Sprintf("token %.8s", strings.TrimSpace(string(t.SHA256)))
	}
	name = strings.ToValidUTF8(name[:min(len(name), events.MaxIdentifier)], "")
	return Grant{Name: name, Tenant: string(t.Tenant), Operator: t.Operator, Content: t.Operator || t.Content}
}

type file struct {
	Version int     `yaml:"version"`
	Tokens  []Token `yaml:"tokens"`
}

// Load returns the guard for a tokens file. An empty path gives the guard without tokens.
func Load(path string) (*Guard, error) {
	if path == "" {
		return &Guard{}, nil
	}
	f, err := read(path, yaml.CommentMap{})
	if err != nil {
		return nil, err
	}
	if len(f.Tokens) == 0 {
		return nil, fmt.Errorf("%s holds no tokens; add one with `doomstop token`", path)
	}
	return f.guard(path)
}

// Add makes a token, adds its digest to a file, which it creates if need be, and returns the secret.
func Add(path string, token Token) (secret string, err error) {
	comments := yaml.CommentMap{}
	f, err := read(path, comments)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	secret = NewSecret("dst_")
	token.SHA256 = yamlfile.Name(Digest(secret))
	f.Version = fileVersion
	f.Tokens = append(f.Tokens, token)
	if _, err := f.guard(path); err != nil {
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

func (f file) guard(path string) (*Guard, error) {
	g := &Guard{grants: Holders[Grant]{}}
	for i, token := range f.Tokens {
		err := g.grants.Add(string(token.SHA256), token.grant())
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
	return g, nil
}
