package access

import (
	"context"
	"errors"
	"sync"
)

// ErrRevoked is the cause with which a request's context ends when its secret is taken away.
var ErrRevoked = errors.New("the secret has been revoked")

// A Keyring holds the secrets that are in force, and may be replaced while requests use it.
// The zero value has none.
type Keyring[T comparable] struct {
	mu       sync.RWMutex
	byDigest map[string]*held[T]
}

type held[T comparable] struct {
	holder  T
	inForce context.Context
	revoke  context.CancelFunc
}

// Replace puts a file's secrets in force. It ends the requests of each secret that has gone, or
// has another holder now, and disturbs no other.
func (k *Keyring[T]) Replace(holders Holders[T]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	next := make(map[string]*held[T], len(holders))
	for digest, old := range k.byDigest {
		if holder, kept := holders[digest]; kept && holder == old.holder {
			next[digest] = old
		} else {
			old.revoke()
		}
	}
	for digest, holder := range holders {
		if next[digest] == nil {
			inForce, revoke := context.WithCancel(context.Background())
			next[digest] = &held[T]{holder: holder, inForce: inForce, revoke: revoke}
		}
	}
	k.byDigest = next
}

// An Admission is one request's use of a secret.
type Admission[T any] struct {
	Holder T
	// Context is the request's, which also ends with ErrRevoked.
	Context context.Context
	// Done must be called when the request has been served.
	Done func()
}

// Admit looks a secret up for a request.
func (k *Keyring[T]) Admit(ctx context.Context, secret string) (admission Admission[T], known bool) {
	digest := Digest(secret)
	k.mu.RLock()
	found := k.byDigest[digest]
	k.mu.RUnlock()
	if found == nil {
		return admission, false
	}
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(found.inForce, func() { cancel(ErrRevoked) })
	done := func() {
		forget()
		cancel(nil)
	}
	return Admission[T]{Holder: found.holder, Context: ctx, Done: done}, true
}
