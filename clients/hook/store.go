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
	fileVersion = 1
	// keptFor is how long an idle session's file stays.
	keptFor = 30 * 24 * time.Hour
	// lockPatience is how long a hook waits for the others of its session.
	lockPatience = 5 * time.Second
	tidyPatience = time.Second
)

// A session has three files, which differ in these endings. The last is there only while it
// has events to send.
const (
	stateEnding  = ".json"
	lockEnding   = ".lock"
	unsentEnding = ".unsent"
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

// update changes a session under its lock. Agents run the hooks of parallel calls at once.
func (st store) update(ctx context.Context, id string, change func(*session)) error {
	if err := os.MkdirAll(st.dir, 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	stem := filepath.Join(st.dir, events.DeriveID(id))
	lock := flock.New(stem + lockEnding)
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return fmt.Errorf("locking the session's file: %w", err)
	}
	defer lock.Close()

	s, err := load(stem)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s = &session{isNew: true}
	case errors.Is(err, errDamaged): // what its log holds so far was most likely reported
		s = &session{Since: time.Now()}
	case err != nil:
		return err
	}
	s.ID = shortName(id)
	change(s)
	return save(stem, s)
}

var errDamaged = errors.New("the session's file is damaged")

func load(stem string) (*session, error) {
	data, err := os.ReadFile(stem + stateEnding)
	if err != nil {
		return nil, err
	}
	var s session
	err = json.Unmarshal(data, &s, lenient())
	switch {
	case s.Version > fileVersion:
		return nil, fmt.Errorf("%s was written by a newer doomstop; upgrade this one", stem+stateEnding)
	case err != nil || slices.Contains(s.Calls, nil):
		return nil, errDamaged
	}
	return &s, nil
}

// save replaces the file whole, but does not wait for the disk: that would cost more than all
// the rest of a hook.
func save(stem string, s *session) error {
	s.Version = fileVersion
	data, err := json.Marshal(s, json.OmitZeroStructFields(true), lenient())
	if err != nil {
		return err
	}
	if len(s.Outbox.Events) > 0 {
		err = os.WriteFile(stem+unsentEnding, nil, 0o600)
	} else {
		_ = os.Remove(stem + unsentEnding) // most often it is not there
	}
	draft := stem + ".draft"
	if err := errors.Join(err, os.WriteFile(draft, data, 0o600)); err != nil {
		return err
	}
	return os.Rename(draft, stem+stateEnding)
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
	lock := flock.New(stem + lockEnding)
	if locked, _ := lock.TryLock(); !locked {
		return
	}
	defer lock.Close()
	if s, err := load(stem); err == nil {
		_, _ = s.Outbox.send(ctx, server, nil, true)
		_ = save(stem, s)
	}
}

func removeIfOld(stem string, state fs.DirEntry) {
	info, err := state.Info()
	if err != nil || time.Since(info.ModTime()) < keptFor {
		return
	}
	if _, err := os.Stat(stem + unsentEnding); errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(stem + stateEnding)
		_ = os.Remove(stem + lockEnding)
	}
}
