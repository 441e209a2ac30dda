package runtime

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
	"github.com/doomstop/doomstop/processor/summaries"
	"github.com/doomstop/doomstop/state"
	"github.com/doomstop/doomstop/state/codec"
)

const (
	// maxTail is the most that FindSession reads itself. A partition that keeps up has less after its checkpoint.
	maxTail = workPerCore / recordWork
	// partitionsAtOnce bounds the memory of a reading of many partitions.
	partitionsAtOnce = 6
)

// Session is a live session.
type Session struct {
	Tenant, ID string
	session.Summary
	Place session.Place
}

// Account is a key or, with no KeyID, a whole tenant. With no Tenant it is that key in every tenant.
type Account struct {
	Tenant, KeyID string
}

// SessionQuery picks sessions.
type SessionQuery struct {
	// Accounts holds those whose sessions are wanted. Nil means all.
	Accounts []Account
	// Effort is summaries.Lookup's, for each partition.
	Effort int
}

// Sessions reads sessions as of each partition's latest checkpoint, without a store and without
// joining a group. They are ordered by tenant and id.
func Sessions(ctx context.Context, cluster *stream.Cluster, log *admin.Log, q SessionQuery) ([]Session, error) {
	found, _, err := RecentSessions(ctx, cluster, log, q)
	return found, err
}

// RecentSessions is Sessions that also says whether the effort ran out before the oldest was read.
func RecentSessions(ctx context.Context, cluster *stream.Cluster, log *admin.Log, q SessionQuery) (found []Session, truncated bool, err error) {
	homes := len(log.Installation().Events)
	byPartition := make([][]Session, homes)
	cutShort := make([]bool, homes)
	lookup := summaries.Lookup{Picks: q.picks(), Effort: q.Effort}
	wants := q.wants()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partitionsAtOnce)
	for p := range homes {
		group.Go(func() error {
			stored, err := readStored(ctx, cluster, log, p, lookup, wants)
			if err != nil {
				return err
			}
			cutShort[p] = stored.truncated
			byPartition[p], err = stored.live()
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, false, err
	}
	found = slices.Concat(byPartition...)
	sortSessions(found)
	return found, slices.Contains(cutShort, true), nil
}

// picks tests the index's entries. It may pick a few more than wants does.
func (q SessionQuery) picks() func(summaries.Entry) bool {
	if q.Accounts == nil {
		return func(summaries.Entry) bool { return true }
	}
	// Most entries are ruled out by an array, since a map would take most of the time of a lookup.
	var wholeTenants, keys [1 << 16]bool
	accounts := map[[2]uint16]bool{}
	for _, a := range q.Accounts {
		if a.KeyID == "" {
			wholeTenants[summaries.HashName(a.Tenant)] = true
		} else {
			keys[summaries.HashName(a.KeyID)] = true
		}
		accounts[[2]uint16{summaries.HashName(a.Tenant), summaries.HashName(a.KeyID)}] = true
	}
	anyTenant := summaries.HashName("")
	return func(e summaries.Entry) bool {
		if wholeTenants[e.Tenant] {
			return true
		}
		return keys[e.KeyID] && (accounts[[2]uint16{e.Tenant, e.KeyID}] || accounts[[2]uint16{anyTenant, e.KeyID}])
	}
}

// wants tests stored sessions.
func (q SessionQuery) wants() func(tenant, id string, value []byte) bool {
	accounts := map[Account]bool{}
	for _, a := range q.Accounts {
		accounts[a] = true
	}
	return func(tenant, _ string, value []byte) bool {
		keyID := string(session.StoredKeyID(value))
		return q.Accounts == nil || accounts[Account{Tenant: tenant, KeyID: keyID}] || accounts[Account{Tenant: tenant}] || accounts[Account{KeyID: keyID}]
	}
}

// FindSession returns the live sessions that have an id, in one tenant or, if that is empty, in any.
// It folds what their partition has received since its checkpoint, so it waits for no processor.
func FindSession(ctx context.Context, cluster *stream.Cluster, log *admin.Log, tenant, id string) ([]Session, error) {
	hash := summaries.HashID(id)
	lookup := summaries.Lookup{Picks: func(e summaries.Entry) bool { return e.ID == hash }}
	wants := func(inTenant, withID string, _ []byte) bool {
		return withID == id && (tenant == "" || inTenant == tenant)
	}
	home := stream.Home(id, len(log.Installation().Events))
	stored, err := readStored(ctx, cluster, log, home, lookup, wants)
	if err != nil {
		return nil, err
	}
	if err := stored.foldTail(ctx, cluster, log, id, wants); err != nil {
		return nil, err
	}
	found, err := stored.live()
	sortSessions(found)
	return found, err
}

// storedSessions are some sessions of one partition, encoded, by session.Key.
type storedSessions struct {
	partition int
	values    map[string][]byte
	at        position
	truncated bool
}

func readStored(ctx context.Context, cluster *stream.Cluster, log *admin.Log, partition int, lookup summaries.Lookup,
	wants func(tenant, id string, value []byte) bool) (*storedSessions, error) {
	lookup.Changelog = state.Changelog{Log: cluster, Topic: cluster.Topics.SessionChangelog, Partition: partition}
	lookup.IndexTopic = cluster.Topics.SessionIndex
	stored := &storedSessions{partition: partition}
	keep := func(key, value []byte) {
		if key[0] != sessionTag {
			return
		}
		name := string(key[1:])
		tenant, id := session.SplitKey(name)
		if len(value) > 0 && wants(tenant, id, value) {
			stored.values[name] = slices.Clone(value)
		} else {
			delete(stored.values, name)
		}
	}
	var found summaries.Found
	// The changelog may be trimmed under the reader.
	err := cluster.Insist(ctx, "read sessions", func() (err error) {
		stored.values = map[string][]byte{}
		found, err = lookup.Read(ctx, keep)
		if errors.Is(err, codec.ErrNewer) || errors.Is(err, codec.ErrDamaged) {
			return backoff.Permanent(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	stored.truncated = found.Truncated
	if found.Position == nil {
		stored.at = position{Cursor: intake.Cursor{Applied: 1}, next: log.Installation().Events[partition]}
		return stored, nil
	}
	stored.at, err = decodePosition(found.Position)
	return stored, err
}

func (stored *storedSessions) live() ([]Session, error) {
	var found []Session
	var s session.State
	for key, value := range stored.values {
		if err := s.Decode(value); err != nil {
			return nil, err
		}
		if len(value) > 0 && !s.Expired(stored.at.Clock) { // a ping alone leaves no state
			tenant, id := session.SplitKey(key)
			found = append(found, Session{Tenant: tenant, ID: id, Summary: s.Summary(), Place: s.Place()})
		}
	}
	return found, nil
}

// foldTail applies what follows the checkpoint to the wanted sessions, as their owner will. They
// all have one id, so events with another are not decoded.
func (stored *storedSessions) foldTail(ctx context.Context, cluster *stream.Cluster, log *admin.Log, wantID string, wants func(tenant, id string, value []byte) bool) error {
	at := &stored.at
	if at.Applied > len(log.Entries()) {
		if err := log.Sync(ctx); err != nil {
			return err
		}
	}
	_, end, err := cluster.Bounds(ctx, cluster.Topics.Events, stored.partition)
	if err != nil || end-at.next > maxTail || at.Applied > len(log.Entries()) {
		return err
	}
	var folder session.Folder
	edited := map[string]*session.State{}
	edit := func(tenant, id string, offset int64, fold func(*session.State)) error {
		if !wants(tenant, id, nil) {
			return nil
		}
		key := string(session.Key(nil, tenant, id))
		if edited[key] == nil {
			edited[key] = new(session.State)
			if err := edited[key].Decode(stored.values[key]); err != nil {
				return err
			}
		}
		fold(edited[key])
		edited[key].NoteOffset(offset)
		return nil
	}
	router := intake.Router{Partition: stored.partition, Homes: len(log.Installation().Events)}
	err = cluster.Read(ctx, cluster.Topics.Events, stored.partition, at.next, end, func(r *stream.Record) error {
		due, marker, err := at.Advance(ctx, log, r)
		if err != nil && !errors.Is(err, intake.ErrBadMarker) {
			return err
		}
		for _, entry := range due {
			for _, order := range entry.Orders(router.Partition, router.Homes) {
				err := edit(order.Tenant, order.SessionID, r.Offset, func(s *session.State) { obey(&folder, entry, s, order, at.Clock) })
				if err != nil {
					return err
				}
			}
		}
		if marker || string(events.SessionOf(r.Value)) != wantID && !intake.WasForwarded(r) {
			return nil
		}
		if route, _ := router.Read(&at.Cursor, r); route != intake.Fold { // the owner reports any error
			return nil
		}
		e := &router.Event
		return edit(e.Tenant, e.SessionID, r.Offset, func(s *session.State) { folder.Fold(at.Policy(log), s, e, at.Clock) })
	})
	for key, s := range edited {
		stored.values[key] = s.Encode(nil)
	}
	return err
}

func sortSessions(sessions []Session) {
	slices.SortFunc(sessions, func(a, b Session) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.ID, b.ID))
	})
}
