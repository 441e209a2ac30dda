package sinks

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// A File is where a command writes its output. It never replaces a file of another kind, since a
// misplaced argument would then destroy somebody's data.
type File struct {
	Path string
	// Kind names the output, as in "a report", and Is recognises an earlier one from its content.
	Kind string
	Is   func(io.Reader) bool
}

// Check returns an error if the path holds something that Write would not replace.
func (f File) Check() error {
	info, err := os.Stat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a folder; name a file for %s", f.Path, f.Kind)
	case !info.Mode().IsRegular() || info.Size() == 0:
		return nil
	}
	existing, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer existing.Close()
	if !f.Is(existing) {
		return fmt.Errorf("%s exists and is not %s, so it is left as it is; name another file to write", f.Path, f.Kind)
	}
	return nil
}

// Write replaces the file only once the new one is whole. Only its owner may read it.
func (f File) Write(write func(io.Writer) error) error {
	if err := f.Check(); err != nil {
		return err
	}
	if info, err := os.Lstat(f.Path); err == nil && !info.Mode().IsRegular() { // such as /dev/stdout
		file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(buffered(file, write), file.Close())
	}
	file, err := renameio.NewPendingFile(f.Path, renameio.WithTempDir(filepath.Dir(f.Path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", f.Path, errors.Unwrap(err))
	}
	defer file.Cleanup() //nolint:errcheck // it only removes what was not finished
	if err := buffered(file, write); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func buffered(w io.Writer, write func(io.Writer) error) error {
	buffer := bufio.NewWriter(w)
	return errors.Join(write(buffer), buffer.Flush())
}
