package transcript

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/tools/txtar"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/seeded"
)

var update = flag.Bool("update", false, "rewrite the last part of each file in testdata")

// A story is a txtar file: the files of a folder, and last the events and problems that it gives.
func stories(t testing.TB) map[string]*txtar.Archive {
	paths, _ := filepath.Glob("testdata/*.txtar")
	all := map[string]*txtar.Archive{}
	for _, path := range paths {
		story, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all[path] = story
	}
	if len(all) == 0 {
		t.Fatal("there are no stories")
	}
	return all
}

// logs returns the text of every file of every story.
func logs(t testing.TB) (texts []string) {
	for _, story := range stories(t) {
		for _, file := range story.Files[:len(story.Files)-1] {
			texts = append(texts, string(file.Data))
		}
	}
	slices.Sort(texts)
	return texts
}

func TestStories(t *testing.T) {
	for path, story := range stories(t) {
		dir := t.TempDir()
		tree, err := txtar.FS(story)
		if err == nil {
			err = os.CopyFS(dir, tree)
		}
		if err != nil {
			t.Fatal(err)
		}
		got := read(t, "", dir)
		var told strings.Builder
		for _, e := range got.events {
			fmt.Fprintln(&told, e.SessionID, brief(e))
		}
		for _, problem := range got.problems {
			fmt.Fprintln(&told, "problem:", problem)
		}
		text := strings.ReplaceAll(told.String(), dir+string(filepath.Separator), "")

		want := &story.Files[len(story.Files)-1]
		if *update {
			want.Data = []byte(text)
			if err := os.WriteFile(path, txtar.Format(story), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if text != string(want.Data) {
			t.Errorf("%s gives\n%s", path, text)
		}
	}
}

// However a log's growth is cut up among processes, they read what one reading of it does.
func TestAFollowerReadsEachLineOnce(t *testing.T) {
	growing := slices.DeleteFunc(logs(t), func(text string) bool {
		first, _, _ := strings.Cut(text, "\n")
		return !strings.Contains(first, `"uuid"`) && !strings.Contains(first, "session_meta") && !strings.Contains(first, "projectHash")
	})
	path := filepath.Join(t.TempDir(), "log.jsonl")
	seeded.Check(t, func(rt *rapid.T) {
		text := rapid.SampledFrom(growing).Draw(rt, "log")
		cuts := append(rapid.SliceOfN(rapid.IntRange(0, len(text)), 0, 8).Draw(rt, "cuts"), len(text))
		slices.Sort(cuts)
		var got []string
		saved := []byte("{}")
		for _, cut := range cuts {
			var f Follower
			err := os.WriteFile(path, []byte(text[:cut]), 0o600)
			if err == nil {
				err = json.Unmarshal(saved, &f)
			}
			if err == nil {
				err = f.Read(path, func(e events.Event) {
					if onlyForHooks := strings.HasPrefix(e.CallID, "exec-"); !onlyForHooks {
						got = append(got, e.ID)
					}
				})
			}
			if err == nil {
				saved, err = json.Marshal(&f)
			}
			if err != nil {
				rt.Fatal(err)
			}
		}
		want := readFrom(t, rt, nil, path).ids()
		slices.Sort(got)
		slices.Sort(want)
		if len(want) == 0 || !slices.Equal(got, want) {
			rt.Fatalf("got %v, want %v", got, want)
		}
	})
}
