package ledger

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
)

// compactAfter is the least that a journal grows before it is rewritten.
const compactAfter = 4 << 20

// A journal keeps the usage that Kafka does not yet hold. Each process writes its own
// file and locks it, so gateways may share a folder, and one that starts takes over the
// files of those that died. It is not safe for concurrent use.
type journal struct {
	debts
	gateway string
	path    string
	lock    *flock.Flock
	file    *os.File
	// The size of the last rewrite, and what has been added since.
	rewritten, written int
	unsynced           bool
	torn               bool // a write failed, so the file may end in half a line
}

func openJournal(dir string) (*journal, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	id := strings.ToLower(rand.Text())
	j := &journal{debts: newDebts(), gateway: gatewayName(id), path: filepath.Join(dir, id+".journal")}
	orphans, err := lockOrphans(dir)
	defer func() {
		for _, lock := range orphans {
			lock.Close()
		}
	}()
	if err != nil {
		return nil, err
	}
	for path := range orphans {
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
	for path := range orphans {
		if err := removeJournal(path); err != nil {
			return nil, errors.Join(err, j.close(false))
		}
	}
	return j, nil
}

// gatewayName begins with the host's, for the operator who has to tell whether the gateway is gone.
func gatewayName(id string) string {
	host, err := os.Hostname()
	if err != nil {
		host = "gateway"
	}
	return fmt.Sprintf("%.63s-%.10s", strings.ToValidUTF8(host, ""), id)
}

// lockOrphans returns, by path, the locks of the journals that no running gateway holds.
func lockOrphans(dir string) (map[string]*flock.Flock, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	orphans := map[string]*flock.Flock{}
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".journal") {
			continue
		}
		path := filepath.Join(dir, file.Name())
		lock := flock.New(path + ".lock")
		free, err := lock.TryLock()
		if err != nil {
			return orphans, err
		}
		if free {
			orphans[path] = lock
		}
	}
	return orphans, nil
}

func (j *journal) adopt(path string) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // another gateway was quicker
	} else if err != nil {
		return err
	}
	left, err := parseJournal(data)
	if err != nil {
		return fmt.Errorf("%s:%w; move the file away to start without the charges in it", path, err)
	}
	maps.Copy(j.owed, left.owed)
	j.predecessors = append(j.predecessors, left.predecessors...)
	return nil
}

// write hands the entry to the operating system, where it outlives the process.
// After an error it is still remembered, and the next write or compact stores it.
func (j *journal) write(e entry) error {
	j.apply(e)
	if j.torn {
		return j.rewrite()
	}
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	n, err := j.file.Write(append(line, '\n'))
	j.written += n
	j.unsynced = true
	j.torn = err != nil
	return err
}

// takeUnsynced returns the file if it has been written since the last call. The caller syncs it.
func (j *journal) takeUnsynced() *os.File {
	if !j.unsynced {
		return nil
	}
	j.unsynced = false
	return j.file
}

func (j *journal) compact() error {
	if j.written < max(compactAfter, j.rewritten) && !j.torn {
		return nil
	}
	return j.rewrite()
}

// rewrite replaces the file with one that holds only what is owed.
func (j *journal) rewrite() error {
	data, err := j.encode(j.gateway)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(j.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync())
	if err == nil {
		err = os.Rename(file.Name(), j.path)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if j.file != nil {
		j.file.Close()
	}
	j.file = file
	j.rewritten = len(data)
	j.written = 0
	j.torn = false
	return nil
}

// close leaves the file for the next gateway if anything is owed, or an allowance may be held.
func (j *journal) close(holding bool) error {
	defer j.lock.Close()
	if len(j.owed) == 0 && len(j.predecessors) == 0 && !holding {
		return errors.Join(j.file.Close(), removeJournal(j.path))
	}
	err := j.rewrite()
	return errors.Join(err, j.file.Close())
}

func removeJournal(path string) error {
	for _, suffix := range []string{"", ".new", ".lock"} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
