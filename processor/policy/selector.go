package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// AnyModel stands for a model that is not known beforehand, as behind a router. Every budget may have to pay for it.
const AnyModel = "*"

// What providers write around a model's name, without meaning another model.
const (
	vendorOrRegion = `(.*/)?([a-z-]+\.)*`
	dateOrVersion  = `(-\d{4}-\d\d-\d\d|[-@]\d{8}|-\d{3,4}|-latest)?(-v\d+)?(:[\w-]+)?`
)

// compileModelGlob is compileGlob for a budget's model. One model is asked for and billed under several names.
func compileModelGlob(glob string) *regexp.Regexp {
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob))
	return regexp.MustCompile("(?is)^" + vendorOrRegion + pattern + dateOrVersion + "$")
}

// Selecting returns the accounts that the policy makes for a key's spend, beside the key's own and its
// tenant's: those of its teams, and those for one model.
func (p *Policy) Selecting(key events.Account) []events.Account {
	return p.For(key.Tenant).selecting(key)
}

func (s *Settings) selecting(key events.Account) (accounts []events.Account) {
	if key.KeyID == "" {
		return nil
	}
	for _, selector := range s.selectors {
		if !selector.keys.matches(key.KeyID) {
			continue
		}
		account := selector.Account
		account.Tenant = key.Tenant
		if account.KeyID != "" && !account.Shared {
			account.KeyID = key.KeyID
		}
		if account.Shared || !slices.Contains(accounts, account) {
			accounts = append(accounts, account)
		}
	}
	return accounts
}

// CountsModel reports whether a budget of the policy, whose model is glob, counts a model.
func (s *Settings) CountsModel(glob, model string) bool {
	pattern := s.modelGlobs[glob]
	return pattern != nil && pattern.MatchString(model)
}

// Paying returns the accounts that pay for what a key spends from an allowance: the key's, its tenant's,
// and then any others. The payer's Model lists the globs that the allowance is for.
func (p *Policy) Paying(payer events.Account) []events.Account {
	return p.For(payer.Tenant).paying(payer)
}

func (s *Settings) paying(payer events.Account) []events.Account {
	key := payer.Key()
	accounts := []events.Account{key, key.WholeTenant()}
	for _, account := range s.selecting(key) {
		if account.Model == "" || slices.Contains(escrow.SplitModels(payer.Model), account.Model) {
			accounts = append(accounts, account)
		}
	}
	return accounts
}

// PayerOf returns the name under which a gateway claims for a key's request, which any of some models
// may answer. Requests that the same enforced budgets pay for have the same payer.
func (s *Settings) PayerOf(key events.Account, models []string) events.Account {
	var globs []string
	for _, account := range s.selecting(key) {
		counts := func(model string) bool { return model == AnyModel || s.CountsModel(account.Model, model) }
		if account.Model != "" && slices.ContainsFunc(models, counts) && len(escrow.Enforced(s.budgetsOf(account))) > 0 {
			globs = append(globs, account.Model)
		}
	}
	key.Model = escrow.JoinModels(globs)
	return key
}

// Limits reports whether the policy enforces any budget on a key's request, which any of some models may answer.
func (s *Settings) Limits(key events.Account, models []string) bool {
	return slices.ContainsFunc(s.paying(s.PayerOf(key, models)), func(account events.Account) bool {
		return len(escrow.Enforced(s.budgetsOf(account))) > 0
	})
}
