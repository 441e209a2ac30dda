package events

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/dlclark/regexp2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

var updateVectors = flag.Bool("update", false, "fill in the test vectors from their inputs")

// checkVectors holds each vector of a file, one to a line, to what fill makes of its input.
func checkVectors[V any](t *testing.T, path string, fill func(*V)) {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var vectors []V
	if err := json.Unmarshal(data, &vectors); err != nil || len(vectors) == 0 {
		t.Fatal(len(vectors), err)
	}
	var lines []string
	for _, v := range vectors {
		want, _ := json.Marshal(v)
		fill(&v)
		got, _ := json.Marshal(v)
		if string(got) != string(want) && !*updateVectors {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		lines = append(lines, string(got))
	}
	if *updateVectors {
		if err := os.WriteFile(path, []byte("[\n"+strings.Join(lines, ",\n")+"\n]\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestOutputVectors(t *testing.T) {
	type vector struct {
		Output jsontext.Value `json:"output"`
		Masked string         `json:"masked"`
		Hash   string         `json:"hash"`
		Sketch string         `json:"sketch"`
	}
	checkVectors(t, "testdata/masks.json", func(v *vector) {
		e := Event{Output: v.Output}
		e.Conceal()
		v.Masked = string(new(Outcomes).masked(v.Output))
		v.Hash = e.OutputHash
		v.Sketch = e.OutputSketch
	})
}

func TestTextVectors(t *testing.T) {
	type vector struct {
		Text   jsontext.Value `json:"text"`
		Digest string         `json:"digest"`
	}
	checkVectors(t, "testdata/texts.json", func(v *vector) {
		e := Event{Text: v.Text}
		e.Conceal()
		v.Digest = e.TextDigest
	})
}

func someText(t *rapid.T) string {
	pieces := []string{"1", "09", "2026", "-11-12", "T", ":", "=", ":00", ".", " ", " ", "s", "m", "h", "µ", "req", "uest ", "_", "-", "id", "ID",
		"time", `"`, `\`, "x", "Z", "+", "p", "Pid", "pid", "pgid", "msg", "msg_", "process", "Process ", "chunk", "Message", "<", "@", " at 0x", "7f3a9c",
		"\n", `\n`, ",", "id: ", "id ", "took", "latency", "_at", "ts", "ms", "elapsed", "timestamp", "duration", "_seconds", "'", "/11/12", "09:00", "trace",
		"span", "request", "call", "tool_use", "session", "ns", "us", "min"}
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 60).Draw(t, "text"), "")
}

func quoted(text string) jsontext.Value {
	value, _ := jsontext.AppendQuote(nil, text)
	return value
}

func TestMasksOnlyReplace(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text := someText(t)
		rest := text
		for kept := range strings.SplitSeq(string(new(Outcomes).masked(quoted(text))), "#") {
			var found bool
			_, rest, found = strings.Cut(rest, kept)
			if !found {
				t.Fatalf("%q gained %q", text, kept)
			}
		}
	})
}

func TestIDsAreMaskedAsTheirPatternSays(t *testing.T) {
	readme, err := os.ReadFile("testdata/README.md")
	if err != nil {
		t.Fatal(err)
	}
	source := strings.ReplaceAll(strings.Split(string(readme), "```")[1], "[-_ ]", `[-_\x20]`)
	pattern := regexp2.MustCompile(source, regexp2.IgnorePatternWhitespace|regexp2.RE2)
	seeded.Check(t, func(t *rapid.T) {
		text := someText(t)
		ids := map[string]bool{}
		want, _ := pattern.ReplaceFunc(text, func(m regexp2.Match) string {
			id := ""
			for _, group := range m.Groups()[1:] {
				id += group.String()
			}
			ids[id] = true
			return strings.TrimSuffix(m.String(), id) + "#"
		}, -1, -1)
		got, changed := maskIDs(nil, []byte(text), hints.find(nil, []byte(text)))
		if changed != (len(ids) > 0 && len(ids) <= mostRunIDs) || changed && string(got) != want {
			t.Fatalf("%q gave %q, want %q", text, got, want)
		}
	})
}

func checkHints(t rapid.TB, text []byte) {
	var everywhere []int32
	for i := range text {
		everywhere = append(everywhere, int32(i))
	}
	found := hints.find(nil, text)
	if got, want := maskTimes(nil, text, found), maskTimes(nil, text, everywhere); string(got) != string(want) {
		t.Fatalf("%q gave %q, want %q", text, got, want)
	}
	got, _ := maskIDs(nil, text, found)
	if want, _ := maskIDs(nil, text, everywhere); string(got) != string(want) {
		t.Fatalf("%q gave %q, want %q", text, got, want)
	}
}

func TestHintsMissNothing(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) { checkHints(t, []byte(someText(t))) })
}

func FuzzMasks(f *testing.F) {
	f.Add(`2026-11-12T09:00:02.5+01:00 pid=4 took 1h2m3s, "elapsed": 5, req_8fK2ab msg_01AbCd <x at 0x7f3a9c> process 4411`)
	f.Add("1.9.3.00000000.abcd00001234")
	f.Fuzz(func(t *testing.T, text string) {
		checkHints(t, []byte(text))
		var o Outcomes
		o.Digest(&Event{TextDigest: text})
		if s := o.Sketch(&Event{OutputHash: "h", OutputSketch: text}); s != nil && len(s.Hashes) > 2*SketchLines {
			t.Errorf("%q gave %d hashes", text, len(s.Hashes)/2)
		}
	})
}

func TestConcealingLosesNothingThatRulesRead(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text := quoted(strings.Repeat(someText(t), rapid.SampledFrom([]int{1, 1, 300}).Draw(t, "times")))
		whole := Event{Output: text, Text: text}
		concealed := whole
		concealed.Conceal()
		var one, other Outcomes
		one.Hash(&whole)
		other.Hash(&concealed)
		want, got := one.Sketch(&whole), other.Sketch(&concealed)
		if (want == nil) != (got == nil) || want != nil && want.String() != got.String() || len(concealed.OutputSketch) > MaxDigestBytes {
			t.Fatalf("the sketch is %v, want %v", got, want)
		}
		wantDigest, _ := one.Digest(&whole)
		gotDigest, ok := other.Digest(&concealed)
		if !ok || gotDigest != wantDigest || concealed.Output != nil || concealed.Text != nil {
			t.Fatalf("the digest is %v, want %v", gotDigest, wantDigest)
		}
	})
}

func TestUnreadableSketchesAndDigestsAreIgnored(t *testing.T) {
	for _, wire := range []string{"x", "2.5.1.00000000.abcd", "1.5.2.00000000.abcd", "1.5.0.00000000.", "1.-5.1.0.abcd", "1.5.1.0.abcd.9"} {
		var o Outcomes
		e := Event{OutputHash: "h", OutputSketch: wire, TextDigest: wire}
		if _, ok := o.Digest(&e); ok || o.Sketch(&e) != nil {
			t.Errorf("%q was read", wire)
		}
	}
}

func TestMissingAndEmptyOutputs(t *testing.T) {
	var o Outcomes
	empty := jsontext.Value(`""`)
	if o.Hash(&Event{}) != NoOutput || o.Hash(&Event{Output: empty}) != EmptyOutput || o.Hash(&Event{OutputHash: OutputHash(empty)}) != EmptyOutput {
		t.Error("a missing or empty output is not recognised")
	}
}
