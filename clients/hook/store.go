package hook

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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
	fileVersion = 2
	// keptFor is how long an idle session's file stays.
	keptFor = 30 * 24 * time.Hour
	// lockPatience is how long a hook waits for the others of its session.
	lockPatience = 5 * time.Second
	tidyPatience = time.Second
)

// A session's files differ in these endings. All but the state and its draft are empty, so a full disk has room for them.
const (
	stateEnding = ".json"
	draftEnding = ".draft"
	lockEnding  = ".lock"
	// This is there while the state has events to send. It is renamed to the next once they are sent.
	unsentEnding = ".unsent"
	sentEnding   = ".sent"
	// The time of this is when the session took over another's history, until the state has it.
	sinceEnding = ".since"
)

// store keeps the sessions of one agent that report to one doomstop.
type store struct{ dir string }

// DefaultDir is the user's folder for the sessions' files. It is no cache: unsent spend is in it.
func DefaultDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "doomstop", "hooks"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; set DOOMSTOP_HOOK_DIR", err)
	}
	return filepath.Join(home, ".local", "state", "doomstop", "hooks"), nil
}

func newStore(config Config, agent Agent) store {
	return store{dir: filepath.Join(config.Dir, agent.Name()+"-"+events.DeriveID(config.URL)[:12])}
}

// sessionFile is a session under its lock. Agents run the hooks of parallel calls at once.
type sessionFile struct {
	session *session
	stem    string
	lock    *flock.Flock
}

// open locks and reads a session. inherits says that, if it is new, its history so far is paid for.
func (st store) open(ctx context.Context, id string, inherits bool) (*sessionFile, error) {
	if err := os.MkdirAll(st.dir, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	f := fileAt(filepath.Join(st.dir, events.DeriveID(id)))
	if _, err := f.lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking the session's file: %w", err)
	}
	err := f.load()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = f.begin(inherits)
	case errors.Is(err, errDamaged):
		f.session = &session{Since: time.Now(), forgot: true}
		err = nil
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func fileAt(stem string) *sessionFile {
	return &sessionFile{stem: stem, lock: flock.New(stem + lockEnding)}
}

func (f *sessionFile) close() { _ = f.lock.Close() } // the lock ends with the process in any case

func (f *sessionFile) begin(inherits bool) error {
	f.session = &session{}
	if inherits {
		f.session.Since = time.Now()
		return os.WriteFile(f.stem+sinceEnding, nil, 0o600)
	}
	if info, err := os.Stat(f.stem + sinceEnding); err == nil {
		f.session.Since = info.ModTime()
	}
	return nil
}

var errDamaged = errors.New("the session's file is damaged")

func (f *sessionFile) load() error {
	data, err := os.ReadFile(f.stem + stateEnding)
	if err != nil {
		return err
	}
	var s session
	err = json.Unmarshal(data, &s, lenient())
	switch {
	case s.Version > fileVersion:
		return fmt.Errorf("%s was written by a newer doomstop; upgrade this one", f.stem+stateEnding)
	case err != nil || slices.Contains(s.Calls, nil):
		return errDamaged
	}
	if _, err := os.Stat(f.stem + sentEnding); err == nil {
		s.Outbox.Events = nil
	}
	f.session = &s
	return nil
}

// save replaces the file whole, but does not wait for the disk: that would cost more than all
// the rest of a hook.
func (f *sessionFile) save() error {
	f.session.Version = fileVersion
	data, err := json.Marshal(f.session, json.OmitZeroStructFields(true), lenient())
	if err != nil {
		return err
	}
	hasUnsent := len(f.session.Outbox.Events) > 0
	draft := f.stem + draftEnding
	err = os.WriteFile(draft, data, 0o600)
	if err == nil && hasUnsent {
		err = os.WriteFile(f.stem+unsentEnding, nil, 0o600)
	}
	if err == nil {
		err = os.Rename(draft, f.stem+stateEnding)
	}
	if err != nil {
		return err
	}
	if !hasUnsent {
		f.remove(unsentEnding)
	}
	f.remove(sentEnding, sinceEnding)
	return nil
}

func (f *sessionFile) remove(endings ...string) {
	for _, ending := range endings {
		_ = os.Remove(f.stem + ending) // most often it is not there
	}
}

// update saves what has come of sending a saved session's events. Most often they were taken and
// that is all, which a rename can say. So it can if the disk has filled meanwhile, and then nothing
// is sent twice.
func (f *sessionFile) update() error {
	s := f.session
	var err error
	if s.answered || len(s.Outbox.Events) > 0 || s.Outbox.rested {
		err = f.save()
		if err == nil {
			return nil
		}
	}
	if s.Outbox.delivered {
		err = errors.Join(err, os.Rename(f.stem+unsentEnding, f.stem+sentEnding))
	}
	return err
}

// tidy sends what other sessions left behind in an outage, and deletes the files of old ones.
// What it cannot do now, a later hook will.
func (st store) tidy(ctx context.Context, server *server) {
	ctx, cancel := context.WithTimeout(ctx, tidyPatience)
	defer cancel()
	entries, _ := os.ReadDir(st.dir)
	for _, entry := range entries {
		path := filepath.Join(st.dir, entry.Name())
		if stem, unsent := strings.CutSuffix(path, unsentEnding); unsent && ctx.Err() == nil {
			sendLeftovers(ctx, stem, server)
		}
		if stem, isState := strings.CutSuffix(path, stateEnding); isState {
			removeIfOld(stem, entry)
		}
	}
}

func sendLeftovers(ctx context.Context, stem string, server *server) {
	f := fileAt(stem)
	if locked, _ := f.lock.TryLock(); !locked {
		return
	}
	defer f.close()
	if f.load() == nil && len(f.session.Outbox.Events) == 0 { // a save that failed has left the mark
		f.remove(unsentEnding)
	} else if f.session != nil {
		_, _ = f.session.Outbox.send(ctx, server, nil, true)
		_ = f.update()
	}
}

func removeIfOld(stem string, state fs.DirEntry) {
	info, err := state.Info()
	if err != nil || time.Since(info.ModTime()) < keptFor {
		return
	}
	if _, err := os.Stat(stem + unsentEnding); errors.Is(err, fs.ErrNotExist) {
		fileAt(stem).remove(stateEnding, draftEnding, sentEnding, lockEnding)
	}
}
