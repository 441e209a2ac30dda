package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
	SHA256   yamlfile.Name `yaml:"sha256"`
}

type file struct {
	Version int     `yaml:"version"`
	Tokens  []Token `yaml:"tokens"`
}

// NewSecret returns 128 random bits or more, after a prefix that secret scanners can look for.
func NewSecret(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

// Digest is the stored form of a secret. A fast hash is enough, since secrets are random.
func Digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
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
	f.Version, f.Tokens = fileVersion, append(f.Tokens, token)
	if _, err := f.guard(path); err != nil {
		return "", err
	}
	text, err := yaml.MarshalWithOptions(f, yaml.WithComment(comments), yaml.IndentSequence(true))
	if err != nil {
		return "", err
	}
	// Renaming keeps the other tokens if the write fails half-way.
	if err := os.WriteFile(path+".new", text, 0o644); err != nil {
		return "", err
	}
	return secret, os.Rename(path+".new", path)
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
	g := &Guard{grants: map[string]Grant{}}
	for i, token := range f.Tokens {
		digest, problem := strings.ToLower(string(token.SHA256)), ""
		sum, err := hex.DecodeString(digest)
		_, repeated := g.grants[digest]
		switch {
		case err != nil || len(sum) != sha256.Size:
			problem = "sha256 must be the 64 hex digits of the token's digest, not the token"
		case digest == Digest(""):
			problem = "sha256 is the digest of an empty token; make one with `doomstop token`"
		case repeated:
			problem = "an earlier token has the same sha256; remove one"
		case token.Operator == (token.Tenant != ""):
			problem = "give either a tenant or operator: true"
		case len(token.Tenant) > events.MaxIdentifier || token.Tenant == "*":
			problem = "the tenant must be a name of at most 256 bytes; for every tenant, use operator: true"
		}
		if problem != "" {
			return nil, fmt.Errorf("%s: token %d: %s", path, i+1, problem)
		}
		g.grants[digest] = Grant{string(token.Tenant), token.Operator}
	}
	return g, nil
}
