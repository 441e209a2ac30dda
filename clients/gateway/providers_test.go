package gateway

import (
	"strings"
	"testing"

	"github.com/doomstop/doomstop/clients/gateway/apis"
)

func TestNamedUpstreamsEachTakeTheirOwnAPIs(t *testing.T) {
	for _, variable := range []string{"ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"} {
		t.Setenv(variable, "a key")
	}
	t.Setenv(upstreamKeyVariable, "")
	for upstreams, want := range map[string]string{
		"anthropic openai gemini":  "chat=api.openai.com responses=api.openai.com messages=api.anthropic.com gemini=generativelanguage.googleapis.com",
		"anthropic openrouter":     "chat=openrouter.ai messages=api.anthropic.com",
		"Anthropic":                "chat=api.anthropic.com messages=api.anthropic.com",
		"openai http://own.test:1": "chat=api.openai.com messages=own.test:1",
	} {
		c, err := ConfigFor(strings.Fields(upstreams))
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for _, api := range apis.All() {
			if u, refusal := c.upstreamFor(api, "m"); refusal == nil {
				got += api.Route().Name + "=" + u.base.Host + " "
			}
		}
		for route := range strings.FieldsSeq(want) {
			if !strings.Contains(got, route) {
				t.Errorf("%s: %s is not in %s", upstreams, route, got)
			}
		}
	}
}

func TestAnUpstreamThatCannotWorkIsRefused(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "")
	for upstreams, want := range map[string]string{
		"openai":                      "set OPENAI_API_KEY",
		"opnai":                       "anthropic, gemini, openai, openrouter",
		"ftp://own.test":              "base URL",
		"http://a.test http://b.test": "only one",
	} {
		if _, err := ConfigFor(strings.Fields(upstreams)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", upstreams, err, want)
		}
	}
}
