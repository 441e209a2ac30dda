package console_test

import (
	"encoding/base64"
	"testing"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/test/rig"
)

// actions are every way to act, on the session s.
func actions() []string {
	return []string{
		"/v1/sessions/s/stop", "/v1/sessions/s/resume", "/v1/tools/fetch/resume", "/v1/grants?tenant=acme&key_id=bot&amount_usd=1",
		"/stop?id=s", "/resume?id=s", "/resume-tool?tool=fetch", "/grant?tenant=acme&key_id=bot&amount_usd=1",
	}
}

const keyBudgets = "budgets: [{key_id: '*', limit_usd: 100, limit_reset: daily}]\nalerts: {tool_failing: {sessions: 2}}"

func TestATenantSeesOnlyItsOwnAndCannotAct(t *testing.T) {
	t.Parallel()
	file, secrets := tokens(t, access.Token{Tenant: "acme"}, access.Token{Tenant: "acme", Content: true}, access.Token{Operator: true, Name: "on-call"})
	f := newFleet(t)
	f.serve(keyBudgets, file)
	tenant := f.as(secrets[0])
	reader := f.as(secrets[1])
	operator := f.as(secrets[2])
	foreign := &run{tenant: "globex", key: "their-key", id: "their-run", model: "their-model"}
	twin := &run{tenant: "globex", key: "their-key", id: "s", model: "their-model"}
	f.fold(acme("s").loop("fetch", 6), foreign.loop("their-tool", 6), twin.loop("fetch", 6))
	rig.Eventually(t, "the alerts", func() bool { return len(decode[map[string][]any](operator.get("/v1/alerts"))["alerts"]) >= 3 })

	for _, path := range []string{
		"/v1/sessions?state=all", "/v1/sessions?q=s", "/v1/sessions/s?", "/v1/spend?by=key,model", "/v1/coverage?", "/v1/budgets?", "/v1/alerts?",
		"/?", "/sessions?state=all", "/session?id=s", "/spend?by=model", "/spend?by=tenant", "/coverage?", "/budgets?", "/alerts?",
	} {
		f.get(path).is(401)
		tenant.get(path).is(200).lacks("globex", "their-", `class="button primary"`, "private-")
		tenant.get(path + "&tenant=globex").is(403)
	}
	operator.get("/v1/sessions").is(200, "their-run")
	tenant.get("/v1/sessions/their-run").is(404)
	tenant.get("/session?id=their-run").is(404).lacks("their-tool")
	tenant.get("/v1/actions").is(403)
	tenant.get("/activity").is(403)
	tenant.get("/session?id=s&content=true").is(403).lacks("private-")
	reader.get("/session?id=s&content=true").is(200, "private-argument")

	for _, path := range actions() {
		f.post(path, "why=x").is(401)
		tenant.post(path, "why=x").is(403, "operator")
	}
	rig.Equal(t, tenant.session("s").State, ops.Stopped)
	operator.post("/v1/sessions/s/resume", `{"tenant":"acme","why":"mended","by":"somebody else"}`).is(200, `"by":"on-call"`)
	operator.get("/v1/actions").is(200, `"by":"on-call","why":"mended"`).lacks("somebody else")
}

func TestOtherSitesCannotAct(t *testing.T) {
	t.Parallel()
	file, secrets := tokens(t, access.Token{Operator: true})
	for name, tokensFile := range map[string]string{"on loopback": "", "with tokens": file} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.serve(keyBudgets, tokensFile)
			f.fold(acme("s").loop("fetch", 6))
			// A browser adds the password that it remembers to whatever any page posts.
			browser := f.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+secrets[0])))
			for _, path := range actions() {
				for _, headers := range [][]string{
					{"Origin", "https://elsewhere.example", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"},
					{"Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site"},
					{"Origin", "https://elsewhere.example"},
					{"Origin", "null"},
				} {
					if status := browser.with(headers...).post(path, "why=x").status; status != 401 && status != 403 {
						t.Errorf("%s with %q: %d", path, headers, status)
					}
				}
			}
			browser.get("/resume?id=s&why=a+link").is(200)
			if tokensFile == "" {
				f.with("X-Forwarded-For", "192.0.2.1").post("/v1/sessions/s/resume", "why=x").is(403, "--tokens")
			}
			rig.Equal(t, f.as(secrets[0]).session("s").State, ops.Stopped)

			browser.with("Origin", f.base, "Sec-Fetch-Site", "same-origin").post("/resume?id=s", "why=mended").is(303)
			rig.Equal(t, f.as(secrets[0]).session("s").State, ops.Running)
		})
	}
}
