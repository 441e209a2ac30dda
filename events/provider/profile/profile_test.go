package profile

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestSizesOfModels(t *testing.T) {
	for name, want := range map[string]Sizes{
		"claude-opus-4-5-20251101":    {5000, 1700, 64_000},
		"anthropic/claude-sonnet-4.6": {5000, 1700, 0},
		"gpt-4o-mini":                 {50_000, 50_000, 16_384},
		"gpt-4o-2024-05-13":           {4000, 2600, 0},
		"openai/GPT-4.1-mini":         {4000, 2600, 32_768},
		"gpt-5-pro":                   {4000, 2600, 0},
		"gpt-5.4":                     {50_000, 2600, 128_000},
		"our-own-7b":                  {50_000, 7000, 0},
	} {
		if got := SizesOf(BuiltIn().Models(name)); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestEveryToolThatAProfileTurnsOnIsKnown(t *testing.T) {
	var effects []Effect
	for _, model := range builtInLists().Models {
		effects = append(effects, model.Effect)
	}
	for _, field := range builtInLists().Fields {
		effects = append(effects, field.Effect)
	}
	for _, effect := range effects {
		if effect.Tool != "" && BuiltIn().Tool("chat", effect.Tool, gjson.Result{}) == nil {
			t.Errorf("%s has no profile", effect.Tool)
		}
	}
}

func TestOwnProfilesComeFirst(t *testing.T) {
	set, err := With(Lists{
		Hosts:   []Host{{Domain: "eu.api.openai.com"}},
		Content: []Content{{Types: []string{"input_audio"}, Weighs: ByBytes}},
	})
	if err != nil {
		t.Fatal(err)
	}
	if set.Host("eu.api.openai.com").CapField != "" || set.Host("API.openai.com").CapField == "" || set.Host("notopenai.com").CapField != "" {
		t.Error("a host has another's profile")
	}
	if set.Content("input_audio").Weighs != ByBytes || BuiltIn().Content("input_audio").Weighs != AsWindow {
		t.Error("an own profile must replace the built-in one, in its own set alone")
	}
}

func TestABadProfileIsNamed(t *testing.T) {
	for want, lists := range map[string]Lists{
		"profiles.tools[0]: run_by":         {Tools: []Tool{{Type: "x"}}},
		"profiles.tools[1]: a count":        {Tools: []Tool{{Type: "x", RunBy: Agent}, {Type: "y", RunBy: Provider, Uses: -1}}},
		"profiles.models[0]: error parsing": {Models: []Model{{Match: "("}}},
		"profiles.content[0]: weighs":       {Content: []Content{{Types: []string{"x"}}}},
		"profiles.hosts[0]: needs a domain": {Hosts: []Host{{}}},
	} {
		if _, err := With(lists); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
