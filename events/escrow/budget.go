// Package escrow is the contract between gateways and the fleet fold. A gateway sends a Claim on a key's
// credit. The fold answers with an Allowance in the key's Balance, and the gateway spends only from that.
package escrow

import (
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// Budget limits the spend of a key, of each key that a glob matches or, with no KeyID, of a whole tenant.
type Budget struct {
	KeyID string
	// Shared gives the keys that match one limit together.
	Shared bool
	// Model, if set, is a glob. Only the models that match it count.
	Model       string
	Limit       events.Money
	Reset       Reset
	WarnAt      []float64 // shares of the limit, ascending
	IncludeBYOK bool
	// Shadow is set if the budget is not enforced.
	Shadow bool
	// Own is set for a KeyBudget.
	Own bool
}

// Name tells a budget from the others that limit the same tenant, key and model.
func (b Budget) Name() string {
	switch {
	case b.Own:
		return "own " + string(b.Reset)
	case b.Shared:
		return "shared " + string(b.Reset)
	}
	return string(b.Reset)
}

// Enforced returns the budgets that are not in shadow.
func Enforced(budgets []Budget) []Budget {
	inShadow := func(b Budget) bool { return b.Shadow }
	if !slices.ContainsFunc(budgets, inShadow) {
		return budgets
	}
	return slices.DeleteFunc(slices.Clone(budgets), inShadow)
}

// ModelSeparator parts the globs of an allowance. No budget's model holds it.
const ModelSeparator = ","

// JoinModels names the globs of the model budgets that an allowance counts against.
func JoinModels(globs []string) string {
	slices.Sort(globs)
	return strings.Join(slices.Compact(globs), ModelSeparator)
}

// SplitModels undoes JoinModels.
func SplitModels(joined string) []string {
	if joined == "" {
		return nil
	}
	return strings.Split(joined, ModelSeparator)
}
