package keys

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// madePrefix begins each secret that is made at run time, and so says where to look for it.
const madePrefix = "dsr_"

// anySecret also matches those that are made for a gateway's file and for a file of tokens.
var anySecret = regexp.MustCompile(`ds[rkt]_[a-z2-7]{26}`)

// NewSecret returns 128 random bits or more, after a prefix that secret scanners can look for.
func NewSecret(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

// IsMade reports whether a text has the form of a secret that was made at run time.
func IsMade(secret string) bool { return strings.HasPrefix(secret, madePrefix) }

// HoldsSecret reports whether a text has one of doomstop's secrets in it, and so must not be recorded.
func HoldsSecret(text string) bool { return anySecret.MatchString(text) }

// A digest is the stored form of a secret. A fast hash is enough, since secrets are random. Keys are
// found by digest, so a lookup's timing tells nothing about a secret.
type digest [sha256.Size]byte

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

// Digest is a secret's digest, as a file has it.
func Digest(secret string) string {
	sum := digestOf(secret)
	return hex.EncodeToString(sum[:])
}

// An id is the start of a digest. Of a million keys, two have the same once in 37 million fleets.
type id uint64

func (d digest) id() id { return id(binary.BigEndian.Uint64(d[:])) }

func (i id) String() string { return fmt.Sprintf("%016x", uint64(i)) }

func parseID(text string) (_ id, ok bool) {
	number, err := strconv.ParseUint(text, 16, 64)
	return id(number), err == nil && len(text) == 16
}

// Issue gives the key a new secret, and returns that.
func (k *Key) Issue() (secret string) {
	secret = NewSecret(madePrefix)
	k.digest = digestOf(secret)
	k.ID = k.digest.id().String()
	return secret
}

// Filed holds the keys of a file.
type Filed map[digest]Key

// Add takes a digest as a file spells it.
func (f Filed) Add(spelled string, key Key) error {
	sum, err := hex.DecodeString(strings.TrimSpace(spelled))
	if err != nil || len(sum) != sha256.Size {
		return errors.New("sha256 must be the 64 hex digits of the secret's digest, not the secret")
	}
	key.digest = digest(sum)
	if key.digest == digestOf("") {
		return errors.New("sha256 is the digest of an empty secret; let doomstop make one")
	}
	if _, repeated := f[key.digest]; repeated {
		return errors.New("an earlier entry has the same sha256; remove one")
	}
	f[key.digest] = key
	return nil
}

// Of returns the key that has a secret.
func (f Filed) Of(secret string) (key Key, found bool) {
	key, found = f[digestOf(secret)]
	return key, found
}
