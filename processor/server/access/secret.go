package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
)

// NewSecret returns 128 random bits or more, after a prefix that secret scanners can look for.
func NewSecret(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

// Digest is the stored form of a secret. A fast hash is enough, since secrets are random.
func Digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Holders says who holds each secret of a file. It is keyed by digest, so that a lookup's timing
// tells nothing about a secret.
type Holders[T any] map[string]T

// Add takes a digest as a file spells it.
func (h Holders[T]) Add(digest string, holder T) error {
	digest = strings.ToLower(strings.TrimSpace(digest))
	sum, err := hex.DecodeString(digest)
	_, repeated := h[digest]
	switch {
	case err != nil || len(sum) != sha256.Size:
		return errors.New("sha256 must be the 64 hex digits of the secret's digest, not the secret")
	case digest == Digest(""):
		return errors.New("sha256 is the digest of an empty secret; let doomstop make one")
	case repeated:
		return errors.New("an earlier entry has the same sha256; remove one")
	}
	h[digest] = holder
	return nil
}
