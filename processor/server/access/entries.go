package access

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/gofrs/flock"
)

// ID is the start of a secret's digest, which tells entries of one name apart and gives nothing away.
func ID(digest string) string { return fmt.Sprintf("%.8s", strings.ToLower(strings.TrimSpace(digest))) }

// Lock keeps other commands from changing a file of secrets until unlock, or one's change could
// undo another's. It locks the folder, since a change replaces the file.
func Lock(path string) (unlock func(), err error) {
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return nil, fmt.Errorf("cannot change %s: %w", path, err)
	}
	return func() { _ = lock.Close() }, nil
}

// Remove takes the entry with a name or an ID out of a file's list, whose path in the file is
// such as $.tokens. The comments of the other entries stay with them.
func Remove[T any](entries []T, nameOrID string, identify func(T) (name, digest string), comments yaml.CommentMap, path string) (left []T, removed T, err error) {
	var ids []string
	at := -1
	for i, entry := range entries {
		name, digest := identify(entry)
		if nameOrID != "" && (nameOrID == name || nameOrID == ID(digest)) {
			ids = append(ids, ID(digest))
			at = i
		}
	}
	if len(ids) == 0 {
		return nil, removed, fmt.Errorf("nothing has the name or id %q; `list` shows what there is", nameOrID)
	}
	if len(ids) > 1 {
		return nil, removed, fmt.Errorf("several are called %q; give one of their ids: %s", nameOrID, strings.Join(ids, ", "))
	}
	moved := yaml.CommentMap{}
	for place, comment := range comments {
		rest, inList := strings.CutPrefix(place, path+"[")
		if !inList {
			continue
		}
		delete(comments, place)
		number, field, _ := strings.Cut(rest, "]")
		i, _ := strconv.Atoi(number)
		if i < at {
			moved[place] = comment
		} else if i > at {
			moved[fmt.Sprintf("%s[%d]%s", path, i-1, field)] = comment
		}
	}
	maps.Copy(comments, moved)
	removed = entries[at]
	return slices.Delete(entries, at, at+1), removed, nil
}
