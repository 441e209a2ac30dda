package gateway

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/doomstop/doomstop/events/provider/profile"
)

func TestEachFormOfARequestFindsItsPlaceAtEachFormOfUpstream(t *testing.T) {
	known, err := profile.With(profile.Lists{})
	if err != nil {
		t.Fatal(err)
	}
	const azureForm = "/openai/deployments/smart/chat/completions?api-version=2024-10-21"
	for _, c := range [][3]string{ // the upstream, the request, and where it goes
		{"https://api.openai.com", "/chat/completions", "https://api.openai.com/v1/chat/completions"},
		{"https://m.test/v1/chat/completions", "/api/v1/responses", "https://m.test/v1/responses"},
		{"https://m.test/v1?team=a", "/v1/embeddings?trace=1", "https://m.test/v1/embeddings?team=a&trace=1"},
		{"https://api.anthropic.com", "/anthropic/v1/messages?beta=true", "https://api.anthropic.com/v1/messages?beta=true"},
		{"https://openrouter.ai/api", "/v1/v1/messages", "https://openrouter.ai/api/v1/messages"},
		{"https://m.test/v1", "/v1/files/../chat/completions", "https://m.test/v1/chat/completions"},
		{"https://g.test", "/v1beta/models/gemini-3:generateContent", "https://g.test/v1beta/models/gemini-3:generateContent"},
		{"https://a.openai.azure.com", azureForm, "https://a.openai.azure.com" + azureForm},
		{"https://a.openai.azure.com/openai", azureForm, "https://a.openai.azure.com" + azureForm},
		{"https://a.openai.azure.com/openai/v1", azureForm, "https://a.openai.azure.com/openai/v1/chat/completions"},
	} {
		to, err := newUpstream("upstream", Upstream{URL: c[0]}, known)
		if err != nil {
			t.Fatal(err)
		}
		from := &caller{r: httptest.NewRequest(http.MethodPost, c[1], nil)}
		from.prefix, from.path = splitPrefix(from.r.URL.Path)
		if !from.findEndpoint() {
			t.Errorf("%s is not served", c[1])
		} else if got := to.address(from.endpoint, from.prefix, from.endpoint.Model, from.r.URL.RawQuery); got.String() != c[2] {
			t.Errorf("%s at %s goes to %s, want %s", c[1], c[0], got, c[2])
		}
	}
}
