package traces_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/otlp"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

// A traced is a file of spans and what must come of it. Those in testdata/reports are made up in the
// shapes of public bug reports. Those in testdata/recorded are what the real programs sent, less
// their stack traces, as a scripted model asked them for one failing call seven times.
type traced struct {
	name, file string
	want       gjson.Result
}

func cases(t *testing.T) (list []traced) {
	t.Helper()
	reports := "testdata/reports"
	if shared := os.Getenv("DOOMSTOP_TESTDATA"); shared != "" {
		reports = filepath.Join(shared, "reports", "spans")
	}
	for _, folder := range []string{reports, "testdata/recorded"} {
		expected, err := os.ReadFile(filepath.Join(folder, "expected.jsonl"))
		rig.Must(t, err)
		for line := range strings.Lines(string(expected)) {
			want := gjson.Parse(line)
			file, err := filepath.Abs(filepath.Join(folder, want.Get("files.0").Str))
			rig.Must(t, err)
			list = append(list, traced{name: want.Get("name").Str, file: file, want: want})
		}
	}
	return list
}

// A result is what the sessions of one tenant add up to.
type result struct {
	sessions, calls int64
	cost            events.Money
	acted           bool
}

// resultsOf reads the JSON of replay.
func resultsOf(t *testing.T, output string) map[string]result {
	t.Helper()
	results := map[string]result{}
	for text := range strings.Lines(output) {
		line := gjson.Parse(text)
		r := results[line.Get("tenant").Str]
		if line.Get("kind").Str == "session" {
			cost, err := events.ParseMoney(line.Get("cost_usd").Raw)
			rig.Must(t, err)
			r.sessions++
			r.calls += line.Get("tool_calls").Int()
			r.cost += cost
		}
		r.acted = r.acted || slices.Contains([]string{"block", "stop"}, line.Get("action").Str)
		results[line.Get("tenant").Str] = r
	}
	return results
}

func (c traced) check(t *testing.T, way string, got result) {
	t.Helper()
	want := got
	want.sessions = 1
	if cost := c.want.Get("cost_usd"); cost.Exists() {
		var err error
		want.cost, err = events.ParseMoney(cost.Raw)
		rig.Must(t, err)
	}
	if calls := c.want.Get("tool_calls"); calls.Exists() {
		want.calls = calls.Int()
	}
	want.acted = c.want.Get("acts").Bool()
	if got != want {
		t.Errorf("%s, %s: got %+v, want %+v\n%s", c.name, way, got, want, c.want.Get("why"))
	}
}

func TestEachInstrumentationThroughReplay(t *testing.T) {
	for _, c := range cases(t) {
		output := rig.Start(t, nil, "replay", "--format", "json", c.file).Succeeds()
		c.check(t, "replayed", resultsOf(t, output)[events.Default])
	}
}

// oneByOne returns an export for each span of one, in the order in which they ended.
func oneByOne(export []byte) (exports [][]byte) {
	for _, resource := range gjson.GetBytes(export, "resourceSpans").Array() {
		for _, scope := range resource.Get("scopeSpans").Array() {
			for _, span := range scope.Get("spans").Array() {
				exports = append(exports, fmt.Appendf(nil, `{"resourceSpans":[{"resource":%s,"scopeSpans":[{"scope":%s,"spans":[%s]}]}]}`,
					resource.Get("resource").Raw, scope.Get("scope").Raw, span.Raw))
			}
		}
	}
	end := func(export []byte) uint64 {
		return gjson.GetBytes(export, "resourceSpans.0.scopeSpans.0.spans.0.endTimeUnixNano").Uint()
	}
	slices.SortStableFunc(exports, func(a, b []byte) int { return cmp.Compare(end(a), end(b)) })
	return exports
}

// tokensFor returns a file that gives each tenant the token token-TENANT.
func tokensFor(t *testing.T, tenants ...string) string {
	t.Helper()
	text := "tokens:\n"
	for _, tenant := range tenants {
		text += fmt.Sprintf("- {tenant: %s, sha256: \"%x\"}\n", tenant, sha256.Sum256([]byte("token-"+tenant)))
	}
	return rig.File(t, "tokens.yaml", text)
}

func TestEachInstrumentationThroughAProcessor(t *testing.T) {
	r := broker.Rig(t, topics.Layout{Partitions: 2})
	var tenants []string
	for _, c := range cases(t) {
		tenants = append(tenants, c.name+"-whole", c.name+"-apart")
	}
	url := r.Processor(t.TempDir(), "--tokens", tokensFor(t, tenants...)).URL()
	for _, c := range cases(t) {
		whole, err := os.ReadFile(c.file)
		rig.Must(t, err)
		for way, exports := range map[string][][]byte{"-whole": {whole, whole}, "-apart": oneByOne(whole)} {
			for _, export := range exports {
				status, answer := post(t, url, "token-"+c.name+way, otlp.JSON, export)
				rig.Equal(t, fmt.Sprint(status, answer), "200{}")
			}
		}
	}
	r.Settle()
	acted := map[string]bool{}
	commands, _ := r.Control()
	for _, c := range commands {
		acted[c.Tenant] = acted[c.Tenant] || c.Action == events.Block || c.Action == events.Stop
	}
	results := resultsOf(t, r.Run("replay", "--format", "json"))
	for _, c := range cases(t) {
		for _, way := range []string{"-whole", "-apart"} {
			got := results[c.name+way]
			got.acted = acted[c.name+way]
			c.check(t, way, got)
		}
	}
}
