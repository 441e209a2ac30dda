package policy

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// An Exception loosens the rules for one tenant: for some calls of a tool, for all of them or, with
// no Tool, for every call.
type Exception struct {
	Tenant, Tool string
	// Arguments picks the calls, as in an item of "when". Example is the arguments of one of them.
	Arguments map[string]any
	Example   jsontext.Value
	// Settings has any of rules, role and loop_key.
	Settings map[string]any
}

// Except returns the policy with exceptions added. The rest of its text stays as it was written.
func (p *Policy) Except(exceptions ...Exception) (*Policy, error) {
	before, err := readTree(p.Text)
	if err != nil {
		return nil, err
	}
	after := before
	for _, e := range exceptions {
		if strings.ContainsAny(e.Tool, "*?") {
			return nil, errors.New("a policy would read the tool's name as a glob")
		}
		after = mapOf(merge(after, e.under(e.entry(after))))
	}
	return p.Basis.Parse("the proposed policy", rewrite(p.Text, before, after))
}

// Describe writes exceptions as YAML, with nothing of the policy that they are added to.
func Describe(exceptions ...Exception) string {
	var tree any
	cases := map[[2]string][]any{}
	for _, e := range exceptions {
		entry := e.Settings
		if e.Arguments != nil {
			tool := [2]string{e.Tenant, e.Tool}
			cases[tool] = slices.Insert(cases[tool], 0, e.item(nil))
			entry = map[string]any{"when": cases[tool]}
		}
		tree = merge(tree, e.under(entry))
	}
	return blockYAML(mapOf(tree), 0)
}

// under puts an entry in its place in an empty policy.
func (e *Exception) under(entry map[string]any) map[string]any {
	if e.Tool != "" {
		entry = map[string]any{"tools": map[string]any{e.Tool: entry}}
	}
	return map[string]any{"tenants": map[string]any{e.Tenant: entry}}
}

// entry returns what the tenant's entry must gain. A tool's own entry hides a glob's, and a tenant's
// list of cases hides the shared one, so what they would hide is repeated.
func (e *Exception) entry(tree map[string]any) map[string]any {
	if e.Tool == "" {
		return e.Settings
	}
	tools := mapOf(merge(tree["tools"], mapOf(mapOf(tree["tenants"])[e.Tenant])["tools"]))
	present, named := tools[e.Tool]
	entry := map[string]any{}
	if !named {
		present = longestGlob(tools, e.Tool)
		maps.Copy(entry, mapOf(present))
	}
	if e.Arguments == nil {
		return mapOf(merge(entry, e.Settings))
	}
	var cases []any
	var hidden map[string]any
	for _, item := range (node{doc: &document{}, value: present}).child("when").items() {
		cases = append(cases, item.value)
		if hidden == nil && readMatch(item.child("arguments")).Matches(e.Example) {
			hidden = item.mapping()
		}
	}
	entry["when"] = slices.Insert(cases, 0, e.item(hidden))
	return entry
}

// item is the exception as an item of "when", laid over the one that its calls used to match.
func (e *Exception) item(hidden map[string]any) any {
	item := maps.Clone(mapOf(merge(hidden, e.Settings)))
	item["arguments"] = e.Arguments
	return item
}

func longestGlob(tools map[string]any, tool string) any {
	best := ""
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		if len(name) > len(best) && strings.ContainsAny(name, "*?") && wholeGlob(name).MatchString(tool) {
			best = name
		}
	}
	if best == "" {
		return nil
	}
	return tools[best]
}

func mapOf(value any) map[string]any {
	m, _ := value.(map[string]any)
	return m
}
