package summaries

import (
	"context"
	"errors"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state"
	"github.com/doomstop/doomstop/state/codec"
)

// nearby is how many sessions a lookup would rather read past than begin another fetch.
const nearby = 500

// Lookup reads some sessions from one partition of the changelog, and only the parts that hold them.
// The index is a hint: a part that it does not list, because an earlier release wrote it or its
// owner crashed, is read in any case.
type Lookup struct {
	Changelog  state.Changelog
	IndexTopic string
	// Picks says which sessions to read.
	Picks func(Entry) bool
	// Effort, unless it is 0, is how many sessions the chosen parts may hold, picked or not. The
	// sessions that were written last come first.
	Effort int
}

// Found is what a Lookup reports besides the sessions.
type Found struct {
	// Position is the latest checkpoint's, or nil if there is none.
	Position []byte
	// Truncated means that the effort ran out.
	Truncated bool
}

// Read passes on stored keys and their values, oldest first. The last value of each picked session
// is its latest. Those of any other key may be out of date.
func (q Lookup) Read(ctx context.Context, change func(key, value []byte)) (Found, error) {
	log := q.Changelog
	start, end, err := log.Log.Bounds(ctx, log.Topic, log.Partition)
	if err != nil {
		return Found{}, err
	}
	listings, err := q.listings(ctx, start, end)
	if err != nil {
		return Found{}, err
	}
	var found Found
	var wanted []bool
	wanted, found.Truncated = q.choose(listings)
	for from := 0; from < len(listings); {
		read := log.ReadCheckpoints
		to := from + 1
		switch {
		case listings[from] == nil:
			for to < len(listings) && listings[to] == nil {
				to++
			}
		case wanted[from]:
			read = log.ReadParts
			to = endOfRun(listings, wanted, from)
		default:
			from++
			continue
		}
		position, err := read(ctx, start+int64(from), start+int64(to), change)
		if err != nil {
			return Found{}, err
		}
		if position != nil {
			found.Position = position
		}
		from = to
	}
	return found, nil
}

// listings returns the listing of each part in [start, end), or nil where the index lacks any part
// of its checkpoint.
func (q Lookup) listings(ctx context.Context, start, end int64) ([]*listing, error) {
	log := q.Changelog
	listings := make([]*listing, end-start)
	_, indexEnd, err := log.Log.Bounds(ctx, q.IndexTopic, log.Partition)
	if err != nil {
		return nil, err
	}
	// There is one listing for a part, so earlier ones are of parts that have been trimmed. Those
	// that landed after end, or landed twice, push a few out, and the margin takes them back.
	const margin = 16
	from := indexEnd - (end - start) - margin
	err = log.Log.Read(ctx, q.IndexTopic, log.Partition, max(from, 0), indexEnd, func(record *stream.Record) error {
		l := new(listing)
		err := l.walk(codec.Reader(record.Value)).End()
		if errors.Is(err, codec.ErrNewer) {
			return err
		}
		if err == nil && l.part >= start && l.part < end {
			listings[l.part-start] = l
		}
		return nil
	})
	dropIncomplete(listings)
	return listings, err
}

func dropIncomplete(listings []*listing) {
	for from := 0; from < len(listings); {
		head := listings[from]
		to := from + 1
		for head != nil && to < len(listings) && listings[to] != nil && listings[to].first == head.first {
			to++
		}
		if head != nil && int64(to-from) != head.last-head.first+1 {
			clear(listings[from:to])
		}
		from = to
	}
}

// choose marks the last listed part, which has the position, and the last that holds each picked session.
func (q Lookup) choose(listings []*listing) (wanted []bool, truncated bool) {
	latest := map[uint64]int{}
	effort := 0
	for i := len(listings) - 1; i >= 0 && !truncated; i-- {
		l := listings[i]
		needed := false
		for n := 0; l != nil && n < l.len(); n++ {
			entry := l.entry(n)
			if !q.Picks(entry) {
				continue
			}
			if _, known := latest[entry.identity()]; known {
				continue
			}
			if q.Effort > 0 && effort >= q.Effort {
				truncated = true
				break
			}
			latest[entry.identity()] = i
			needed = true
		}
		if needed {
			effort += l.len()
		}
	}
	// A session may have been written again under a key id that is not picked.
	lastListed := -1
	for i, l := range listings {
		if l == nil {
			continue
		}
		lastListed = i
		for n := range l.len() {
			identity := l.entry(n).identity()
			if _, picked := latest[identity]; picked {
				latest[identity] = i
			}
		}
	}
	wanted = make([]bool, len(listings))
	for _, i := range latest {
		wanted[i] = true
	}
	if lastListed >= 0 {
		wanted[lastListed] = true
	}
	return wanted, truncated
}

// endOfRun returns the end of the wanted parts that lie close together from one on.
func endOfRun(listings []*listing, wanted []bool, from int) int {
	end := from + 1
	passed := 0
	for i := end; i < len(listings) && listings[i] != nil && passed < nearby; i++ {
		if wanted[i] {
			end = i + 1
			passed = 0
		} else {
			passed += 1 + listings[i].len()
		}
	}
	return end
}
