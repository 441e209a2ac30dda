package keys_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/test/rig"
)

// A rank is a kind of caller. Each may do all that those before it may.
type rank int

const (
	anyone rank = iota // with no key that works
	bound              // to the key id alice
	tenant
	admin
	operator
)

// A rule says who may use a route, and how to ask. Its parameters name the tenant acme, and what is alice's.
type rule struct {
	least      rank
	parameters string
}

// rules is who may do what. It has every route of a processor.
func rules() map[string]rule {
	return map[string]rule{
		"GET /healthz": {anyone, ""},
		"GET /readyz":  {anyone, ""},
		"GET /metrics": {anyone, ""},

		"POST /v1/events":       {bound, ""},
		"POST /v1/traces":       {bound, ""},
		"GET /v1/commands":      {bound, ""},
		"GET /v1/sessions":      {bound, "state=all"},
		"GET /v1/sessions/{id}": {bound, ""},
		"GET /v1/spend":         {bound, "by=key,model,session"},
		"GET /v1/coverage":      {bound, ""},
		"GET /v1/stops":         {bound, "since=1h"},
		"GET /v1/budgets":       {bound, ""},
		"GET /v1/pauses":        {tenant, ""},
		"GET /v1/verdicts":      {tenant, ""},
		"GET /v1/alerts":        {tenant, ""},

		"POST /v1/sessions/{id}/stop":        {admin, ""},
		"POST /v1/sessions/{id}/resume":      {admin, ""},
		"POST /v1/tools/{tool}/resume":       {admin, ""},
		"POST /v1/tools/{tool}/pause":        {admin, ""},
		"POST /v1/tools/{tool}/unpause":      {admin, ""},
		"POST /v1/grants":                    {admin, "key_id=alice&amount_usd=1"},
		"GET /v1/grants":                     {admin, ""},
		"POST /v1/grants/{number}/take-back": {admin, ""},
		"GET /v1/keys":                       {admin, ""},
		"POST /v1/keys":                      {admin, "key_id=carol"},
		"POST /v1/keys/limit":                {admin, "key_id=carol&limit_usd=1"},
		"POST /v1/keys/{id}/revoke":          {admin, ""},
		"POST /v1/sessions/{id}/verdict":     {admin, "loop=true"},
		"GET /v1/verdicts/{number}":          {admin, ""},
		"POST /v1/verdicts/{number}/apply":   {operator, "proposal=PROPOSAL"},
		"GET /v1/actions":                    {operator, ""},
		"GET /debug/pprof/":                  {operator, ""},

		"GET /{$}":         {bound, ""},
		"GET /console.css": {bound, ""},
		"GET /console.js":  {bound, ""},
		"GET /icon.svg":    {bound, ""},
		"GET /sessions":    {bound, "state=all"},
		"GET /search":      {bound, "q=alices-run"},
		"GET /session":     {bound, "id=alices-run"},
		"GET /spend":       {bound, "by=key"},
		"GET /spend.csv":   {bound, "by=session"},
		"GET /pauses":      {tenant, ""},
		"GET /budgets":     {bound, ""},
		"GET /coverage":    {bound, ""},
		"GET /alerts":      {tenant, ""},
		"GET /verdicts":    {tenant, ""},
		"GET /verdict":     {admin, "number=VERDICT"},
		"GET /keys":        {admin, ""},
		"GET /activity":    {operator, ""},

		// A form is shown and posted at one address.
		"FORM /stop":           {admin, "id=alices-run"},
		"FORM /resume":         {admin, "id=alices-run"},
		"FORM /resume-tool":    {admin, "tool=fetch"},
		"FORM /pause":          {admin, "tool=fetch"},
		"FORM /unpause":        {admin, "tool=fetch"},
		"FORM /grant":          {admin, "key_id=alice&amount_usd=1"},
		"FORM /take-back":      {admin, "number=GRANT"},
		"FORM /not-a-loop":     {admin, "id=alices-run"},
		"FORM /was-a-loop":     {admin, "id=alices-run"},
		"FORM /apply-proposal": {operator, "number=VERDICT&proposal=PROPOSAL"},
		"FORM /new-key":        {admin, "key_id=carol"},
		"FORM /limit-key":      {admin, "key_id=carol&limit_usd=1"},
		"FORM /revoke-key":     {admin, "id=SPARE"},
	}
}

func rulesByPattern() map[string]rule {
	byPattern := map[string]rule{}
	for pattern, r := range rules() {
		if path, isForm := strings.CutPrefix(pattern, "FORM "); isForm {
			byPattern["GET "+path] = r
			pattern = "POST " + path
		}
		byPattern[pattern] = r
	}
	return byPattern
}

// servedPatterns finds the routes in the source: each pattern that is spelled out, and each of the console's actions.
func servedPatterns(t *testing.T) []string {
	served := map[string]bool{"GET /debug/pprof/": true}
	isPattern := regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE) /\S*$`)
	visit := func(node ast.Node) bool {
		if text := stringOf(node); isPattern.MatchString(text) && !strings.HasSuffix(text, " /") {
			served[text] = true
		}
		if literal, ok := node.(*ast.CompositeLit); ok {
			if kind, ok := literal.Type.(*ast.MapType); ok && fmt.Sprint(kind.Value) == "action" {
				for _, element := range literal.Elts {
					path := stringOf(element.(*ast.KeyValueExpr).Key)
					served["GET /"+path] = true
					served["POST /"+path] = true
				}
			}
		}
		return true
	}
	rig.Must(t, filepath.WalkDir(filepath.Join(rig.Root(t), "processor", "server"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err == nil {
			ast.Inspect(file, visit)
		}
		return err
	}))
	return slices.Sorted(maps.Keys(served))
}

func stringOf(node ast.Node) (text string) {
	if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
		text, _ = strconv.Unquote(literal.Value)
	}
	return text
}

func TestEveryRouteHasARule(t *testing.T) {
	served := servedPatterns(t)
	ruled := rulesByPattern()
	for _, pattern := range served {
		if _, found := ruled[pattern]; !found {
			t.Errorf("add %q to rules, which says who may use it", pattern)
		}
	}
	for pattern := range ruled {
		if !slices.Contains(served, pattern) {
			t.Errorf("%q has a rule, and is not served", pattern)
		}
	}
}

type credential struct {
	name, secret string
	rank         rank
	foreign      bool // it is of another tenant than acme
	callsModels  bool
}

// status is what a credential must get from a route, or 0 if it must be let in.
func (c credential) status(pattern string, r rule) int {
	_, path, _ := strings.Cut(pattern, " ")
	ofNoTenant := strings.HasPrefix(path, "/console.") || path == "/icon.svg"
	switch {
	case r.least == anyone:
		return 0
	case c.rank == anyone:
		return http.StatusUnauthorized
	case c.rank < r.least, c.foreign && !ofNoTenant:
		return http.StatusForbidden
	}
	return 0
}

const acmeSpan = `{"resourceSpans":[{"resource":{"attributes":[{"key":"doomstop.tenant","value":{"stringValue":"acme"}}]},"scopeSpans":[{"spans":[{
	"traceId":"0102030405060708090a0b0c0d0e0f10","spanId":"0102030405060708","name":"chat","startTimeUnixNano":"1","endTimeUnixNano":"2","attributes":[
	{"key":"gen_ai.operation.name","value":{"stringValue":"chat"}},{"key":"gen_ai.request.model","value":{"stringValue":"gpt-4.1"}},
	{"key":"doomstop.key_id","value":{"stringValue":"carol"}},{"key":"gen_ai.conversation.id","value":{"stringValue":"traced"}},
	{"key":"gen_ai.usage.input_tokens","value":{"intValue":"1000000"}},{"key":"gen_ai.usage.output_tokens","value":{"intValue":"0"}}]}]}]}]}`

// request returns a route and a body that anyone who may use the pattern gets an answer to.
// Made fills in the names in capitals.
func (r rule) request(pattern string, made *strings.Replacer) (route, body string) {
	route = strings.NewReplacer("{$}", "", "keys/{id}", "keys/SPARE", "verdicts/{number}", "verdicts/VERDICT", "grants/{number}", "grants/GRANT", "{id}", "alices-run", "{tool}", "fetch").Replace(pattern)
	route = made.Replace(route)
	parameters := made.Replace(r.parameters)
	if !strings.HasSuffix(pattern, "/apply") { // the policy is of no tenant
		parameters = strings.Trim("tenant=acme&"+parameters, "&")
	}
	switch {
	case pattern == "POST /v1/events":
		return route, `{"type":"ping","tenant":"acme","session_id":"alices-run"}`
	case pattern == "POST /v1/traces":
		return route, acmeSpan
	case strings.HasPrefix(pattern, "POST"):
		return route + "?" + parameters, "why=a+test"
	}
	return route + "?" + parameters, ""
}

func TestWhoMayDoWhat(t *testing.T) {
	t.Parallel()
	tokens := filepath.Join(t.TempDir(), "tokens.yaml")
	filed := func(token access.Token) string {
		secret, err := access.Add(tokens, token)
		rig.Must(t, err)
		return secret
	}
	credentials := []credential{
		{name: "a tenant's token from a file", secret: filed(access.Token{Tenant: "acme"}), rank: tenant},
		{name: "an operator's token from a file", secret: filed(access.Token{Operator: true}), rank: operator},
	}
	policy := rig.File(t, "policy.yaml", "budgets: [{limit_usd: 900}, {key_id: '*', limit_usd: 100}, {key_id: 'bobs-*', shared: true, limit_usd: 80}, {key_id: '*', model: '*-model', limit_usd: 90}]")
	w := newWorld(t, broker, "--tokens", tokens, "--pprof", "--policy", policy)
	config := fmt.Sprintf("upstream: {url: %s/v1}\nkeys: [{tenant: acme, key_id: filed, sha256: %q}]", w.model.URL, keys.Digest("from-a-file"))
	gateway := w.serve("--listen", "gateway", "--config", rig.File(t, "gateway.yaml", config))

	secretOf := func(fields string) string {
		secret, _ := w.made(fields)
		return secret
	}
	revoked, id := w.made(`"role":"operator"`)
	w.api(w.operator, "POST /v1/keys/"+id+"/revoke", "why=gone").is(t, 200)
	expired := secretOf(`"tenant":"acme","key_id":"alice","expires_at":"1s"`)
	alice := secretOf(`"tenant":"acme","key_id":"alice"`)
	_, spare := w.made(`"tenant":"acme"`)
	credentials = append(credentials,
		credential{name: "none"},
		credential{name: "an unknown key", secret: keys.NewSecret("dsr_")},
		credential{name: "a key's digest", secret: keys.Digest(w.operator)},
		credential{name: "a revoked key", secret: revoked},
		credential{name: "an expired key", secret: expired},
		credential{name: "a key from a gateway's file", secret: "from-a-file", callsModels: true},
		credential{name: "a bound key", secret: alice, rank: bound, callsModels: true},
		credential{name: "a tenant's key", secret: secretOf(`"tenant":"acme"`), rank: tenant},
		credential{name: "an admin's key", secret: secretOf(`"tenant":"acme","role":"admin"`), rank: admin},
		credential{name: "an operator's key", secret: w.operator, rank: operator},
		credential{name: "another tenant's bound key", secret: secretOf(`"tenant":"globex","key_id":"alice"`), rank: bound, foreign: true, callsModels: true},
		credential{name: "another tenant's admin", secret: secretOf(`"tenant":"globex","role":"admin"`), rank: admin, foreign: true},
	)
	w.api(alice, "POST /v1/events", loop("", "alices-run", "fetch")).is(t, 200)
	w.api(w.operator, "POST /v1/events", loop(`"tenant":"acme","key_id":"bobs-key",`, "bobs-run", "bobs-tool")).is(t, 200)
	w.api(w.operator, "POST /v1/events", loop(`"tenant":"globex","key_id":"alice",`, "theirs-run", "theirs-tool")).is(t, 200)
	w.api(alice, "POST /v1/events", loop("", "judged", "poll")).is(t, 200)
	w.Settle()
	judged := w.api(w.operator, "POST /v1/sessions/judged/verdict", "loop=false&why=a+test").is(t, 200)
	w.api(w.operator, "POST /v1/sessions/theirs-run/verdict", "loop=true&why=theirs-reason").is(t, 200)
	w.api(w.operator, "POST /v1/tools/theirs-tool/pause", "tenant=globex&why=theirs-reason").is(t, 200)
	w.api(w.operator, "POST /v1/grants", "tenant=globex&key_id=alice&amount_usd=1&why=theirs-reason").is(t, 200)
	w.api(w.operator, "POST /v1/grants", "tenant=acme&key_id=bobs-key&amount_usd=1&why=bobs-reason").is(t, 200)
	grant := w.api(w.operator, "GET /v1/actions", "").get("actions.0.number")
	made := strings.NewReplacer("SPARE", spare, "GRANT", grant, "VERDICT", judged.get("verdict.number"), "PROPOSAL", judged.get("proposal.id"))
	rig.Eventually(t, "the key to expire", func() bool { return w.api(expired, "GET /icon.svg", "").status == 401 })

	ruled := rulesByPattern()
	for _, pattern := range slices.Sorted(maps.Keys(ruled)) { // so that all is read before any action
		route, body := ruled[pattern].request(pattern, made)
		for _, c := range credentials {
			want := c.status(pattern, ruled[pattern])
			if want == 0 && strings.HasSuffix(pattern, "/unpause") { // which needs something to end
				w.api(w.operator, "POST /v1/tools/fetch/pause", "tenant=acme&why=a+test").is(t, 200)
			}
			got := w.api(c.secret, route, body)
			doneByAnEarlierCaller := got.status == http.StatusConflict && strings.HasPrefix(route, "POST")
			letIn := got.status == http.StatusOK || got.status == http.StatusSeeOther || doneByAnEarlierCaller
			if want == 0 && !letIn || want != 0 && got.status != want {
				t.Errorf("%s with %s: got %d, want %d (0 is success): %.300s", route, c.name, got.status, want, got.body)
			}
			if ruled[pattern].least == anyone || !strings.HasPrefix(route, "GET") || c.rank == anyone || c.rank == operator || c.foreign {
				continue
			}
			// Naming no tenant must show no more.
			seen := got.body + w.api(c.secret, strings.Replace(route, "tenant=acme", "", 1), "").body
			if strings.Contains(seen, "theirs-") || strings.Contains(seen, "globex") || c.rank == bound && strings.Contains(seen, "bobs-") {
				t.Errorf("%s shows %s what is another's: %s", route, c.name, seen)
			}
		}
	}

	for _, c := range credentials {
		want := http.StatusUnauthorized
		if c.callsModels {
			want = http.StatusOK
		} else if c.rank != anyone && keys.IsMade(c.secret) {
			want = http.StatusForbidden
		}
		if got := gateway.ask(c.secret); got.status != want {
			t.Errorf("the gateway with %s: got %d, want %d: %s", c.name, got.status, want, got.body)
		}
	}
}
