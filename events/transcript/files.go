package transcript

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// source is one file to read.
type source struct {
	name   string
	stdin  bool
	walked bool // found in a folder, not named by the caller
}

// list expands folders. The total size is 0 if any source is a pipe.
func (r *Reader) list(paths []string) (sources []source, total int64) {
	sized := true
	for _, path := range paths {
		if path == "-" {
			sources, sized = append(sources, source{name: "stdin", stdin: true}), false
			continue
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
			r.Problem(&Problem{File: path, Cause: withoutPath(err)})
		case info.IsDir():
			before := len(sources)
			if total += r.walk(path, &sources); len(sources) == before {
				r.Problem(&Problem{File: path, Cause: errors.New("the folder holds no .json, .jsonl or .ndjson file, gzipped or not")})
			}
		default:
			sources = append(sources, source{name: path})
			total, sized = total+info.Size(), sized && info.Mode().IsRegular()
		}
	}
	if !sized {
		total = 0
	}
	return sources, total
}

// walk takes a folder's files before its folders, so that a Claude Code session comes
// before its sub-agents. Links to folders are not followed, since they can form a cycle.
func (r *Reader) walk(dir string, sources *[]source) (size int64) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		r.Problem(&Problem{File: dir, Cause: withoutPath(err)})
	}
	for _, entry := range entries {
		extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(entry.Name()), ".gz"))
		// macOS leaves ._name files of metadata beside what it copies.
		if !slices.Contains([]string{".json", ".jsonl", ".ndjson"}, extension) || strings.HasPrefix(entry.Name(), "._") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err != nil {
			r.Problem(&Problem{File: path, Cause: withoutPath(err)})
		} else if info.Mode().IsRegular() {
			*sources = append(*sources, source{name: path, walked: true})
			size += info.Size()
		}
	}
	for _, entry := range entries {
		if entry.IsDir() {
			size += r.walk(filepath.Join(dir, entry.Name()), sources)
		}
	}
	return size
}

func withoutPath(err error) error {
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		return onPath.Err
	}
	return err
}

// open returns a source's text, unzipped and without a byte-order mark.
func (r *Reader) open(s source, m *meter) (io.ReadCloser, error) {
	file := io.NopCloser(r.Stdin)
	if !s.stdin {
		var err error
		if file, err = os.Open(s.name); err != nil {
			return nil, withoutPath(err)
		}
	}
	m.from = file
	stored := bufio.NewReaderSize(m, 1<<16)
	var text io.Reader = stored
	if magic, _ := stored.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if text, err = gzip.NewReader(stored); err != nil {
			file.Close()
			return nil, fmt.Errorf("damaged gzip file: %w", err)
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(text, unicode.BOMOverride(transform.Nop)), file}, nil
}

// meter counts the bytes read from every source.
type meter struct {
	from        io.Reader
	done, total int64
	report      func(done, total int64)
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if m.done += int64(n); m.report != nil {
		m.report(m.done, m.total)
	}
	return n, err
}
