package gateway

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/apis/messages"
	"github.com/doomstop/doomstop/clients/gateway/apis/responses"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/processor/keys"
)

func configFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "gateway.yaml")
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "DIGEST", keys.Digest("secret"))), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const (
	someUpstream = "upstream: {url: \"https://models.test/v1\"}\n"
	someKeys     = "keys:\n  - {key_id: a, sha256: DIGEST}\n"
)

func TestConfigMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"": "upstream.url must be",
		"upstream: {url: models.test}\n" + someKeys:                       "upstream.url must be",
		"upstream: {url: \"https://u:sk-live@models.test\"}\n" + someKeys: "must not hold a password",
		"upstream: {url: \"https://m.test\", api_key_env: sk-live}\n":     "not the key itself",
		"upstream: {url: \"https://m.test\", api_key: sk-live}\n":         `gateway.yaml:1: unknown field "api_key"`,
		someUpstream + "keys: [{key_id: a, sha256: sk-live}]":             "key 1: sha256 must be",
		someUpstream + "keys: [{sha256: DIGEST}]":                         "key 1: key_id is required",
		someUpstream + someKeys + "  - {key_id: b, sha256: DIGEST}":       "key 2: an earlier entry",
		someUpstream + someKeys + "default_max_tokens: -1":                "default_max_tokens must be from 1",
		someUpstream + someKeys + "max_unconfirmed_usd: 2.50":             "delete the line",
		"upstreams: [{url: \"https://m.test\", apis: [cohere]}]\n":        `upstreams[0].apis has "cohere"; the APIs are chat, responses, messages`,
		someUpstream + someKeys + "version: 2":                            "upgrade doomstop",
	} {
		if _, err := LoadConfig(configFile(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sk-live") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestDefaultsFollowTheProvider(t *testing.T) {
	for url, want := range map[string]struct {
		path, field string
		bills       *bool
	}{
		"https://api.openai.com/v1/":                  {"/v1", "max_completion_tokens", new(false)},
		"https://openrouter.ai/api/v1":                {"/api/v1", "", new(true)},
		"http://models.test:8000/v1/chat/completions": {"/v1", "", nil},
	} {
		c, err := LoadConfig(configFile(t, "upstream:\n  url: "+url+"\n"+someKeys))
		if err != nil {
			t.Fatal(err)
		}
		u := c.upstreams[0]
		if u.base.Path != want.path || u.MaxTokensField != want.field || !reflect.DeepEqual(u.BillsAfterHangup, want.bills) {
			t.Errorf("%s: path %s, %+v", url, u.base.Path, u.Upstream)
		}
	}
}

func TestRequestsGoToTheFirstUpstreamThatTakesThem(t *testing.T) {
	c, err := LoadConfig(configFile(t, someKeys+`
upstreams:
  - {url: "https://api.anthropic.com", apis: [messages], models: ["claude-*"]}
  - {url: "https://api.openai.com/v1?x=1", apis: [chat, responses], models: ["gpt-*", o3]}
upstream: {url: "https://openrouter.ai/api/v1", apis: [chat, messages]}
`))
	if err != nil {
		t.Fatal(err)
	}
	for _, route := range []struct {
		api         wire.API
		model, want string
	}{
		{messages.API{}, "claude-opus-5", "https://api.anthropic.com/v1/messages?beta=true"},
		{responses.API{}, "o3", "https://api.openai.com/v1/responses?x=1&beta=true"},
		{chat.API{}, "o3-mini", "https://openrouter.ai/api/v1/chat/completions?beta=true"},
		{messages.API{}, "gpt-5", "https://openrouter.ai/api/v1/messages?beta=true"},
		{responses.API{}, "claude-opus-5", "no_upstream"},
	} {
		got := ""
		if u, refusal := c.upstreamFor(route.api, route.model); refusal != nil {
			got = refusal.Kind
		} else {
			got = u.address(firstEndpoint(route.api), prefix{}, route.model, "beta=true").String()
		}
		if got != route.want {
			t.Errorf("%s goes to %s, want %s", route.model, got, route.want)
		}
	}
}

func firstEndpoint(api wire.API) wire.Endpoint {
	return wire.Endpoint{API: api, Path: api.Route().Paths[0]}
}

func TestEachFormOfPathReachesEachFormOfUpstream(t *testing.T) {
	const deployed = "POST /openai/deployments/prod/chat/completions?api-version=2024-10-21"
	const generate = "/models/g:generateContent"
	for _, c := range [][3]string{
		{deployed, "https://r.test", "/openai/deployments/prod/chat/completions?api-version=2024-10-21"},
		{deployed, "https://r.test/openai/", "/openai/deployments/prod/chat/completions?api-version=2024-10-21"},
		{deployed, "https://r.test/openai/v1", "/openai/v1/chat/completions"},
		{deployed, "https://api.openai.com", "/v1/chat/completions?api-version=2024-10-21"},
		{"POST /openai/v1/embeddings", "https://r.test", "/openai/v1/embeddings"},
		{"POST /openai/responses?api-version=preview", "https://r.test", "/openai/responses?api-version=preview"},
		{"POST /anthropic/v1/messages", "https://r.test/anthropic", "/anthropic/v1/messages"},
		{"POST /api/v1/messages", "https://openrouter.ai/api", "/api/v1/messages"},
		{"POST /v1/v1/messages/", "https://r.test/api", "/api/v1/messages"},
		{"POST /chat/completions", "https://r.test", "/chat/completions"},
		{"POST /v1beta" + generate, "https://r.test", "/v1beta" + generate},
		{"POST /v1/v1alpha" + generate, "https://r.test/v1beta", "/v1alpha" + generate},
		{"GET /v1beta/models", "https://r.test/v1", "/v1beta/models"},
		{"GET /v1/models/openai/gpt-5", "https://r.test/v1", "/v1/models/openai/gpt-5"},
		{"GET /v1/responses/resp_1~function_call:c/input_items", "https://r.test/v1", "/v1/responses/resp_1/input_items"},
		{"DELETE /v1/conversations/conv_1/items/msg_2", "https://r.test/v1", "/v1/conversations/conv_1/items/msg_2"},

		{"GET /v1/conversations", "https://r.test", ""},
		{"GET /v1/responses/~", "https://r.test", ""},
		{"GET /v1/responses/%20", "https://r.test", ""},
		{"GET /v1/models/%2e%2e/files", "https://r.test", ""},
		{"POST /v1beta/models/g:generateContent%3F:countTokens", "https://r.test", ""},
	} {
		u, err := newUpstream("upstream", Upstream{URL: c[1]}, profile.BuiltIn())
		if err != nil {
			t.Fatal(err)
		}
		method, target, _ := strings.Cut(c[0], " ")
		from := &caller{r: httptest.NewRequest(method, target, nil)}
		from.prefix, from.path = splitPrefix(from.r.URL.Path)
		got := ""
		if from.findEndpoint() {
			got = u.address(from.endpoint, from.prefix, from.endpoint.Model, from.r.URL.RawQuery).RequestURI()
		}
		if got != c[2] {
			t.Errorf("%s goes to %q at %s, want %q", c[0], got, c[1], c[2])
		}
	}
}

func TestAddingAKeyKeepsTheRest(t *testing.T) {
	path := configFile(t, "\ufeff"+strings.ReplaceAll(someUpstream+someKeys+"await_timeout: 5s # slow link\n", "\n", "\r\n"))
	secret, err := AddKey(path, Key{Tenant: "007", KeyID: "b"})
	if err != nil {
		t.Fatal(err)
	}
	c, err := LoadConfig(path)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	added, _ := c.keys.Of(secret)
	kept, _ := c.keys.Of("secret")
	if added.Account() != (events.Account{Tenant: "007", KeyID: "b"}) || kept.Account() != (events.Account{Tenant: "default", KeyID: "a"}) ||
		c.AwaitTimeout.Seconds() != 5 || !strings.Contains(string(text), "# slow link") {
		t.Errorf("the file is now:\n%s", text)
	}
	if _, err := AddKey(path, Key{KeyID: "*"}); err == nil {
		t.Error("made a key named *")
	}
}

func TestRevokingTakesOneKey(t *testing.T) {
	path := configFile(t, someUpstream+someKeys)
	for _, key := range []Key{{Name: "old", KeyID: "b"}, {Name: "new", KeyID: "b"}} {
		if _, err := AddKey(path, key); err != nil {
			t.Fatal(err)
		}
	}
	for which, want := range map[string]string{"b": "several are called", "c": "nothing has", "": "nothing has"} {
		if _, err := RevokeKey(path, which); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", which, err, want)
		}
	}
	for _, step := range [][2]string{{"old", "old"}, {"b", "new"}, {keys.Digest("secret")[:8], "a"}} {
		if revoked, err := RevokeKey(path, step[0]); err != nil || revoked.Name != step[1] {
			t.Fatalf("%s revoked %+v (%v), want %s", step[0], revoked, err, step[1])
		}
	}
	if c, err := LoadConfig(path); err != nil || len(c.keys) != 0 {
		t.Errorf("after the last key: %+v (%v)", c, err)
	}
}

// A file that is taken routes or refuses any model, and still loads once a key is added to it.
func FuzzConfig(f *testing.F) {
	f.Add(someUpstream+someKeys+"await_timeout: 5s # slow link\n", "m")
	f.Add("# Ours\nupstreams:\n  - {url: \"http://m.test/anthropic?a=b\", apis: [messages], models: [\"c*\"], timeout: 1m}\nkeys: []\n", "c")
	f.Fuzz(func(t *testing.T, text, model string) {
		path := configFile(t, text)
		before, err := LoadConfig(path)
		if err != nil {
			return
		}
		if u, refusal := before.upstreamFor(messages.API{}, model); refusal == nil {
			u.address(firstEndpoint(messages.API{}), prefix{}, model, "")
		}
		if _, err := AddKey(path, Key{KeyID: "k"}); err != nil {
			return
		}
		after, err := LoadConfig(path)
		if err != nil || len(after.keys) != len(before.keys)+1 {
			t.Fatalf("after adding a key: %v", err)
		}
		for digest, holder := range before.keys {
			if !reflect.DeepEqual(after.keys[digest], holder) {
				t.Fatalf("%+v became %+v", holder, after.keys[digest])
			}
		}
	})
}
