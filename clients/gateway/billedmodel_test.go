package gateway

import "testing"

func TestANarrowerNameIsTheSameModel(t *testing.T) {
	for names, want := range map[[2]string]bool{
		{"openai/gpt-5", "gpt-5"}:       true,
		{"gpt-4o-2024-05-13", "gpt-4o"}: true,
		{"llama3:8b", "llama3"}:         true,
		{"us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"}: true,
		{"gpt-5-mini", "gpt-5"}:              false,
		{"gpt-4.1", "gpt-4"}:                 false,
		{"claude-opus-4-5", "claude-opus-4"}: false,
		{"chatgpt-4o", "gpt-4o"}:             false,
	} {
		if got := narrows(names[0], names[1]); got != want {
			t.Errorf("%s narrows %s: got %t", names[0], names[1], got)
		}
	}
}
