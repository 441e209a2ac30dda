package emitter

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
)

const (
	mergedPrefix = "merged-"
	// maxParts keeps a merged event far below the limit of size.
	maxParts = 256
)

// makeRoom shrinks a buffer that is out of bytes to half, losing no spend. Each way costs more
// than the one before: the rules miss calls, then steps, and at last sessions miss their cost,
// which only their key and tenant are charged.
func (e *Emitter) makeRoom() {
	for _, shrink := range []func([]entry) []entry{e.dropOthers, mergeBySession, mergeByKey} {
		if e.bytes <= e.config.MaxBytes/2 {
			break
		}
		for _, q := range e.queues {
			e.rewrite(q, shrink)
		}
	}
	e.loose = 0
	e.announce()
}

// rewrite changes the entries that nobody has been promised and no broker can have seen. One that
// is being sent may have landed, and only its id keeps it from counting twice.
func (e *Emitter) rewrite(q *queue, change func([]entry) []entry) {
	kept := slices.Clone(q.entries[:q.sending])
	var free []entry
	for _, item := range q.entries[q.sending:] {
		if item.done != nil {
			kept = append(kept, item)
			continue
		}
		free = append(free, item)
		e.bytes -= len(item.record.Value)
		e.stats.Pending--
	}
	for _, item := range change(free) {
		kept = append(kept, item)
		e.bytes += len(item.record.Value)
		e.stats.Pending++
	}
	slices.SortStableFunc(kept, func(a, b entry) int { return int(a.serial - b.serial) })
	q.entries = kept
}

func (e *Emitter) dropOthers(entries []entry) []entry {
	before := len(entries)
	entries = slices.DeleteFunc(entries, func(item entry) bool { return !item.spend })
	e.stats.Dropped += before - len(entries)
	return entries
}

type payer struct{ tenant, key, session, agent string }

func mergeBySession(entries []entry) []entry {
	return merge(entries, func(u *events.Event) payer {
		return payer{tenant: u.Tenant, key: u.KeyID, session: u.SessionID, agent: u.AgentID}
	})
}

func mergeByKey(entries []entry) []entry {
	return merge(entries, func(u *events.Event) payer {
		session := events.Unattached + u.KeyID
		session = strings.ToValidUTF8(session[:min(len(session), events.MaxIdentifier)], "")
		return payer{tenant: u.Tenant, key: u.KeyID, session: session}
	})
}

// A usage is an entry, decoded.
type usage struct {
	entry
	event *events.Event
}

// merge sums the usage of each payer. Its first and last records stay as they are, because the
// processor may have to match them with another record of the same response.
func merge(entries []entry, payerOf func(*events.Event) payer) (merged []entry) {
	groups := map[payer][]usage{}
	for _, u := range distinct(entries) {
		p := payerOf(u.event)
		groups[p] = append(groups[p], u)
	}
	for p, group := range groups {
		merged = append(merged, group[0].entry)
		if last := len(group) - 1; last > 0 {
			merged = append(merged, sum(p, group[1:last])...)
			merged = append(merged, group[last].entry)
		}
	}
	return merged
}

// distinct keeps only the latest record of each response, since a stream's counts are cumulative.
func distinct(entries []entry) (all []usage) {
	type response struct{ tenant, session, id string }
	places := map[response]int{}
	for _, item := range entries {
		event, err := events.Decode(item.record.Value)
		if err != nil {
			continue // the processor would refuse it too
		}
		key := response{event.Tenant, event.SessionID, event.ResponseID}
		if place, seen := places[key]; seen && key.id != "" {
			all[place] = usage{item, event}
			continue
		}
		places[key] = len(all)
		all = append(all, usage{item, event})
	}
	return all
}

// sum returns events whose parts cost what the group does.
func sum(p payer, group []usage) (sums []entry) {
	var parts []events.Event
	for _, u := range group {
		own := []events.Event{u.event.AsPart()}
		if strings.HasPrefix(u.event.ID, mergedPrefix) {
			own = u.event.Parts
		}
		for i := range own {
			parts = addPart(parts, &own[i])
		}
	}
	for some := range slices.Chunk(parts, maxParts) {
		first := group[0]
		// The event cannot fail to encode: it is small, and all of it has just been decoded.
		record, _ := Record(&events.Event{
			Type: events.Usage, ID: mergedPrefix + rand.Text(), Time: first.event.Time, Step: first.event.Step,
			Tenant: p.tenant, KeyID: p.key, SessionID: p.session, AgentID: p.agent, Parts: some,
		})
		sums = append(sums, entry{record: record, serial: first.serial, spend: true})
	}
	return sums
}

// addPart looks only at the latest parts, which keeps a merge linear.
func addPart(parts []events.Event, part *events.Event) []events.Event {
	for i := max(0, len(parts)-maxParts); i < len(parts); i++ {
		if parts[i].AddUsage(part) {
			return parts
		}
	}
	return append(parts, *part)
}
