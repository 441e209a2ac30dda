package keys

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/doomstop/doomstop/events"
)

// lookupWait is how long a request may wait to learn of a key from Kafka.
const lookupWait = 3 * time.Second

// Why a secret is not admitted. ErrRevoked and ErrExpired are also the causes with which a request's
// context ends. Their words are for the caller.
var (
	ErrUnknown = errors.New("the key is missing or unknown")
	ErrRevoked = errors.New("this key has been revoked")
	ErrExpired = errors.New("this key has expired")
	// ErrUnread passes by itself, and says nothing against the key.
	ErrUnread = errors.New("the keys cannot be read from Kafka yet; try again")
)

// A Ring holds the keys of a file and of the keys topic, which may change while requests use them.
// The zero value has neither.
type Ring struct {
	topic *topic // nil until Connect

	mu    sync.Mutex
	filed Filed
	made  *table
	// open holds the requests that are being served, so that they can be ended with their key.
	open map[id]map[*Admission]context.CancelCauseFunc
}

// An Admission is one request's use of a key.
type Admission struct {
	Key Key
	// Context is the request's, which also ends when the key is revoked or expires.
	Context context.Context
	// Done must be called when the request has been served.
	Done func()
}

// Ended returns ErrRevoked or ErrExpired if that is why an admission's context has ended, and else nil.
func Ended(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, ErrRevoked) || errors.Is(cause, ErrExpired) {
		return cause
	}
	return nil
}

// Replace puts a file's keys in force. It ends the requests of each that has gone, or has other rights
// now, and disturbs no other.
func (r *Ring) Replace(filed Filed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for sum, old := range r.filed {
		now, kept := filed[sum]
		if !kept || now.Account() != old.Account() || now.Role != old.Role || now.Content != old.Content {
			r.end(sum.id())
		}
	}
	r.filed = filed
}

// end needs the lock.
func (r *Ring) end(named id) {
	for _, cancel := range r.open[named] {
		cancel(ErrRevoked)
	}
}

// Admit looks a secret up for a request. A key that has just been made works at once, because Kafka is
// asked before one is called unknown.
func (r *Ring) Admit(ctx context.Context, secret string) (*Admission, error) {
	sum := digestOf(secret)
	admission, err := r.admit(ctx, sum)
	if !errors.Is(err, ErrUnknown) || !IsMade(secret) || r.topic == nil {
		return admission, err
	}
	waiting, cancel := context.WithTimeout(ctx, lookupWait)
	defer cancel()
	if r.Sync(waiting) != nil {
		return nil, ErrUnread
	}
	return r.admit(ctx, sum)
}

func (r *Ring) admit(ctx context.Context, sum digest) (*Admission, error) {
	named := sum.id()
	r.mu.Lock()
	defer r.mu.Unlock()
	key, found := r.filed[sum]
	if !found && r.Loaded() { // until then, a key's revocation may be still to come
		key, found = r.made.find(named)
	}
	if !found || key.digest != sum {
		return nil, ErrUnknown
	}
	switch key.State(time.Now()) {
	case Revoked:
		return nil, ErrRevoked
	case Expired:
		return nil, ErrExpired
	}

	ctx, cancel := context.WithCancelCause(ctx)
	var expiry *time.Timer
	if !key.Expires.IsZero() {
		expiry = time.AfterFunc(time.Until(key.Expires), func() { cancel(ErrExpired) })
	}
	admission := &Admission{Key: key, Context: ctx}
	admission.Done = func() {
		if expiry != nil {
			expiry.Stop()
		}
		r.forget(named, admission)
		cancel(nil)
	}
	if r.open == nil {
		r.open = map[id]map[*Admission]context.CancelCauseFunc{}
	}
	if r.open[named] == nil {
		r.open[named] = map[*Admission]context.CancelCauseFunc{}
	}
	r.open[named][admission] = cancel
	return admission, nil
}

func (r *Ring) forget(named id, admission *Admission) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open[named], admission)
	if len(r.open[named]) == 0 {
		delete(r.open, named)
	}
}

// Find returns the key of the topic that has an id, or a secret. The ring must be connected.
func (r *Ring) Find(idOrSecret string) (key Key, found bool) {
	named, ok := parseID(idOrSecret)
	if !ok {
		named = digestOf(idOrSecret).id()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.made.find(named)
}

// MadeBy returns the key that has a Request. The ring must be connected.
func (r *Ring) MadeBy(request uint64) (key Key, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.made.find(r.made.requests[request])
}

// All yields the keys of the topic in no order, and holds up no request meanwhile. The ring must be connected.
func (r *Ring) All() iter.Seq[Key] {
	return func(yield func(Key) bool) {
		r.mu.Lock()
		values := slices.AppendSeq(make([]string, 0, len(r.made.keys)), maps.Values(r.made.keys))
		r.mu.Unlock()
		for _, value := range values {
			if !yield(unpack(value)) {
				return
			}
		}
	}
}

// Size is about how many bytes the keys of the topic take. The ring must be connected.
func (r *Ring) Size() int64 {
	const bytesEach = 200
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytesEach * int64(len(r.made.keys)+len(r.made.budgets))
}

// BudgetOf returns the budget that a key id has of its own. The ring must be connected.
func (r *Ring) BudgetOf(account events.Account) Budget {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.made.budgetOf(account)
}
