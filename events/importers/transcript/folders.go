package transcript

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// source is one file to read.
type source struct {
	name    string
	stdin   bool
	regular bool // it can be read twice
	walked  bool // found in a folder, not named by the caller
}

// list expands folders. The total size is 0 if any source is a pipe.
func (r *Reader) list(paths []string) (sources []source, total int64) {
	sized := true
	for _, path := range paths {
		if path == "-" {
			sources = append(sources, source{name: "stdin", stdin: true})
			sized = false
			continue
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
			r.Problem(&Problem{File: path, Cause: withoutPath(err)})
		case info.IsDir():
			before := len(sources)
			total += r.walk(path, &sources)
			if len(sources) == before {
				r.Problem(&Problem{File: path, Cause: errors.New("the folder holds no .json, .jsonl, .ndjson, .traj or .pb file, compressed or not")})
			}
		default:
			sources = append(sources, source{name: path, regular: info.Mode().IsRegular()})
			total += info.Size()
			sized = sized && info.Mode().IsRegular()
		}
	}
	if !sized {
		total = 0
	}
	return sources, total
}

// walk takes a folder's files before its folders, so that a session comes before its
// sub-agents. Links to folders are not followed, since they can form a cycle.
func (r *Reader) walk(dir string, sources *[]source) (size int64) {
	if folders := logFolders(dir); folders != nil {
		for _, folder := range folders {
			size += r.walk(folder, sources)
		}
		return size
	}
	if info, err := os.Stat(dir); err == nil && info.Mode().IsRegular() { // one that logFolders named
		*sources = append(*sources, source{name: dir, regular: true, walked: true})
		return info.Size()
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		r.Problem(&Problem{File: dir, Cause: withoutPath(err)})
	}
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return compareNumbered(a.Name(), b.Name()) })
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if !namedAsLog(entry.Name()) || hasPlainTwin(path) {
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			r.Problem(&Problem{File: path, Cause: withoutPath(err)})
		} else if info.Mode().IsRegular() {
			*sources = append(*sources, source{name: path, regular: true, walked: true})
			size += info.Size()
		}
	}
	for _, entry := range entries {
		// Claude Code keeps large outputs in tool-results, and they may be any JSON.
		if entry.IsDir() && entry.Name() != "tool-results" {
			size += r.walk(filepath.Join(dir, entry.Name()), sources)
		}
	}
	return size
}

// logFolders returns where a coding agent's own folder keeps its logs, or nil for any other
// folder. The rest of it is settings, credentials, plugins, and snapshots that repeat the logs.
func logFolders(dir string) []string {
	homes := [...]struct {
		name  string
		marks []string // any of these files tells a copy that has another name
		logs  []string
	}{
		{name: ".claude", marks: []string{"shell-snapshots", "statsig", ".credentials.json"}, logs: []string{"projects"}},
		{name: ".codex", marks: []string{"config.toml", "auth.json"}, logs: []string{"sessions", "archived_sessions"}},
		{name: ".copilot", marks: []string{"session-state"}, logs: []string{"session-state/*/events.jsonl", "session-state/*.jsonl", "history-session-state"}},
		{name: ".gemini", marks: []string{"projects.json", "installation_id"}, logs: []string{"tmp/*/chats"}},
	}
	tree := os.DirFS(dir)
	exists := func(name string) bool {
		_, err := fs.Stat(tree, name)
		return err == nil
	}
	var folders []string
	for _, home := range homes {
		if filepath.Base(dir) != home.name && !slices.ContainsFunc(home.marks, exists) {
			continue
		}
		for _, pattern := range home.logs {
			found, _ := fs.Glob(tree, pattern) // the patterns are valid
			for _, folder := range found {
				folders = append(folders, filepath.Join(dir, folder))
			}
		}
	}
	return folders
}

// compareNumbered puts request-2 before request-10.
func compareNumbered(a, b string) int {
	for a != "" && b != "" {
		numberA := a[:len(a)-len(strings.TrimLeft(a, "0123456789"))]
		numberB := b[:len(b)-len(strings.TrimLeft(b, "0123456789"))]
		if numberA == "" || numberB == "" {
			numberA, numberB = a[:1], b[:1]
		}
		if order := cmp.Or(cmp.Compare(len(numberA), len(numberB)), strings.Compare(numberA, numberB)); order != 0 {
			return order
		}
		a = a[len(numberA):]
		b = b[len(numberB):]
	}
	return cmp.Compare(len(a), len(b))
}

func namedAsLog(name string) bool {
	// macOS leaves ._ files beside what it copies, and Claude Code a .meta.json beside a sub-agent.
	if strings.HasPrefix(name, "._") || strings.HasSuffix(name, ".meta.json") {
		return false
	}
	name = strings.ToLower(name)
	for _, outer := range [...]string{".gz", ".zst", ".record"} {
		name = strings.TrimSuffix(name, outer)
	}
	return slices.Contains([]string{".json", ".jsonl", ".ndjson", ".traj", ".pb", ".binpb"}, filepath.Ext(name))
}

// hasPlainTwin is true for a rollout that Codex has compressed, and has not yet removed or has resumed.
func hasPlainTwin(path string) bool {
	plain, compressed := strings.CutSuffix(path, ".zst")
	if !compressed {
		return false
	}
	_, err := os.Stat(plain)
	return err == nil
}

func withoutPath(err error) error {
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		return onPath.Err
	}
	return err
}
