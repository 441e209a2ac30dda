package transcript

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
)

// FuzzRead holds a Reader to giving only events that decode, and a Follower to a state that it can load.
func FuzzRead(f *testing.F) {
	for _, text := range append(logs(f), openAI, anthropic, responses, claudeSession, zipped(turn(1))) {
		f.Add([]byte(text))
	}
	path := filepath.Join(f.TempDir(), "log.jsonl")
	f.Fuzz(func(t *testing.T, data []byte) {
		readFrom(t, t, bytes.NewReader(data), "-")

		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		var follower Follower
		if err := follower.Read(path, func(events.Event) {}); err != nil {
			t.Fatal(err)
		}
		saved, err := json.Marshal(&follower, lenient())
		if err == nil {
			err = json.Unmarshal(saved, new(Follower), lenient())
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}
