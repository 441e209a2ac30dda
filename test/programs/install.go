package programs

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"

	"github.com/doomstop/doomstop/test/rig"
)

// PythonPath returns an interpreter that has the packages of pins/requirements.txt.
func PythonPath(t testing.TB) string {
	t.Helper()
	rig.Need(t, "python3")
	dir := install(t, "python", []string{filepath.Join(pins(t), "requirements.txt")},
		[]string{"python3", "-m", "venv", "."},
		[]string{"bin/pip", "install", "--quiet", "--no-compile", "--no-deps", "-r", "requirements.txt"})
	return filepath.Join(dir, "bin", "python")
}

// NodeModules returns a node_modules folder with what the package in a folder has locked.
// No package's install script runs. `npm ci` would refuse a lock that lacks other platforms' binaries.
func NodeModules(t testing.TB, folder string) string {
	t.Helper()
	rig.Need(t, "node", "npm")
	dir := install(t, "node", []string{filepath.Join(folder, "package.json"), filepath.Join(folder, "package-lock.json")},
		[]string{"npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"})
	return filepath.Join(dir, "node_modules")
}

func pins(t testing.TB) string { return filepath.Join(rig.Root(t), "test", "programs", "pins") }

// install runs commands in a folder of the user's cache that holds copies of the pin files, unless
// they have succeeded there before. The folder is named after the pins, and a lock lets one process
// fill it while the others wait.
func install(t testing.TB, kind string, pinFiles []string, commands ...[]string) string {
	t.Helper()
	digest := sha256.New()
	for _, file := range pinFiles {
		content, err := os.ReadFile(file)
		rig.Must(t, err)
		digest.Write(content)
	}
	cache, err := os.UserCacheDir()
	rig.Must(t, err)
	dir := filepath.Join(cache, "doomstop", "programs", fmt.Sprintf("%s-%.6x", kind, digest.Sum(nil)))
	rig.Must(t, os.MkdirAll(filepath.Dir(dir), 0o755))

	lock := flock.New(dir + ".lock")
	rig.Must(t, lock.Lock())
	defer lock.Close()
	done := filepath.Join(dir, "installed")
	if _, err := os.Stat(done); err == nil {
		return dir
	}

	rig.Must(t, os.RemoveAll(dir))
	rig.Must(t, os.Mkdir(dir, 0o755))
	for _, file := range pinFiles {
		copyInto(t, dir, file)
	}
	for _, command := range commands {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
	}
	rig.Must(t, os.WriteFile(done, nil, 0o644))
	return dir
}

// copyInto copies a file into a folder, and returns the copy's path.
func copyInto(t testing.TB, dir, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	rig.Must(t, err)
	path := filepath.Join(dir, filepath.Base(file))
	rig.Must(t, os.WriteFile(path, content, 0o644))
	return path
}
