package transcript

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// followedKeys is how much a Follower is sure to remember. It is loaded for every call of a hook.
const followedKeys = 2048

// A Follower reads the logs of one session as they grow, each line once. It can be saved as JSON,
// and go on in another process. The zero value is ready.
type Follower struct {
	Memory memory           `json:"memory"`
	Places map[string]place `json:"places"`
}

// place is how far a file has been read, and what each format held at that point.
type place struct {
	Offset  int64                     `json:"offset"`
	Formats map[string]jsontext.Value `json:"formats"`
}

// Knows reports whether any of a file has been read.
func (f *Follower) Knows(path string) bool { return f.Places[path].Offset > 0 }

// Read passes on the events of a file's new, whole lines. It skips lines that it cannot read,
// and takes a file that does not exist yet as empty.
func (f *Follower) Read(path string, each func(events.Event)) error {
	at := f.Places[path]
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (info.Size() == at.Offset || !info.Mode().IsRegular()) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info != nil && info.Size() < at.Offset { // written anew; what was read before counts as a copy
		at = place{}
	}
	if _, err := file.Seek(at.Offset, io.SeekStart); err != nil {
		return err
	}

	r := &Reader{memory: &f.Memory, formats: newFormats(), file: fileState{source: source{name: path}}, followed: true}
	r.Problem = func(*Problem) {}
	r.Event = func(it *Item) error {
		each(it.Event)
		return nil
	}
	r.seen.limit = followedKeys
	r.notes.limit = followedKeys
	for _, kind := range r.formats {
		if saved, ok := at.Formats[formatName(kind)]; ok {
			if err := json.Unmarshal(saved, kind); err != nil {
				return err
			}
		}
	}
	read, readErr := r.readLines(file)
	at = place{Offset: at.Offset + read, Formats: map[string]jsontext.Value{}}
	for _, kind := range r.formats {
		// A format with no exported field has nothing to save, and fails here.
		if saved, err := json.Marshal(kind, json.OmitZeroStructFields(true)); err == nil && string(saved) != "{}" {
			at.Formats[formatName(kind)] = saved
		}
	}
	if f.Places == nil {
		f.Places = map[string]place{}
	}
	f.Places[path] = at
	return readErr
}

func formatName(kind format) string { return fmt.Sprintf("%T", kind) }

// readLines returns how many bytes it used. A line with no end is left for next time, unless it is whole.
func (r *Reader) readLines(file io.Reader) (used int64, err error) {
	lines := bufio.NewReaderSize(file, 1<<16)
	for err == nil {
		var line []byte
		line, err = lines.ReadBytes('\n')
		if err == nil || jsontext.Value(line).IsValid(lenient()) {
			used += int64(len(line))
			_ = r.document(0, line) // a refusal, since the callbacks cannot fail
		}
	}
	if errors.Is(err, io.EOF) {
		err = r.flushText()
	}
	return used, err
}
