package console_test

import (
	"bytes"
	"io/fs"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/schemas"
	"github.com/doomstop/doomstop/test/rig"
)

// spec is openapi.yaml, in which no object may have a field that is not described.
type spec struct {
	document map[string]any
	routes   *http.ServeMux
	compiler *jsonschema.Compiler
	// answered holds the patterns that have answered 200.
	answered map[string]bool
}

func loadSpec(t testing.TB) *spec {
	s := &spec{routes: http.NewServeMux(), compiler: jsonschema.NewCompiler(), answered: map[string]bool{}}
	s.compiler.AssertFormat()
	for _, name := range []string{"openapi.yaml", "event.schema.json", "control.schema.json"} {
		text, err := schemas.Files.ReadFile(name)
		rig.Must(t, err)
		if name == "openapi.yaml" {
			text, err = yaml.YAMLToJSON(text)
			rig.Must(t, err)
		}
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		rig.Must(t, err)
		if name == "openapi.yaml" {
			s.document = document.(map[string]any)
			closeObjects(s.at("components/schemas"))
		}
		rig.Must(t, s.compiler.AddResource(name, document))
	}
	for _, pattern := range s.patterns() {
		s.routes.Handle(pattern, http.NotFoundHandler())
	}
	return s
}

func closeObjects(node any) {
	object, _ := node.(map[string]any)
	for _, child := range object {
		closeObjects(child)
	}
	if object["type"] == "object" && object["properties"] != nil {
		object["additionalProperties"] = false
	}
}

// at follows a JSON pointer.
func (s *spec) at(pointer string) map[string]any {
	node := s.document
	for name := range strings.SplitSeq(pointer, "/") {
		node, _ = node[strings.ReplaceAll(name, "~1", "/")].(map[string]any)
	}
	return node
}

// resolve follows a reference, if there is one at the pointer.
func (s *spec) resolve(pointer string) string {
	if target, refers := s.at(pointer)["$ref"].(string); refers {
		return strings.TrimPrefix(target, "#/")
	}
	return pointer
}

func (s *spec) patterns() (patterns []string) {
	for path, methods := range s.at("paths") {
		for method := range methods.(map[string]any) {
			patterns = append(patterns, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(patterns)
	return patterns
}

func (s *spec) parameters(operation string) (names []string) {
	listed, _ := s.at(operation)["parameters"].([]any)
	for _, item := range listed {
		parameter := item.(map[string]any)
		if target, refers := parameter["$ref"].(string); refers {
			parameter = s.at(strings.TrimPrefix(target, "#/"))
		}
		names = append(names, parameter["name"].(string))
	}
	return slices.AppendSeq(names, maps.Keys(s.at(operation+"/requestBody/content/application~1json/schema/properties")))
}

// check fails the test unless an exchange is as described. It passes over the console's pages.
func (s *spec) check(t testing.TB, request *http.Request, response *http.Response, body []byte) {
	t.Helper()
	_, pattern := s.routes.Handler(request)
	if pattern == "" {
		if strings.HasPrefix(request.URL.Path, "/v1/") {
			t.Fatalf("%s %s is not described", request.Method, request.URL.Path)
		}
		return
	}
	method, path, _ := strings.Cut(pattern, " ")
	operation := "paths/" + strings.ReplaceAll(path, "/", "~1") + "/" + strings.ToLower(method)
	if response.StatusCode == http.StatusOK {
		s.answered[pattern] = true
		for name := range request.URL.Query() {
			if !slices.Contains(s.parameters(operation), name) {
				t.Fatalf("%s has no parameter %s", pattern, name)
			}
		}
	}
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	content := s.resolve(operation+"/responses/"+strconv.Itoa(response.StatusCode)) + "/content/" + strings.ReplaceAll(kind, "/", "~1")
	if s.at(content) == nil {
		t.Fatalf("%s answered %d with %s, which is not described: %s", pattern, response.StatusCode, kind, body)
	}
	if kind != "application/json" {
		return
	}
	schema, err := s.compiler.Compile("openapi.yaml#" + (&url.URL{Fragment: "/" + content + "/schema"}).EscapedFragment())
	rig.Must(t, err)
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	rig.Must(t, err)
	if err := schema.Validate(value); err != nil {
		t.Fatalf("%s answered %s\n%v", pattern, body, err)
	}
}

func TestEveryRouteIsDescribed(t *testing.T) {
	var served []string
	route := regexp.MustCompile(`"((?:GET|POST|PUT|PATCH|DELETE) /[^"]*)"`)
	rig.Must(t, filepath.WalkDir(filepath.Join(rig.Root(t), "processor", "server"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "console" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range route.FindAllSubmatch(source, -1) {
			served = append(served, string(match[1]))
		}
		return err
	}))
	slices.Sort(served)
	rig.Equal(t, served, loadSpec(t).patterns())
}

func TestEveryDescribedPathAnswers(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "budgets: [{key_id: '*', limit_usd: 5, limit_reset: daily}]")
	f.post("/v1/events?wait_ms=1", strings.Join(acme("s").loop("fetch", 6), "\n")).is(200)
	f.post("/v1/events", `{"type":"nonsense"}`).is(400)
	f.with("Content-Type", "application/json").post("/v1/traces", `{"resourceSpans":[]}`).is(200)
	f.with("Content-Type", "application/json").post("/v1/traces", `{`).is(400)
	f.Settle()
	for _, path := range []string{"/healthz", "/metrics", "/v1/sessions", "/v1/sessions/s", "/v1/spend?by=hour,model&since=2d", "/v1/coverage?since=2d&limit=5", "/v1/budgets", "/v1/pauses", "/v1/stops?session_id=s", "/v1/alerts"} {
		f.get(path).is(200)
	}
	for _, path := range []string{"/v1/tools/fetch/resume?dry_run=true", "/v1/sessions/s/resume?add_usd=1", "/v1/sessions/s/stop", "/v1/grants?tenant=acme&key_id=bot&amount_usd=1"} {
		f.post(path, `{"why":"a test"}`).is(200)
	}
	f.post("/v1/tools/fetch/pause", `{"tenant":"acme","why":"a test"}`).is(200)
	f.post("/v1/tools/fetch/unpause", `{"tenant":"acme","why":"a test"}`).is(200)
	f.get("/v1/actions?before=99").is(200)
	marked := decode[judged](f.post("/v1/sessions/s/verdict", `{"loop":false,"why":"a test"}`))
	verdict := "/v1/verdicts/" + strconv.FormatInt(marked.Verdict.Number, 10)
	f.post(verdict+"/apply?proposal="+marked.Proposal.ID, `{"why":"a test"}`).is(200)
	f.get(verdict).is(200)
	f.get("/v1/verdicts").is(200)
	grants := decode[map[string][]ops.Grant](f.get("/v1/grants?tenant=acme"))
	f.post("/v1/grants/"+strconv.FormatInt(grants["grants"][0].Number, 10)+"/take-back", `{"why":"a test"}`).is(200)
	key := decode[map[string]any](f.post("/v1/keys", `{"key_id":"bot","limit_usd":1,"expires_at":"1d","models":["m"],"why":"a test"}`).is(200))
	f.post("/v1/keys/limit", `{"key_id":"bot","limit_usd":2,"timezone":"Asia/Tokyo","why":"a test"}`).is(200)
	f.post("/v1/keys/"+key["id"].(string)+"/revoke", `{"why":"a test"}`).is(200)
	f.get("/v1/keys?all=true&limit=1").is(200)

	// A stream has no end, so only its head is checked.
	f.get("/v1/commands?cursor=x").is(400)
	request, err := http.NewRequestWithContext(rig.Context(t), http.MethodGet, f.base+"/v1/commands?tenant=acme", nil)
	rig.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	f.spec.check(t, request, response, nil)

	rig.Equal(t, slices.Sorted(maps.Keys(f.spec.answered)), f.spec.patterns())
}
