package keys

import (
	"time"
	"unsafe"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

const recordVersion = 1

// A record's key is one of these, a slash and a name. A revocation does not replace the record that
// made the key, or a late copy of that one could be compacted over it.
const (
	madeKind    = "key"
	revokedKind = "revoked"
	budgetKind  = "budget"
)

// Record returns the record of the keys topic that makes the key or, if it is Revoked, revokes it.
func (k *Key) Record() stream.Record {
	kind := madeKind
	if !k.Revoked.Time.IsZero() {
		kind = revokedKind
	}
	c := codec.Writer(nil)
	k.walk(c)
	return stream.Record{Key: []byte(kind + "/" + k.ID), Value: c.Written()}
}

// deletion returns the records that remove a key for good. The revocation goes last.
func (k *Key) deletion() []stream.Record {
	return []stream.Record{{Key: []byte(madeKind + "/" + k.ID)}, {Key: []byte(revokedKind + "/" + k.ID)}}
}

func (k *Key) walk(c *codec.Codec) {
	c.Version("a key", recordVersion)
	sum := k.digest[:]
	c.Bytes(&sum)
	c.Require(len(sum) == len(k.digest))
	copy(k.digest[:], sum)
	codec.String(c, &k.Name)
	codec.String(c, &k.Role)
	codec.String(c, &k.Tenant)
	codec.String(c, &k.KeyID)
	c.Bools(&k.Content, &k.Unattended)
	for i := range codec.List(c, &k.Models) {
		codec.String(c, &k.Models[i])
	}
	walkTime(c, &k.Expires)
	k.Created.walk(c)
	k.Revoked.walk(c)
	request := int64(k.Request)
	c.Ints(&request)
	k.Request = uint64(request)
}

// decode leaves ID as it is, and reuses the memory of Models.
func (k *Key) decode(value string) error {
	c := reader(value)
	k.walk(c)
	return c.End()
}

// unpack returns a key whose value has been decoded once before.
func unpack(value string) (k Key) {
	_ = k.decode(value)
	k.ID = k.digest.id().String()
	return k
}

// reader takes no copy. A codec never writes to what it reads.
func reader(value string) *codec.Codec {
	return codec.Reader(unsafe.Slice(unsafe.StringData(value), len(value)))
}

func (a *Act) walk(c *codec.Codec) {
	walkTime(c, &a.Time)
	codec.String(c, &a.By)
	codec.String(c, &a.Why)
}

func walkTime(c *codec.Codec, t *time.Time) {
	var millis int64
	if !t.IsZero() {
		millis = t.UnixMilli()
	}
	c.Ints(&millis)
	*t = time.Time{}
	if millis != 0 {
		*t = time.UnixMilli(millis).UTC()
	}
}

// A Budget is the limit that a key id has of its own. All the keys with that key id share it, and it
// outlasts them, so a new secret brings no new credit.
type Budget struct {
	escrow.KeyBudget
	// Seq is that of the escrow.KeyBudgetChange that told the fleet fold.
	Seq int64
	Set Act
}

// Record returns the record of the keys topic that gives an account the budget.
func (b Budget) Record(of events.Account) stream.Record {
	c := codec.Writer(nil)
	b.walk(c)
	return stream.Record{Key: []byte(budgetKind + "/" + budgetName(of)), Value: c.Written()}
}

// budgetName has a separator that is not UTF-8, so no name holds it.
func budgetName(of events.Account) string { return of.Tenant + "\xff" + of.KeyID }

func (b *Budget) walk(c *codec.Codec) {
	c.Version("a key's budget", recordVersion)
	c.Ints(&b.Seq, (*int64)(&b.Limit))
	codec.String(c, &b.Reset)
	codec.String(c, &b.Timezone)
	b.Set.walk(c)
}

func (b *Budget) decode(value string) error {
	c := reader(value)
	b.walk(c)
	return c.End()
}
