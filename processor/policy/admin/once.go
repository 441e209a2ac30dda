package admin

import (
	"errors"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// Once makes an entry count once, however often and from wherever it is submitted. Both parts go
// into its token, and every reader of the log drops an entry whose key it has met.
type Once struct {
	Key string
	// Request is equal for equal requests.
	Request string
}

// ErrKeyReused refuses a request whose key is that of a different one.
var ErrKeyReused = errors.New("its key was used for another request")

// ErrOvertaken refuses a change to a policy that is no longer the one in force.
var ErrOvertaken = errors.New("the policy has changed meanwhile")

// token mixes in the install's own, so that whoever chose the key still cannot forge a marker.
func (l *Log) token(once Once) string {
	return events.DeriveID(l.Installation().Token, once.Key) + "." + events.DeriveID(once.Request)[:16]
}

// keyOf returns the part of a token that no two entries share.
func keyOf(token string) string {
	key, _, _ := strings.Cut(token, ".")
	return key
}

// Recorded returns the entry that has a key, among those read so far, or nil.
func (l *Log) Recorded(once Once) (*Entry, error) {
	if once.Key == "" {
		return nil, nil
	}
	return l.withToken(l.token(once))
}

func (l *Log) withToken(token string) (*Entry, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.byKey[keyOf(token)]
	if e != nil && e.Token != token {
		return nil, ErrKeyReused
	}
	return e, nil
}

// Number counts the entries from 1. It returns 0 for one that is not in the log.
func (l *Log) Number(e *Entry) int64 { return int64(slices.Index(l.Entries(), e) + 1) }
