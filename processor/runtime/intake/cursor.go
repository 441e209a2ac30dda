// Package intake decides what each record of an input partition means: an event to fold, one to
// forward, an operator's action or a dead letter. The live processor and replay both read through
// it, so they cannot disagree.
package intake

import (
	"context"
	"errors"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/state/codec"
)

// ErrBadMarker is the cause of a dead letter.
var ErrBadMarker = errors.New("the record is an admin marker, and the admin topic has no such entry")

// Cursor is all that reading a partition carries from one record to the next.
type Cursor struct {
	// Clock is the greatest append time so far, in Unix milliseconds.
	Clock int64
	// Applied counts the admin entries in effect. It starts at 1: the install needs no marker.
	Applied int
	// Forwarded holds, for each source partition, the offset after the last record taken from it.
	Forwarded []int64
}

// Walk codes the cursor.
func (k *Cursor) Walk(c *codec.Codec) {
	c.Ints(&k.Clock)
	codec.Int(c, &k.Applied)
	for i := range codec.List(c, &k.Forwarded) {
		c.Ints(&k.Forwarded[i])
	}
}

// Policy returns the policy in force.
func (k *Cursor) Policy(log *admin.Log) *policy.Policy { return log.Entries()[k.Applied-1].Policy }

// Advance moves the clock to a record. If that is a marker, it returns the entries that take
// effect there: none if they already have.
func (k *Cursor) Advance(ctx context.Context, log *admin.Log, record *stream.Record) (due []*admin.Entry, marker bool, err error) {
	k.Clock = max(k.Clock, record.Time)
	if len(record.Headers) == 0 || !admin.IsMarker(record) {
		return nil, false, nil
	}
	n, err := log.Resolve(ctx, record)
	if err != nil {
		return nil, true, err
	} else if n == 0 {
		return nil, true, ErrBadMarker
	}
	return k.Reach(log, n), true, nil
}

// Reach puts the first n entries into effect, and returns those that were not.
func (k *Cursor) Reach(log *admin.Log, n int) []*admin.Entry {
	due := log.Entries()[min(k.Applied, n):n]
	k.Applied = max(k.Applied, n)
	return due
}

// SkipTo passes over the entries made before a record, for a reader that begins there and so will
// not see their markers. If the record is itself a marker, its entry is still to come.
func (k *Cursor) SkipTo(ctx context.Context, log *admin.Log, first *stream.Record) error {
	marked, err := log.Resolve(ctx, first)
	entries := log.Entries()
	for k.Applied < len(entries) && k.Applied+1 != marked && entries[k.Applied].Time.UnixMilli() < first.Time {
		k.Applied++
	}
	return err
}
