package operator

import (
	"cmp"
	"net/http"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

const (
	keyHeader = "Idempotency-Key"
	// keyField is the same for a form, which can send no header.
	keyField = "idempotency_key"
)

// readKey takes an action's idempotency key, once the parameters have been read. Each caller has
// keys of its own.
func (q *Request) readKey(r *http.Request) {
	key := cmp.Or(r.Header.Get(keyHeader), q.Values.Get(keyField))
	q.Values.Del(keyField)
	switch {
	case len(key) > events.MaxIdentifier:
		q.fail(http.StatusBadRequest, "an idempotency key has at most %d bytes", events.MaxIdentifier)
	case key != "":
		q.once = admin.Once{
			Key:     events.DeriveID(q.Grant.Tenant, q.Grant.Name, key),
			Request: r.URL.EscapedPath() + "?" + q.Values.Encode(),
		}
	}
}
