package policy

import (
	"regexp"
	"strings"
)

// compileGlob returns the pattern of a glob, in which * is any text and ? any one character.
func compileGlob(glob string) *regexp.Regexp {
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob))
	return regexp.MustCompile("(?s)^" + pattern + "$")
}

// KeyMatcher returns the test of whether a key is one of those that a shared budget's key_id selects.
func KeyMatcher(glob string) func(keyID string) bool { return compileGlob(glob).MatchString }
