package session

import (
	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// keepNames is how many keys, and how many models, a session can be found by.
const keepNames = 512

// usedNames holds the keys or the models that a session has used.
type usedNames struct {
	latest string
	others table.Hashes
}

// use makes a name the latest, unless it is empty.
func (u *usedNames) use(name string) {
	if name == "" || name == u.latest {
		return
	}
	previous := u.latest
	u.latest = name
	u.useBeside(previous)
}

// useBeside notes a name, and leaves the latest as it is.
func (u *usedNames) useBeside(name string) {
	if name != "" && name != u.latest {
		u.others.Add(xxhash.Sum64String(name), keepNames)
	}
}

func (u *usedNames) has(name string) bool {
	return name == u.latest || len(u.others) > 0 && u.others.Has(xxhash.Sum64String(name))
}

func (u *usedNames) walk(c *codec.Codec) {
	codec.String(c, &u.latest)
	u.others.Walk(c)
}
