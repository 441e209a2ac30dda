package kafka

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed pom.xml
var pom string

// Jars returns a directory with every jar that pom names. Maven fetches them once; after that they
// come from the user's cache directory.
func Jars(ctx context.Context, pom string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "doomstop")
	dir := filepath.Join(cache, fmt.Sprintf("jars-%.6x", sha256.Sum256([]byte(pom))))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(cache, "maven-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), []byte(pom), 0o644); err != nil {
		return "", err
	}
	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars")
	mvn.Dir = work
	if output, err := mvn.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetch jars with mvn (Maven and Java 17 or later are needed): %w\n%s", err, output)
	}
	// The directory appears whole or not at all, and another process may have been quicker.
	if err := os.Rename(filepath.Join(work, "jars"), dir); err != nil && !os.IsExist(err) {
		return "", err
	}
	return dir, nil
}
