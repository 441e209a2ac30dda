package transcript

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/seeded"
)

type reading struct {
	events            []*events.Event
	problems, skipped []string
}

type fataler interface{ Fatal(...any) }

func read(t *testing.T, stdin string, paths ...string) reading {
	if paths == nil {
		paths = []string{"-"}
	}
	return readFrom(t, t, strings.NewReader(stdin), paths...)
}

func readFrom(t *testing.T, f fataler, stdin io.Reader, paths ...string) (got reading) {
	r := Reader{
		Stdin:   stdin,
		Problem: func(p *Problem) { got.problems = append(got.problems, p.Error()) },
		Skipped: func(file string) { got.skipped = append(got.skipped, filepath.Base(file)) },
		Event: func(it *Item) error {
			e, err := events.Decode(bytes.Clone(it.Data))
			got.events = append(got.events, e)
			return err
		},
	}
	if err := r.Read(t.Context(), paths...); err != nil {
		f.Fatal(err)
	}
	return got
}

func (r reading) ids() (ids []string) {
	for _, e := range r.events {
		ids = append(ids, e.ID)
	}
	return ids
}

func turn(id int) string { return fmt.Sprintf(`{"type":"turn","session_id":"s","id":"%d"}`, id) }

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	w.Close()
	return out.String()
}

func TestEveryLayoutGivesTheSameEvents(t *testing.T) {
	packer, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	seeded.Check(t, func(rt *rapid.T) {
		documents := rapid.SliceOfN(rapid.SampledFrom([]string{turn(1), turn(2), openAI, anthropic}), 1, 5).Draw(rt, "documents")
		for i, d := range documents {
			value := jsontext.Value(d)
			_ = value.Compact()
			documents[i] = string(value)
		}
		want := readFrom(t, rt, strings.NewReader(strings.Join(documents, "\n")), "-")
		if rapid.Bool().Draw(rt, "indent") {
			for i, d := range documents {
				value := jsontext.Value(d)
				_ = value.Indent()
				documents[i] = string(value)
			}
		}
		text := strings.Join(documents, rapid.SampledFrom([]string{"\n", "\n\n \n"}).Draw(rt, "gap"))
		if rapid.Bool().Draw(rt, "array") {
			text = "[" + strings.Join(documents, rapid.SampledFrom([]string{",", ",\n"}).Draw(rt, "comma")) + "]"
		}
		text = rapid.SampledFrom([]string{"", "\ufeff", "\n\n"}).Draw(rt, "start") + text + rapid.SampledFrom([]string{"", "\n"}).Draw(rt, "end")
		text = strings.ReplaceAll(text, "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(rt, "line end"))
		if rapid.Bool().Draw(rt, "utf-16") {
			text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.TrimPrefix(text, "\ufeff"))
		}
		switch rapid.SampledFrom([]string{"none", "gzip", "zstd"}).Draw(rt, "compression") {
		case "gzip":
			text = zipped(text)
		case "zstd":
			text = string(packer.EncodeAll([]byte(text), nil))
		}
		got := readFrom(t, rt, iotest.HalfReader(strings.NewReader(text)), "-")
		if got.problems != nil || len(got.events) == 0 || !slices.Equal(got.ids(), want.ids()) {
			rt.Fatalf("got %v %v, want %v", got.problems, got.ids(), want.ids())
		}
	})
}

func TestDamageYieldsOnlyValidEvents(t *testing.T) {
	texts := append(logs(t), openAI, anthropic, responses, claudeSession, "["+turn(1)+"]")
	seeded.Check(t, func(rt *rapid.T) {
		text := []byte(rapid.SampledFrom(texts).Draw(rt, "text"))
		for range rapid.IntRange(1, 3).Draw(rt, "edits") {
			at := rapid.IntRange(0, len(text)-1).Draw(rt, "at")
			text[at] = rapid.SampledFrom([]byte("{}[]\",:\n0a\xff")).Draw(rt, "byte")
		}
		readFrom(t, rt, bytes.NewReader(text), "-") // fails on an event that does not decode
	})
}

func TestProblemsNameLineAndCause(t *testing.T) {
	long := zipped(turn(1) + "\n" + turn(2) + "\n")
	for name, c := range map[string]struct {
		text, problem string
		events        int
	}{
		"bad line":       {turn(1) + "\r\n\r\nnonsense\r\n" + turn(2), "stdin:3: invalid JSON", 2},
		"first line cut": {`{"type":"turn",` + "\n" + turn(1) + "\n" + turn(2), "stdin:1: invalid JSON: the document is cut off", 2},
		"last line cut":  {turn(1) + "\n" + `{"type":"tu`, "stdin:2: invalid JSON: the document is cut off", 1},
		"unknown type":   {`{"type":"nap","session_id":"s"}` + "\n" + turn(1), `stdin:1: type: "nap" is unknown`, 1},
		"no session":     {`{"type":"turn","sessionId":"s"}`, "stdin:1: session_id is required", 0},
		"strange":        {turn(1) + "\n{}", "stdin:2: neither an event", 1},
		"in an array":    {"\n[\n" + turn(1) + ",\n{\n\"type\":\"turn\"\n},\n" + turn(2) + "]", "stdin:4: session_id is required", 2},
		"broken array":   {"[\n" + turn(1) + ",\n{\n\"type\" 1}]", "stdin:4: invalid JSON", 1},
		"array cut":      {"[\n" + turn(1) + ",\n", "cut off", 1},
		"gzip cut":       {long[:len(long)-4], "the compressed file is cut off", 2},
		"unknown role":   {`{"messages":[{"role":"narrator","content":"x"}]}`, `role "narrator"`, 0},
		"too large":      {turn(1) + "\n" + strings.Repeat("x", maxDocument+1) + "\n" + turn(2), "stdin:2: the document is larger", 2},
	} {
		got := read(t, c.text)
		if len(got.problems) != 1 || !strings.Contains(got.problems[0], c.problem) || len(got.events) != c.events {
			t.Errorf("%s: %d events and %q, want %d and %q", name, len(got.events), got.problems, c.events, c.problem)
		}
	}
}

func TestFolderIsWalkedParentsFirst(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a/sub.jsonl.gz": zipped(turn(2)), "z.JSONL": turn(1), "a/index.json": "{\n\"version\": 1\n}", "notes.txt": "x", "._z.jsonl": "\x00",
		"mixed.ndjson": "{}\n" + turn(0),
	} {
		path := filepath.Join(dir, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o700) // the write reports it
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got := read(t, "", filepath.Join(dir, "absent"), dir)
	if !slices.Equal(got.ids(), []string{"0", "1", "2"}) || !slices.Equal(got.skipped, []string{"index.json"}) ||
		len(got.problems) != 2 || !strings.Contains(got.problems[1], "mixed.ndjson:1: neither") {
		t.Errorf("%v %v %q", got.ids(), got.skipped, got.problems)
	}
}
