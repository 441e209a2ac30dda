package ledger

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/seeded"
)

const version1Header = `{"format":"doomstop-gateway-journal","version":1}`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// die lets go of the files as the end of the process would.
func (j *journal) die() {
	j.file.Close()
	j.lock.Close()
}

func ids(owed map[string]entry) string { return strings.Join(slices.Sorted(maps.Keys(owed)), " ") }

func TestAJournalCutAnywhereKeepsItsWholeLines(t *testing.T) {
	dir := t.TempDir()
	seeded.Check(t, func(t *rapid.T) {
		j := must(openJournal(dir))
		defer func() {
			j.die()
			_ = removeJournal(j.path)
		}()
		ends, owed := []int{j.rewritten - 1}, []string{""}
		for range rapid.IntRange(0, 8).Draw(t, "writes") {
			e := entry{ID: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "id")}
			if rapid.Bool().Draw(t, "owed") {
				e.Usage = &events.Event{Type: events.Usage, Step: "s", Model: rapid.String().Draw(t, "model"), Cost: new(events.Dollar)}
			}
			if err := j.write(e); err != nil {
				t.Fatal(err)
			}
			ends, owed = append(ends, ends[0]+j.written), append(owed, ids(j.owed))
		}
		data := must(os.ReadFile(j.path))
		cut := rapid.IntRange(ends[0], len(data)).Draw(t, "cut")
		whole, _ := slices.BinarySearch(ends, cut+1)
		if got, err := parseJournal(data[:cut]); err != nil || ids(got.owed) != owed[whole-1] {
			t.Fatalf("got %q (%v), want %q", ids(got.owed), err, owed[whole-1])
		}
	})
}

func TestOnlyADeadGatewaysJournalIsTakenOver(t *testing.T) {
	dir := t.TempDir()
	first := must(openJournal(dir))
	if err := first.write(entry{ID: "a", Usage: &events.Event{}}); err != nil {
		t.Fatal(err)
	}
	second := must(openJournal(dir))
	first.die()
	third, fourth := must(openJournal(dir)), must(openJournal(dir))
	if ids(second.owed) != "" || ids(third.owed) != "a" || ids(fourth.owed) != "" {
		t.Errorf("owed: %q, %q and %q", ids(second.owed), ids(third.owed), ids(fourth.owed))
	}
	for _, j := range []*journal{second, third, fourth} {
		if err := j.close(false); err != nil {
			t.Error(err)
		}
	}
	if left := must(filepath.Glob(dir + "/*.journal")); !slices.Equal(left, []string{third.path}) {
		t.Errorf("files left: %v", left)
	}
}

func TestAJournalThatCannotBeTrustedStopsTheStart(t *testing.T) {
	for text, want := range map[string]string{
		`{"format":"doomstop-gateway-journal","version":4}` + "\n": "x.journal:1: the journal has format version 4",
		"a diary\n": "x.journal:1: not a gateway's journal",
		version1Header + "\n{\"id\n{\"id\":\"a\"}\n": "x.journal:2: the line is damaged",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(dir+"/x.journal", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := openJournal(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzJournal wants whatever is taken over to be written and taken over again with nothing changed.
func FuzzJournal(f *testing.F) {
	const usage = `"usage":{"type":"usage","session_id":"s","tenant":"acme","key_id":"k","cost_usd":0.5}`
	f.Add([]byte(version1Header + "\n" + `{"id":"a",` + usage + "}\n" + `{"id":"a"}` + "\n" + `{"id":"b",` + usage + `,"sent":"2026-11-12T08:00:00Z"}`))
	f.Add([]byte(`{"format":"doomstop-gateway-journal","version":2,"gateway":"g","predecessors":[{"gateway":"f","doubts":{"acme":{"k":1}}}]}` + "\n" +
		`{"id":"a",` + usage + `,"doubt_usd":2}` + "\n" + `{"id":"b",` + usage + `,"absorbs":"c"}` + "\n" + `{"id":`))
	f.Fuzz(func(t *testing.T, data []byte) {
		left, err := parseJournal(data)
		if err != nil {
			return
		}
		again, err := parseJournal(must(left.encode("heir")))
		if err != nil || ids(again.owed) != ids(left.owed) || len(again.predecessors) != len(left.predecessors)+1 {
			t.Fatalf("%+v became %+v (%v)", left, again, err)
		}
	})
}
