package policy

import (
	_ "embed"

	"github.com/doomstop/doomstop/processor/policy/prices"
)

// A Basis is all that a fold's result depends on, apart from the events and the policy's own text.
// The admin log records it, so that no release reads history differently from the one that made it.
type Basis struct {
	// Rules is the version of the rules.
	Rules int
	// Defaults is a policy that sets every key.
	Defaults string
	Prices   *prices.List
}

// BuiltIn returns the basis that this release is built with.
func BuiltIn() Basis {
	defaults := generalDefaults + loopDefaults() + priceDefaults + alertDefaults
	return Basis{Rules: RulesVersion, Defaults: defaults, Prices: prices.Default()}
}

//go:embed version1.yaml
var version1Defaults string

// Version1 returns the basis of whatever version 1 stored, since that recorded none.
func Version1() Basis {
	return Basis{Rules: 1, Defaults: version1Defaults, Prices: prices.Version1()}
}
