package fleet

import (
	"bytes"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/doomstop/doomstop/events/versioned"
	"github.com/doomstop/doomstop/state/codec"
)

// binaryMark begins a total since version 2. No text begins with it.
const binaryMark = 0xff

// coverageSince is the first version whose totals count coverage and tokens.
const coverageSince = 3

// Encode returns the total's stored form. A report has hundreds, and commands wait behind it, so
// they are not JSON like the rest.
func (t *Total) Encode() []byte {
	const usualBytes = 256
	data := append(make([]byte, 0, usualBytes), binaryMark)
	return t.walk(codec.Writer(data)).Written()
}

func (t *Total) walk(c *codec.Codec) *codec.Codec {
	version := c.Version("a total", formatVersion)
	walkText(c, (*string)(&t.Kind), &t.Tenant, &t.KeyID, &t.Name)
	codec.Int(c, &t.Source)
	n := &t.Counts
	c.Ints(&t.Round, &t.Clock, &t.Next, &n.Count, &n.Nano, &n.BYOK, &n.Estimated, &n.OK, &n.Failing, &n.Looping, &n.Observes, &n.Blocks, &n.Stops)
	if version >= coverageSince {
		n.Coverage.Walk(c)
		n.Tokens.Walk(c)
	}
	for i := range codec.List(c, &t.Sessions) {
		s := &t.Sessions[i]
		walkText(c, &s.Tenant, &s.ID, &s.Tool)
		codec.Int(c, &s.Cost)
		c.Require(s.Cost >= 0)
	}
	return c
}

// walkText refuses what could not be written as JSON later.
func walkText(c *codec.Codec, texts ...*string) {
	for _, text := range texts {
		codec.String(c, text)
		c.Require(utf8.ValidString(*text))
	}
}

// DecodeTotal reads a total, of any version up to this release's.
func DecodeTotal(data []byte) (*Total, error) {
	t := &Total{}
	var err error
	if stored, binary := bytes.CutPrefix(data, []byte{binaryMark}); binary {
		t.Version = formatVersion
		err = t.walk(codec.Reader(stored)).End()
	} else {
		err = versioned.Decode("a total", data, t, &t.Version, formatVersion)
	}
	if err == nil {
		err = t.check()
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Total) check() error {
	negatives := t.Counts.with(Counts{}, func(a, b int64) int64 { return min(a, b) })
	switch {
	case !negatives.isZero() || t.Source < 0 || t.Clock < 0:
		return errors.New("a total has a negative figure")
	case !t.Plain():
		return errors.New("a total is of more than one key")
	case time.UnixMilli(t.Clock).Year() > 9000:
		return errors.New("a total's clock is past any date")
	case t.Kind == dayOfSpend || t.Kind == alertGroup || t.Kind == runsOfKey:
		return errors.New("a total is of a kind that only the fleet fold makes")
	}
	return nil
}
