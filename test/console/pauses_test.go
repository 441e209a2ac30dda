package console_test

import (
	"testing"

	"github.com/doomstop/doomstop/processor/server/access"
)

func TestAToolIsPausedForOneTenantOrForAll(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	file, secrets := tokens(t, access.Token{Name: "ada", Operator: true}, access.Token{Name: "app", Tenant: "acme"})
	f.serve("", file)
	operator, tenant := f.as(secrets[0]), f.as(secrets[1])

	operator.post("/v1/tools/fetch/pause", `{"why":"for whom?"}`).is(400, "all_tenants")
	operator.post("/v1/tools/fetch/pause", `{"why":"both","tenant":"acme","all_tenants":true}`).is(400)
	tenant.post("/v1/tools/fetch/pause", `{"why":"it may not"}`).is(403)
	operator.post("/v1/tools/fetch/unpause", `{"why":"early","tenant":"acme"}`).is(404)

	operator.post("/v1/tools/private/pause", `{"why":"a test","tenant":"globex"}`).is(200, `"tool":"private"`)
	operator.get("/pause").is(200, "Every tenant")
	operator.post("/pause", "tool=%3Cb%3Email&all_tenants=true&why=it+mails+strangers").is(303)
	tenant.get("/v1/pauses").is(200, "ada paused it: it mails strangers").lacks("private")
	tenant.get("/pauses").is(200, "&lt;b&gt;mail", "Every tenant").lacks("private", "<b>mail", "unpause")
	operator.post("/v1/tools/%3Cb%3Email/unpause", `{"why":"only here","tenant":"acme"}`).is(409, "every tenant")

	operator.get("/unpause?tool=private&tenant=globex").is(200, "for globex?")
	operator.post("/unpause?tool=private&tenant=globex", "why=mended").is(303)
	operator.get("/pauses").is(200, "it mails strangers").lacks("private")
	operator.get("/activity").is(200, "private for globex")
}
