package gateway

import (
	"strings"
	"time"

	"github.com/doomstop/doomstop/processor/policy/prices"
)

// billedModel chooses between the name asked for and the one that the reply gives. The reply
// knows of fallbacks and snapshots. The request knows of regions, and of deployments that the
// policy prices.
func (a *ask) billedModel(replied string) string {
	settings := a.x.settings
	source := func(model string) prices.Source { return settings.PriceSource(a.provider, model) }
	if replied == "" {
		return a.worst.dearest
	}
	replied = identifier(replied)
	asked := a.models[0]
	if len(a.models) > 1 || asked == a.x.request.Demand.Router {
		if source(replied) == prices.FromFallback {
			return a.worst.dearest
		}
		return replied
	}
	free := settings.Ceiling(prices.Request{Provider: a.provider, Model: asked, Time: time.Now()}).Output == 0
	switch {
	case source(asked) == prices.FromFallback:
		return replied
	case source(replied) == prices.FromFallback, narrows(asked, replied):
		return asked
	case source(asked) == prices.FromPolicy && source(replied) != prices.FromPolicy && (!free || narrows(replied, asked)):
		return asked
	}
	return replied
}

// narrows reports whether a name is a model's with a vendor or a region before it, or with a
// date, a version or a variant after it. gpt-5-mini is another model than gpt-5.
func narrows(name, model string) bool {
	before, after, found := strings.Cut(name, model)
	version := strings.TrimPrefix(strings.TrimPrefix(after, "-"), "v")
	dated := len(version) > 2 && strings.HasPrefix(after, "-") && strings.Trim(version, "0123456789-v:") == ""
	prefixed := before == "" || strings.HasSuffix(before, ".") || strings.HasSuffix(before, "/")
	return found && prefixed && (after == "" || after[0] == ':' || after[0] == '@' || dated)
}
