package emitter

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// maxParts keeps a merged event far below the limit of size.
const maxParts = 256

// makeRoom shrinks a buffer that is out of bytes to half, losing no spend. Each way costs more
// than the one before: the rules miss calls, then steps, then sessions miss their cost, which only
// their key and tenant are charged, and at last the price list must have round thresholds.
func (e *Emitter) makeRoom() {
	ways := []func([]entry) []entry{
		e.dropOthers,
		func(entries []entry) []entry { return merge(entries, bySession, events.ExactGrain) },
		func(entries []entry) []entry { return merge(entries, byKey, events.ExactGrain) },
		func(entries []entry) []entry { return merge(entries, byKey, events.RoundGrain) },
	}
	for _, shrink := range ways {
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

func bySession(u *events.Event) payer {
	return payer{tenant: u.Tenant, key: u.KeyID, session: u.SessionID, agent: u.AgentID}
}

func byKey(u *events.Event) payer {
	session := events.Unattached + u.KeyID
	session = strings.ToValidUTF8(session[:min(len(session), events.MaxIdentifier)], "")
	return payer{tenant: u.Tenant, key: u.KeyID, session: session}
}

// A usage is an entry, decoded.
type usage struct {
	entry
	event *events.Event
}

// merge sums the usage of each payer. Its first and last records stay as they are, because the
// processor may have to match them with another record of the same response.
func merge(entries []entry, payerOf func(*events.Event) payer, grain events.Grain) (merged []entry) {
	groups := map[payer][]usage{}
	for _, u := range distinct(entries) {
		p := payerOf(u.event)
		groups[p] = append(groups[p], u)
	}
	for p, group := range groups {
		merged = append(merged, group[0].entry)
		if last := len(group) - 1; last > 0 {
			merged = append(merged, sum(p, group[1:last], grain)...)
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
func sum(p payer, group []usage, grain events.Grain) (sums []entry) {
	total := events.UsageSums{Grain: grain}
	for _, u := range group {
		total.Add(u.event)
	}
	for some := range slices.Chunk(total.Parts, maxParts) {
		first := group[0]
		// The event cannot fail to encode: it is small, and all of it has just been decoded.
		record, _ := Record(&events.Event{
			Type: events.Usage, ID: "merged-" + rand.Text(), Time: first.event.Time, Step: first.event.Step,
			Tenant: p.tenant, KeyID: p.key, SessionID: p.session, AgentID: p.agent, Parts: some,
		})
		sums = append(sums, entry{record: record, serial: first.serial, spend: true})
	}
	return sums
}
