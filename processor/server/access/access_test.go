package access_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/test/rig"
)

// ask returns the grant that a request gets, or the status that refuses it.
func ask(guard func(http.Handler) http.Handler, host string, headers ...string) string {
	request, reply := httptest.NewRequest(http.MethodGet, "http://"+host+"/", nil), httptest.NewRecorder()
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		grant := access.From(r.Context())
		fmt.Fprintf(w, "{%s %t}", grant.Tenant, grant.Operator)
	})).ServeHTTP(reply, request)
	if reply.Code != http.StatusOK {
		return fmt.Sprint(reply.Code)
	}
	return reply.Body.String()
}

func expect(t *testing.T, cases map[string][2]string) {
	t.Helper()
	for name, c := range cases {
		if c[0] != c[1] {
			t.Errorf("%s: got %s, want %s", name, c[0], c[1])
		}
	}
}

func TestWithoutTokensOnlyThisMachineIsServed(t *testing.T) {
	g, operator := new(access.Guard), "{ true}"
	expect(t, map[string][2]string{
		"loopback":       {ask(g.API, "127.0.0.1:8787"), operator},
		"IPv6":           {ask(g.API, "[::1]:8787"), operator},
		"own origin":     {ask(g.API, "localhost:8787", "Origin: http://localhost:8787"), operator},
		"foreign host":   {ask(g.Pages, "localhost.example:8787"), "403"},
		"foreign origin": {ask(g.API, "localhost:8787", "Origin: http://localhost:3000"), "403"},
		"opaque origin":  {ask(g.API, "localhost:8787", "Origin: null"), "403"},
		"embedded":       {ask(g.Pages, "localhost", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: iframe"), "403"},
		"link to a page": {ask(g.Pages, "localhost", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"), operator},
	})
	for _, address := range []string{":0", "0.0.0.0:0"} {
		if _, err := g.Listen(address); err == nil || !strings.Contains(err.Error(), "doomstop token") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestTokens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokens.yaml")
	tenant, err := access.Add(path, access.Token{Tenant: "007"})
	rig.Must(t, err)
	text, _ := os.ReadFile(path)
	rig.Must(t, os.WriteFile(path, []byte("\ufeff# who may call\r\n"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o644))
	operator, err := access.Add(path, access.Token{Operator: true})
	rig.Must(t, err)
	if text, _ = os.ReadFile(path); strings.Contains(string(text), tenant) || !strings.Contains(string(text), "# who may call") {
		t.Errorf("the file holds a secret, or lost a comment:\n%s", text)
	}
	g, err := access.Load(path)
	rig.Must(t, err)
	password := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+tenant))
	expect(t, map[string][2]string{
		"tenant":           {ask(g.API, "guard.example", "Authorization: Bearer "+tenant), "{007 false}"},
		"operator":         {ask(g.API, "guard.example", "Authorization: bearer "+operator), "{ true}"},
		"none":             {ask(g.API, "localhost"), "401"},
		"the digest":       {ask(g.API, "localhost", "Authorization: Bearer "+keys.Digest(tenant)), "401"},
		"browser":          {ask(g.Pages, "guard.example", password), "{007 false}"},
		"password for API": {ask(g.API, "guard.example", password), "401"},
	})
	if (access.Grant{}).Sees("") || (access.Grant{Tenant: "a"}).Sees("b") {
		t.Error("a grant sees too much")
	}
}

func TestTokensThatAreMadeAtOnceAreAllKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokens.yaml")
	var adding sync.WaitGroup
	for range 8 {
		adding.Go(func() {
			if _, err := access.Add(path, access.Token{Tenant: "acme"}); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	tokens, err := access.List(path)
	rig.Must(t, err)
	rig.Equal(t, len(tokens), 8)
}

func TestRevokingKeepsTheOtherTokensAndTheirComments(t *testing.T) {
	entry := func(comment, name string) string {
		return fmt.Sprintf("  # %s\n  - name: %s\n    tenant: acme\n    sha256: %s\n", comment, name, keys.Digest(comment))
	}
	path := rig.File(t, "tokens.yaml", "version: 1\ntokens:\n"+entry("first", "ci")+entry("second", "ci")+entry("third", "web"))
	_, err := access.Revoke(path, "nobody")
	rig.Fails(t, err, nil, "nothing has the name")
	second := access.ID(keys.Digest("second"))
	_, err = access.Revoke(path, "ci")
	rig.Fails(t, err, nil, "several", second)
	_, err = access.Revoke(path, second)
	rig.Must(t, err)
	text, _ := os.ReadFile(path)
	rig.Equal(t, string(text), "version: 1\ntokens:\n"+entry("first", "ci")+entry("third", "web"))

	for _, name := range []string{"ci", "web"} {
		_, err = access.Revoke(path, name)
		rig.Must(t, err)
	}
	g, err := access.Load(path)
	rig.Must(t, err)
	rig.Equal(t, ask(g.API, "localhost", "Authorization: Bearer third"), "401")
}

func TestATokenWithNoTenantIsNotListedAsAnOperators(t *testing.T) {
	_, err := access.List(rig.File(t, "tokens.yaml", "tokens: [{sha256: "+keys.Digest("x")+"}]"))
	rig.Fails(t, err, nil, "either a tenant or operator")
}

func TestBadTokenFilesNeverOpenTheServer(t *testing.T) {
	digest := keys.Digest("x")
	for text, want := range map[string]string{
		"":                                     "no tokens",
		"tokens: [{tenant: a, sha256: dst_s}]": "64 hex digits",
		"tokens: [{tenant: a, token: dst_s}]":  `:1: unknown field "token"`,
		"tokens: [{sha256: " + digest + "}]":   "either a tenant or operator",
		"tokens: [{tenant: '*', sha256: " + digest + "}]":                                    "operator: true",
		"tokens: [{tenant: a, sha256: " + keys.Digest("") + "}]":                             "empty secret",
		"tokens: [{tenant: a, sha256: " + digest + "}, {tenant: b, sha256: " + digest + "}]": "token 2",
		"version: 2": "upgrade",
	} {
		if _, err := access.Load(rig.File(t, "tokens.yaml", text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "dst_s") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
