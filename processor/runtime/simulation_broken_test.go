package runtime

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// expectBroken runs a simulation on edited source, and wants a wrong result, which is what "the promise
// is broken" says. A worker that halts or never settles shows nothing of the checks on results.
// An edit is a file, and then pairs of old and new text.
func expectBroken(t *testing.T, simulation string, edits map[string][]string) {
	if os.Getenv("DOOMSTOP_TEST_FULL") != "1" {
		t.Skip("compiles the package again for each fault; set DOOMSTOP_TEST_FULL=1 to run it")
	}
	for name, edit := range edits {
		t.Run(name, func(t *testing.T) {
			w := &world{t: t}
			run := exec.Command(buildEdited(w, edit[0], edit[1:]), "-test.v", "-test.run", simulation)
			output, err := run.StdoutPipe()
			w.must(err)
			run.Stderr = run.Stdout
			w.must(run.Start())
			defer func() {
				_ = run.Process.Kill() // it may have ended
				_ = run.Wait()
			}()
			var said []string
			reader := bufio.NewReader(output)
			for line := ""; err == nil; line, err = reader.ReadString('\n') {
				if strings.Contains(line, "the promise is broken") {
					return
				}
				if strings.Contains(line, ".go:") && len(said) < 10 {
					said = append(said, line)
				}
			}
			t.Errorf("the simulation found no wrong result, and said:\n%s", strings.Join(said, ""))
		})
	}
}

// buildEdited returns this package's test binary, with pairs of old and new text replaced in one file.
func buildEdited(w *world, file string, pairs []string) string {
	path, err := filepath.Abs(file)
	w.must(err)
	source, err := os.ReadFile(path)
	w.must(err)
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(string(source), pair[0]) {
			w.t.Fatalf("%s no longer has %q", file, pair[0])
		}
	}
	dir := w.t.TempDir()
	edited := filepath.Join(dir, "edited.go")
	overlay := filepath.Join(dir, "overlay.json")
	binary := filepath.Join(dir, "simulation")
	w.must(os.WriteFile(edited, []byte(strings.NewReplacer(pairs...).Replace(string(source))), 0o600))
	w.must(os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace":{%q:%q}}`, path, edited), 0o600))
	if output, err := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, ".").CombinedOutput(); err != nil {
		w.t.Fatalf("%v:\n%s", err, output)
	}
	return binary
}
