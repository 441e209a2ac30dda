package upgrade_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/test/rig"
)

// nextRelease builds this tree with another step cap, another fallback price and another price list.
func nextRelease(t *testing.T) string {
	root := rig.Root(t)
	replace := map[string]string{}
	for file, change := range map[string][2]string{
		"processor/policy/settings.go": {"max_steps: 250", "max_steps: 4"},
		"processor/policy/price.go":    {"fallback_price: {input: 5,", "fallback_price: {input: 50,"},
		"processor/policy/basis.go":    {"prices.Default()", "prices.Version1()"},
	} {
		path := filepath.Join(root, file)
		source, err := os.ReadFile(path)
		rig.Must(t, err)
		rig.Contains(t, string(source), change[0])
		replace[path] = rig.File(t, "source.go", strings.Replace(string(source), change[0], change[1], 1))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	rig.Must(t, err)
	binary := filepath.Join(t.TempDir(), "doomstop")
	run(t, root, "go", "build", "-buildvcs=false", "-overlay", rig.File(t, "overlay.json", string(overlay)), "-o", binary, "./cmd/doomstop")
	return binary
}

func TestNewDefaultsAndPricesLeaveHistoryAsItWas(t *testing.T) {
	t.Parallel()
	w := &world{Rig: rig.New(t), t: t}
	binary := nextRelease(t)
	next := func(args ...string) *rig.Process { return rig.StartBinary(t, binary, w.Env("operator"), args...) }
	history := func(session string) []string {
		return append(repeat(session, 1, 6, timedOut),
			`{"type":"usage","session_id":"`+session+`-unpriced","step":1,"model":"nobody-knows","input_tokens":100000}`,
			`{"type":"usage","session_id":"`+session+`-long","step":1,"model":"claude-sonnet-4-5","input_tokens":400000}`)
	}
	dataDir := t.TempDir()
	processor := w.Processor(dataDir)
	processor.URL()
	w.Publish(history("before")...)
	w.Settle()
	recorded := w.Run("replay", "--format", "json")
	rig.Contains(t, recorded, `"before-unpriced","steps":1,"tool_calls":0,"cost_usd":0.5,`, `"before-long","steps":1,"tool_calls":0,"cost_usd":2.4,`)
	export := filepath.Join(t.TempDir(), "export.jsonl.gz")
	w.Run("export", export)
	rig.Equal(t, next("replay", "--format", "json").Succeeds(), recorded)
	rig.Equal(t, next("replay", "--format", "json", export).Succeeds(), recorded)

	// The next release joins the running one, and both then fold under what it has recorded.
	next("run", "--data-dir", t.TempDir(), "--http", "127.0.0.1:0").URL()
	w.Publish(history("after")...)
	told := w.told()
	rig.Equal(t, told["before"], ladder)
	rig.Contains(t, told["after"], "4 stop")
	both := w.Run("replay", "--format", "json")
	rig.Equal(t, next("replay", "--format", "json").Succeeds(), both)
	for line := range strings.Lines(recorded) {
		rig.Contains(t, both, line)
	}
	rig.Contains(t, both, `"after-unpriced","steps":1,"tool_calls":0,"cost_usd":5,`, `"after-long","steps":1,"tool_calls":0,"cost_usd":1.2,`)
	for _, verified := range []string{w.Run("replay", "--verify"), next("replay", "--verify").Succeeds()} {
		rig.Equal(t, strings.Count(verified, "\n"), 1)
		rig.Contains(t, verified, "matched, 0 differences")
	}
}
