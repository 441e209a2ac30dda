package replay

import (
	"context"

	"github.com/doomstop/doomstop/events/importers/transcript"
)

// Files is the history in event files, transcripts and exports. It sets the reader's Event
// and Exported callbacks.
func Files(reader *transcript.Reader, paths ...string) History {
	return func(ctx context.Context, fn func(*Entry) error) error {
		var entry Entry
		reader.Event = func(it *transcript.Item) error {
			entry = Entry{Event: &it.Event, Data: it.Data, Label: it.Label, Imported: it.Imported}
			return fn(&entry)
		}
		export := newExportReader()
		reader.Exported = func(line []byte) error {
			found, err := export.read(line, &entry)
			if err != nil {
				return transcript.Refuse(err)
			}
			if !found {
				return nil
			}
			return fn(&entry)
		}
		return reader.Read(ctx, paths...)
	}
}
