package processor

import (
	"cmp"
	"context"
	"slices"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/state"
)

// Session is a live session as of its partition's latest checkpoint.
type Session struct {
	Tenant string `json:"tenant"`
	ID     string `json:"session_id"`
	session.Summary
}

// SessionQuery picks sessions. An empty field picks all.
type SessionQuery struct {
	Tenant, ID string
	Match      func(session.Summary) bool
}

// Sessions reads sessions from the changelog, without a store and without joining a group.
func Sessions(ctx context.Context, cluster *stream.Cluster, log *admin.Log, q SessionQuery) (found []Session, err error) {
	homes := len(log.Entries()[0].Events)
	for p := range homes {
		if q.ID != "" && p != stream.Home(q.ID, homes) {
			continue
		}
		changelog := state.Changelog{Log: cluster, Topic: cluster.Topics.SessionChangelog, Partition: p}
		values, encoded, err := changelog.Scan(ctx, q.wants)
		if err != nil {
			return nil, err
		} else if encoded == nil {
			continue
		}
		at, err := decodePosition(encoded)
		if err != nil {
			return nil, err
		}
		for key, value := range values {
			var s session.State
			if err := s.Decode(value); err != nil {
				return nil, err
			}
			if tenant, id := session.SplitKey(key[1:]); !s.Expired(at.Clock) {
				found = append(found, Session{tenant, id, s.Summary()})
			}
		}
	}
	slices.SortFunc(found, func(a, b Session) int { return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.ID, b.ID)) })
	return found, nil
}

func (q SessionQuery) wants(key, value []byte) bool {
	tenant, id := session.SplitKey(string(key[1:]))
	if key[0] != sessionTag || q.Tenant != "" && tenant != q.Tenant || q.ID != "" && id != q.ID {
		return false
	}
	var s session.State
	return q.Match == nil || s.Decode(value) != nil || q.Match(s.Summary())
}
