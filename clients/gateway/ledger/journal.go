package ledger

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"

	"github.com/doomstop/doomstop/events"
)

const (
	journalHeader = `{"format":"doomstop-gateway-journal","version":1}`
	// compactAfter is how much a journal grows before it is rewritten.
	compactAfter = 4 << 20
)

// entry is one line of a journal. A charge's last entry is the one that counts.
type entry struct {
	ID string `json:"id"`
	// Usage is the event to send if the gateway dies now. It is nil once nothing is owed.
	Usage *events.Event `json:"usage,omitzero"`
	// Sent is when the event was first offered to Kafka. From then on it may be there.
	Sent time.Time `json:"sent,omitzero"`
}

// A journal keeps the usage that Kafka does not yet hold. Each process writes its own
// file and locks it, so gateways may share a folder, and one that starts takes over the
// files of those that died. It is not safe for concurrent use.
type journal struct {
	path    string
	lock    *flock.Flock
	file    *os.File
	owed    map[string]entry
	written int  // bytes since the last rewrite
	torn    bool // a write failed, so the file may end in half a line
}

func openJournal(dir string) (*journal, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	j := &journal{path: filepath.Join(dir, rand.Text()+".journal"), owed: map[string]entry{}}
	var orphans []*flock.Flock
	defer func() {
		for _, lock := range orphans {
			lock.Close()
		}
	}()
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".journal") {
			continue
		}
		path := filepath.Join(dir, file.Name())
		lock := flock.New(path + ".lock")
		if free, err := lock.TryLock(); err != nil {
			return nil, err
		} else if !free {
			continue
		}
		orphans = append(orphans, lock)
		if err := j.adopt(path); err != nil {
			return nil, err
		}
	}
	j.lock = flock.New(j.path + ".lock")
	if err := j.lock.Lock(); err != nil {
		return nil, err
	}
	if err := j.rewrite(); err != nil {
		j.lock.Close()
		return nil, err
	}
	for _, lock := range orphans {
		if err := removeJournal(strings.TrimSuffix(lock.Path(), ".lock")); err != nil {
			return nil, errors.Join(err, j.close())
		}
	}
	return j, nil
}

func (j *journal) adopt(path string) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // another gateway was quicker
	} else if err != nil {
		return err
	}
	owed, err := parseJournal(data)
	if err != nil {
		return fmt.Errorf("%s:%w; move the file away to start without the charges in it", path, err)
	}
	maps.Copy(j.owed, owed)
	return nil
}

// parseJournal returns what is still owed. A crash can cut the last line short, and
// nothing was done on the strength of that line.
func parseJournal(data []byte) (map[string]entry, error) {
	lines := bytes.Split(data, []byte("\n"))
	if string(bytes.TrimSpace(lines[0])) != journalHeader {
		return nil, errors.New("1: not a version 1 gateway journal")
	}
	owed := map[string]entry{}
	for i, line := range lines[1:] {
		var e entry
		if err := json.Unmarshal(line, &e); err == nil && e.ID != "" {
			apply(owed, e)
		} else if last := i == len(lines)-2; !last && len(bytes.TrimSpace(line)) > 0 {
			return nil, fmt.Errorf("%d: the line is damaged", i+2)
		}
	}
	return owed, nil
}

func apply(owed map[string]entry, e entry) {
	if e.Usage == nil {
		delete(owed, e.ID)
	} else {
		owed[e.ID] = e
	}
}

// write hands the entry to the operating system, where it outlives the process.
// After an error it is still remembered, and the next write or compact stores it.
func (j *journal) write(e entry) error {
	apply(j.owed, e)
	if j.torn {
		return j.rewrite()
	}
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	n, err := j.file.Write(append(line, '\n'))
	j.written += n
	j.torn = err != nil
	return err
}

func (j *journal) compact() error {
	if j.written < compactAfter && !j.torn {
		return nil
	}
	return j.rewrite()
}

// rewrite replaces the file with one that holds only what is owed.
func (j *journal) rewrite() error {
	data := []byte(journalHeader + "\n")
	for _, id := range slices.Sorted(maps.Keys(j.owed)) {
		line, err := json.Marshal(j.owed[id])
		if err != nil {
			return err
		}
		data = append(append(data, line...), '\n')
	}
	file, err := os.OpenFile(j.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync()); err == nil {
		err = os.Rename(file.Name(), j.path)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if j.file != nil {
		j.file.Close()
	}
	j.file, j.written, j.torn = file, 0, false
	return nil
}

// close leaves the file for the next gateway if anything is owed.
func (j *journal) close() error {
	defer j.lock.Close()
	if len(j.owed) == 0 {
		return errors.Join(j.file.Close(), removeJournal(j.path))
	}
	return errors.Join(j.rewrite(), j.file.Close())
}

func removeJournal(path string) error {
	for _, suffix := range []string{"", ".new", ".lock"} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
