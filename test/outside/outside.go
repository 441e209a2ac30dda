// Package outside finds the public test data, which is not part of this repository.
package outside

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns a path under DOOMSTOP_TESTDATA, and skips the test if that is not set.
func Path(t testing.TB, name string) string {
	t.Helper()
	root := os.Getenv("DOOMSTOP_TESTDATA")
	if root == "" {
		t.Skip("DOOMSTOP_TESTDATA does not name the folder of public test data")
	}
	return filepath.Join(root, name)
}

// Corpus returns the files of real sessions with known outcomes.
func Corpus(t testing.TB) []string {
	t.Helper()
	files, _ := filepath.Glob(Path(t, "corpus/*.jsonl.gz"))
	if len(files) == 0 {
		t.Fatal("DOOMSTOP_TESTDATA has no corpus/*.jsonl.gz")
	}
	return files
}
