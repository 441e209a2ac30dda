package agents_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// maskFragments are the pieces of all that the masks look for.
const maskFragments = `pid|Pid|PGID|process|Chunk|msg|request|req|trace|span|id|ID|took|time|elapsed|_at|_ms|ts| at 0x|` +
	` | | |:|: |=|"|'|\"|<|-|_|.|,|/|@|+|T|Z|\n|` + "\n|\t|" +
	`0|7|12|09|2026|123456|a1b2c3|2026-11-12|09:00:02|s|ms|µs|m|h|min|seconds|x|é|😀`

func TestTypeScriptConcealsAsGoDoes(t *testing.T) {
	p := programs.TypeScript(t, "testdata/typescript/conceal.mjs", programs.Endpoint{})
	random := rand.New(rand.NewPCG(1, 2))
	fragments := strings.Split(maskFragments, "|")
	texts := make([]string, 20_000)
	for i := range texts {
		for range 1 + random.IntN(30) {
			texts[i] += fragments[random.IntN(len(fragments))]
		}
	}
	file, err := json.Marshal(texts)
	rig.Must(t, err)

	lines := strings.Split(p.Run(rig.File(t, "texts.json", string(file))).Succeeds(), "\n")
	for i, text := range texts {
		value, err := json.Marshal(text)
		rig.Must(t, err)
		event := events.Event{Output: value, Text: value}
		event.Conceal()
		if want := event.OutputHash + " " + event.OutputSketch + " " + event.TextDigest; lines[i] != want {
			t.Fatalf("%q gives %s, want %s", text, lines[i], want)
		}
	}
}
