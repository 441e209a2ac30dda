package hook

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2/maybe"
	"github.com/tailscale/hujson"
)

// An agent ends a hook that takes longer than this. Agents allow less when they are closing.
const (
	hookTimeout    = 10 * time.Second
	closingTimeout = 3 * time.Second
)

// settings says where and how an agent's hooks are set.
type settings struct {
	// The file is in the folder, under the user's home or a project.
	folder, file string
	// These environment variables move the user's folder, or the home that holds it.
	folderVariable, homeVariable string
	timeUnit                     time.Duration
	// stages has the events to hook, by the agent's names.
	stages map[string]stage
	// nextStep is what the user must do before the hooks run.
	nextStep string
}

// NextStep is what the user must do after Install, or "".
func NextStep(agent Agent) string { return agent.settings().nextStep }

// ProjectFile returns the file of an agent's hooks in a project.
func ProjectFile(agent Agent, project string) string {
	s := agent.settings()
	return filepath.Join(project, s.folder, s.file)
}

// UserFile returns the file of the user's own hooks for an agent.
func UserFile(agent Agent) (string, error) {
	s := agent.settings()
	if folder := os.Getenv(s.folderVariable); folder != "" {
		return filepath.Join(folder, s.file), nil
	}
	if home := os.Getenv(s.homeVariable); home != "" {
		return ProjectFile(agent, home), nil
	}
	home, err := os.UserHomeDir()
	return ProjectFile(agent, home), err
}

// Install adds hooks that run a program, which is doomstop, to a settings file. Every other byte
// of the file stays. It reports whether anything changed.
func Install(agent Agent, path, program string) (changed bool, err error) {
	s := agent.settings()
	command := commandLine(agent, program)
	// The order in which they run reads best.
	names := slices.Sorted(maps.Keys(s.stages))
	slices.SortStableFunc(names, func(a, b string) int { return int(s.stages[a] - s.stages[b]) })

	return editFile(path, func(file *settingsFile) error {
		hooks, err := file.object(file.root, "hooks", 1)
		if err != nil {
			return err
		}
		for _, name := range names {
			groups, err := file.list(hooks, name, 2)
			if err != nil {
				return err
			}
			present := false
			removeHooks(groups, func(other string) bool {
				present = present || other == command
				return other != command && isOurs(agent, other)
			})
			if present {
				continue
			}
			timeout := hookTimeout
			if s.stages[name] == sessionEnd {
				timeout = closingTimeout
			}
			group := fmt.Sprintf(`{"hooks": [{"type": "command", "command": %s, "timeout": %d}]}`, []byte(hujson.String(command)), timeout/s.timeUnit)
			if err := file.appendTo(groups, group, 3); err != nil {
				return err
			}
		}
		return nil
	})
}

// Uninstall removes what Install added, and reports whether there was any.
func Uninstall(agent Agent, path, program string) (changed bool, err error) {
	ours := func(command string) bool { return command == commandLine(agent, program) || isOurs(agent, command) }
	return editFile(path, func(file *settingsFile) error {
		hooks, _ := member(file.root, "hooks").(*hujson.Object)
		if hooks == nil {
			return nil
		}
		removed := false
		removeMembers(hooks, func(m hujson.ObjectMember) bool {
			groups, _ := m.Value.Value.(*hujson.Array)
			if groups == nil || !removeHooks(groups, ours) {
				return false
			}
			removed = true
			return len(groups.Elements) == 0 && wasMadeHere(groups.AfterExtra)
		})
		if removed && len(hooks.Members) == 0 && wasMadeHere(hooks.AfterExtra) {
			removeMembers(file.root, func(m hujson.ObjectMember) bool { return m.Value.Value == hooks })
		}
		return nil
	})
}

func commandLine(agent Agent, program string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:+@"
	program = filepath.ToSlash(program)
	if strings.Trim(program, plain) != "" {
		program = "'" + strings.ReplaceAll(program, "'", `'\''`) + "'"
	}
	return program + " hook " + agent.Name()
}

// isOurs also knows the command of a doomstop that has since moved.
func isOurs(agent Agent, command string) bool {
	program, isHook := strings.CutSuffix(command, " hook "+agent.Name())
	return isHook && strings.HasPrefix(filepath.Base(program), "doomstop")
}

// removeHooks removes the hooks with an unwanted command from an event's groups, and a group
// that this empties. It reports whether there were any.
func removeHooks(groups *hujson.Array, unwanted func(command string) bool) (removed bool) {
	removeElements(groups, func(group hujson.Value) bool {
		hooks, _ := member(group.Value, "hooks").(*hujson.Array)
		if hooks == nil || len(hooks.Elements) == 0 {
			return false
		}
		removeElements(hooks, func(hook hujson.Value) bool {
			command, _ := member(hook.Value, "command").(hujson.Literal)
			goes := command.Kind() == '"' && unwanted(command.String())
			removed = removed || goes
			return goes
		})
		return len(hooks.Elements) == 0
	})
	return removed
}

// editFile applies an edit to a settings file, which it makes or deletes as needed. It never
// replaces a file that it cannot read, and it writes through a link.
func editFile(path string, edit func(*settingsFile) error) (changed bool, err error) {
	before, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	file, err := parseSettings(before)
	if err != nil {
		return false, fmt.Errorf("%s was left as it is, because it is not a JSON object: %w", path, err)
	}
	unedited := file.bytes()
	if err := edit(file); err != nil {
		return false, fmt.Errorf("%s was left as it is: %w", path, err)
	}
	after := file.bytes()
	if bytes.Equal(after, unedited) {
		return false, nil
	}

	info, err := os.Lstat(path)
	switch {
	case err != nil:
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return false, err
		}
	case info.Mode().IsRegular() && string(after) == emptySettings:
		return true, os.Remove(path)
	default:
		path, err = writable(path)
		if err != nil {
			return false, err
		}
	}
	return true, maybe.WriteFile(path, after, 0o644) // a file that exists keeps its mode
}

// writable follows links, and refuses a file that its user could not write to: replacing it would succeed.
func writable(path string) (string, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	file, err := os.OpenFile(target, os.O_WRONLY, 0)
	if err != nil {
		return "", err
	}
	return target, file.Close()
}
