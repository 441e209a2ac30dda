package replay

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/replay/report"
)

// An auditReader reads what Kafka has on record beside the sessions of a Topic. Budget stops are not
// worked out again: they depend on all of a key's spend, and on when it was counted.
type auditReader struct {
	*Topic
	fn func(*Entry) error
	// For a filter on one session id: where such sessions were found, and from when to when.
	accounts    map[events.Account]bool
	first, last int64
}

// note is told each entry of the history.
func (a *auditReader) note(e *Entry) {
	tenant, id := e.Session()
	if a.filter.Session == "" || !a.filter.picks(tenant, id) {
		return
	}
	if a.accounts == nil {
		a.accounts = map[events.Account]bool{}
		a.first = e.Clock
	}
	a.last = e.Clock
	a.accounts[events.Account{Tenant: tenant}] = true
	if e.Event != nil {
		a.accounts[e.Event.Account()] = true
	}
}

// concerns reports whether something on a tenant, or on one of its keys, may matter to what the filter picks.
func (a *auditReader) concerns(tenant, keyID string) bool {
	if a.filter.Session != "" {
		return a.accounts[events.Account{Tenant: tenant, KeyID: keyID}]
	}
	return a.filter.picks(tenant, "")
}

func (a *auditReader) read(ctx context.Context) error {
	if a.filter.Session != "" && a.accounts == nil {
		return nil
	}
	for _, action := range a.admin.Entries() {
		if line := a.actionLine(action); line != nil {
			if err := a.pass(line); err != nil {
				return err
			}
		}
	}
	return a.readCommands(ctx)
}

// actionLine returns nil for an action that the filter does not pick.
func (a *auditReader) actionLine(e *admin.Entry) *report.AuditLine {
	line := &report.AuditLine{Time: e.Time, Action: string(e.Kind), Tenant: e.Tenant, KeyID: e.KeyID, By: e.By, Why: e.Why}
	picked := *e
	switch {
	case e.Kind == admin.Install, e.Kind == admin.Apply, e.Kind == admin.Upgrade, e.Kind == admin.Prices:
		line.Policy = e.Policy.Digest
	case len(e.Sessions) > 0:
		picked.Sessions = slices.DeleteFunc(slices.Clone(e.Sessions), func(s admin.Session) bool { return !a.filter.picks(s.Tenant, s.ID) })
		if len(picked.Sessions) == 0 {
			return nil
		}
		line.OnSessions = true
		line.Tenant = picked.Sessions[0].Tenant
		if slices.ContainsFunc(picked.Sessions, func(s admin.Session) bool { return s.Tenant != line.Tenant }) {
			line.Tenant = ""
		}
	case e.Tenant != "" && !a.concerns(e.Tenant, e.KeyID):
		return nil
	}
	line.Of = picked.Subject()
	return line
}

func (a *auditReader) pass(line *report.AuditLine) error {
	clock := line.Time.UnixMilli()
	if a.filter.after(clock) || a.filter.before(clock) && !lasts(line) {
		return nil
	}
	return a.fn(&Entry{Audit: line, Clock: clock})
}

// readCommands reads the control topic: for one session, only the stretch of its life. The stops topic
// adds what has been in force for longer.
func (a *auditReader) readCommands(ctx context.Context) error {
	seen := newTable[bool](a.cluster.Log())
	defer seen.close()
	take := func(record *stream.Record) error {
		if bytes.Contains(record.Value, []byte(`"session_id":`)) { // nearly all, and not worth decoding
			return nil
		}
		control, _ := events.DecodeControl(record.Value) // what no client can read commands nobody
		c := control.Command
		if c == nil || !a.concerns(c.Tenant, c.KeyID) {
			return nil
		}
		if _, isNew, err := seen.edit([]byte(c.ID), 0); !isNew {
			return err
		}
		c.Message = "" // for the model
		return a.pass(report.CommandLine(c))
	}
	topics := a.cluster.Topics
	var from int64
	if a.filter.Session != "" {
		err := a.cluster.Insist(ctx, "find the session's commands", func() (err error) {
			from, err = a.cluster.OffsetAt(ctx, topics.Control, 0, time.UnixMilli(a.first-stopDelayMillis))
			return err
		})
		if err != nil {
			return err
		}
	}
	err := a.cluster.ReadToEnd(ctx, topics.Control, 0, from, func(record *stream.Record) error {
		if a.filter.Session != "" && record.Time > a.last+2*stopDelayMillis {
			return errEnough
		}
		return take(record)
	})
	if err != nil && !errors.Is(err, errEnough) {
		return err
	}
	return a.cluster.ReadToEnd(ctx, topics.Stops, 0, 0, take)
}
