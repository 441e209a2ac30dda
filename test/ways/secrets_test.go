package ways_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

const leakingCall = `{"type":"tool_call","session_id":"direct","step":1,"tool":"shell","arguments":{"run":"git push https://me:` + credential + `@host"}}`

func TestNoTopicOrFileHoldsACredential(t *testing.T) {
	runs := generate(0)
	leaking := runs[slices.IndexFunc(runs, func(r run) bool { return strings.Contains(r.name, "credential") })]
	trials := plan(0, leaking)
	w := newWorld(t, trials)
	rig.Must(t, os.WriteFile(filepath.Join(w.logs, "events.jsonl"), []byte(leakingCall), 0o600))
	w.play(trials)
	w.checkTopics(nil)

	// A hook that cannot reach doomstop keeps its events on disk.
	down := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusServiceUnavailable) }))
	defer down.Close()
	w.processorURL = down.URL
	for _, trial := range plan(1, leaking) {
		if strings.HasSuffix(trial.way.name, "hooks") {
			rig.Must(t, w.playOne(trial))
		}
	}

	// What others write to Kafka is theirs. Our copies are not: a forwarded record, a dead letter and an export.
	theirs := []string{leakingCall, strings.TrimSuffix(leakingCall, "}")}
	elsewhere := (stream.Home("direct", partitions) + 1) % partitions
	for _, text := range theirs {
		rig.Must(t, w.Cluster.Publish(t.Context(), w.Topics.Events, elsewhere, []stream.Record{{Value: []byte(text)}}))
	}
	w.Publish(strings.Replace(leakingCall, "direct", "at home", 1))
	w.Settle()
	if held := w.checkTopics(map[string]int{w.Topics.Events: len(theirs) + 1}); held[w.Topics.Dead] != 1 {
		t.Errorf("%d dead letters hold a redaction, want 1", held[w.Topics.Dead])
	}
	w.Run("export", filepath.Join(w.ours, "export.gz"))
	w.Run("replay", "--content", "--html", filepath.Join(w.ours, "topic.html"))
	w.Run("replay", "--content", "--html", filepath.Join(w.ours, "logs.html"), w.logs)

	redacted := map[string]bool{}
	rig.Must(t, filepath.WalkDir(w.ours, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text := readUnzipped(t, path)
		if bytes.Contains(text, []byte(credential)) {
			t.Errorf("%s holds the credential", path)
		}
		top, _, _ := strings.Cut(strings.TrimPrefix(path, w.ours+"/"), "/")
		redacted[top] = redacted[top] || bytes.Contains(text, []byte("[redacted-"))
		return nil
	}))
	for _, name := range []string{"hooks", "export.gz", "topic.html", "logs.html"} {
		if !redacted[name] {
			t.Errorf("%s holds no call in which to look for the credential", name)
		}
	}
}

// checkTopics expects the credential in so many records of each topic. It returns how many hold a redaction.
func (w *world) checkTopics(allowed map[string]int) (redacted map[string]int) {
	redacted = map[string]int{}
	cluster, err := w.Admin.Metadata(w.t.Context(), &kafka.MetadataRequest{})
	rig.Must(w.t, err)
	for _, topic := range cluster.Topics {
		if !strings.HasPrefix(topic.Name, w.Prefix) {
			continue
		}
		leaks := 0
		for partition := range topic.Partitions {
			w.Each(topic.Name, partition, func(record *stream.Record) {
				if bytes.Contains(slices.Concat(record.Key, record.Value), []byte(credential)) {
					leaks++
				}
				if bytes.Contains(record.Value, []byte("[redacted-")) {
					redacted[topic.Name]++
				}
			})
		}
		if leaks != allowed[topic.Name] {
			w.t.Errorf("%d records of %s hold the credential, want %d", leaks, topic.Name, allowed[topic.Name])
		}
	}
	if redacted[w.Topics.Events] == 0 {
		w.t.Error("no event holds a redaction")
	}
	return redacted
}

func readUnzipped(t *testing.T, path string) []byte {
	text, err := os.ReadFile(path)
	if os.IsNotExist(err) { // the processor's store is at work
		return nil
	}
	rig.Must(t, err)
	if unzipped, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
		text, err = io.ReadAll(unzipped)
		rig.Must(t, err)
	}
	return text
}
