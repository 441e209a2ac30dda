package codec

import (
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

type record struct {
	N, M     int64
	Hash     uint64
	Yes, No  bool
	Name     string
	Optional *int64
	List     []string
}

func (r *record) walk(c *Codec) *Codec {
	c.Version("the record", 2)
	c.Ints(&r.N, &r.M)
	c.Hashes(&r.Hash)
	c.Bools(&r.Yes, &r.No)
	String(c, &r.Name)
	if Optional(c, &r.Optional) {
		Int(c, r.Optional)
	}
	for i := range List(c, &r.List) {
		String(c, &r.List[i])
	}
	return c
}

func TestRecordsComeBackWholeOrNotAtAll(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		want, got := rapid.Make[record]().Draw(t, "record"), rapid.Make[record]().Draw(t, "what it replaces")
		data := want.walk(Writer(nil)).Written()
		if err := got.walk(Reader(data)).End(); err != nil {
			t.Fatal(err)
		}
		if got.List, want.List = append(got.List, ""), append(want.List, ""); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		for cut := range data {
			if err := got.walk(Reader(data[:cut])).End(); !errors.Is(err, ErrDamaged) {
				t.Fatalf("cut at %d: %v", cut, err)
			}
		}
		if data[0] = 3; !errors.Is(got.walk(Reader(data)).End(), ErrNewer) {
			t.Fatal("a newer version was read")
		}
	})
}
