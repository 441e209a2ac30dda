package summaries

import (
	"iter"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
)

// Table holds the latest record of each session. The zero value is empty.
type Table struct {
	latest map[string]*Record
	// overtaken holds the keys whose last record in the topic is not their latest. Compaction would
	// keep the wrong one.
	overtaken map[string]bool
}

// Add takes in a record of the topic. Records may repeat, and come in any order.
func (t *Table) Add(record *stream.Record) error {
	if t.latest == nil {
		t.latest = map[string]*Record{}
		t.overtaken = map[string]bool{}
	}
	key := string(record.Key)
	held := t.latest[key]
	if len(record.Value) == 0 {
		// A deletion may cross with the summary of a session that has come back.
		if held != nil && !held.Expired(time.UnixMilli(record.Time)) {
			t.overtaken[key] = true
			return nil
		}
		delete(t.latest, key)
		delete(t.overtaken, key)
		return nil
	}
	added, err := decode(record.Value)
	if err != nil {
		return err
	}
	if held != nil && added.AsOf.Before(held.AsOf) {
		t.overtaken[key] = true
		return nil
	}
	t.latest[key] = added
	delete(t.overtaken, key)
	return nil
}

// Get returns a session's record, or nil.
func (t *Table) Get(tenant, id string) *Record { return t.latest[string(session.Key(nil, tenant, id))] }

// Live yields the sessions that have not expired, in no order.
func (t *Table) Live(now time.Time) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		for _, r := range t.latest {
			if !r.Expired(now) && !yield(r) {
				return
			}
		}
	}
}

// Repairs returns the records that must be written again, so that compaction keeps the right ones.
func (t *Table) Repairs() ([]stream.Record, error) {
	var records []stream.Record
	for key := range t.overtaken {
		record, err := t.latest[key].Encode()
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// Deletions returns the records that remove the expired sessions from the topic.
func (t *Table) Deletions(now time.Time) []stream.Record {
	var records []stream.Record
	for key, r := range t.latest {
		if r.Expired(now) {
			records = append(records, stream.Record{Key: []byte(key), Time: now.UnixMilli()})
		}
	}
	return records
}
