package programs

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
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
	return pythonWith(t, "requirements.txt")
}

func pythonWith(t testing.TB, requirements string) string {
	t.Helper()
	rig.Need(t, "python3")
	dir := install(t, "python", pins(t), []string{requirements},
		[]string{"python3", "-m", "venv", "."},
		[]string{"bin/pip", "install", "--quiet", "--no-compile", "--no-deps", "-r", requirements})
	return filepath.Join(dir, "bin", "python")
}

// NodeModules returns a node_modules folder with what the package in a folder has locked.
// No package's install script runs. `npm ci` would refuse a lock that lacks other platforms' binaries.
func NodeModules(t testing.TB, folder string) string {
	t.Helper()
	rig.Need(t, "node", "npm")
	dir := install(t, "node", folder, []string{"package.json", "package-lock.json"},
		[]string{"npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"})
	return filepath.Join(dir, "node_modules")
}

// packedClient packs this checkout's TypeScript client and installs it as a user would. It returns
// the installed package's folder.
func packedClient(t testing.TB) string {
	t.Helper()
	source := filepath.Join(rig.Root(t), "clients", "typescript")
	tools := NodeModules(t, source)
	files, err := fs.Glob(os.DirFS(source), "src/*.ts")
	rig.Must(t, err)
	dir := install(t, "client", source, append(files, "package.json", "package-lock.json", "tsconfig.json"),
		[]string{"ln", "-s", tools, "node_modules"},
		[]string{"npm", "pack"},
		[]string{"sh", "-c", "npm install --prefix user --offline --no-audit --no-fund ./doomstop-*.tgz"})
	return filepath.Join(dir, "user", "node_modules", "doomstop")
}

func pins(t testing.TB) string { return filepath.Join(rig.Root(t), "test", "programs", "pins") }

// install runs commands in a folder of the user's cache that holds copies of a source's files, unless
// they have succeeded there before. The folder is named after their content, and a lock lets one process
// fill it while the others wait.
func install(t testing.TB, kind, source string, files []string, commands ...[]string) string {
	t.Helper()
	digest := sha256.New()
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(source, file))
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
	for _, file := range files {
		copyInto(t, filepath.Join(dir, filepath.Dir(file)), filepath.Join(source, file))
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
	rig.Must(t, os.MkdirAll(dir, 0o755))
	path := filepath.Join(dir, filepath.Base(file))
	rig.Must(t, os.WriteFile(path, content, 0o644))
	return path
}
