package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/doomstop/doomstop/processor/server/access"
)

const smallBodyBytes = 64 << 10

// A sizeClass limits the bodies up to some size that are being worked on at once. Each takes a few
// times its room in memory. The classes have separate rooms, so no body queues behind larger ones.
type sizeClass struct {
	maxBytes int64
	// mostCounted is the most room that one body takes.
	mostCounted int64
	tenantBytes int64
	serverBytes int64
}

var (
	smallBodies = sizeClass{maxBytes: smallBodyBytes, mostCounted: 1 << 20, tenantBytes: 8 << 20, serverBytes: 24 << 20}
	largeBodies = sizeClass{maxBytes: maxBodyBytes, mostCounted: maxBodyBytes, tenantBytes: 2 * maxBodyBytes, serverBytes: 6 * maxBodyBytes}
	hugeBodies  = sizeClass{maxBytes: maxExportBytes, mostCounted: maxExportBytes, tenantBytes: maxExportBytes, serverBytes: 2 * maxExportBytes}
)

func classOf(size int64) sizeClass {
	switch {
	case size <= smallBodies.maxBytes:
		return smallBodies
	case size <= largeBodies.maxBytes:
		return largeBodies
	}
	return hugeBodies
}

var errNoRoom = errors.New("too many large requests are in progress")

// room is the memory for bodies: the server's, and each tenant's share of it. A request waits for
// its tenant's share first, and then for the server's in order of arrival. So a tenant has at most
// its share in that queue, however many requests it sends.
type room struct {
	pools    sync.Map // of poolKey to *semaphore.Weighted
	patience time.Duration
}

type poolKey struct {
	class sizeClass
	// shareOf is "" for the server's pool.
	shareOf string
}

func newRoom(patience time.Duration) *room { return &room{patience: patience} }

func (r *room) pool(key poolKey, bytes int64) *semaphore.Weighted {
	pool, _ := r.pools.LoadOrStore(key, semaphore.NewWeighted(bytes))
	return pool.(*semaphore.Weighted)
}

// shareOf names whose share a token uses. An operator's may send for any tenant, and has its own.
func shareOf(grant access.Grant) string {
	if grant.Operator {
		return "token " + grant.ID
	}
	return "tenant " + grant.Tenant
}

// A reservation is one request's part of the room.
type reservation struct {
	room  *room
	pools []*semaphore.Weighted
	bytes int64 // held in each pool
}

// take waits for room in a class, and then gives back what it held in a smaller one. No request
// waits for a smaller class than it holds, so they cannot wait for each other.
func (r *reservation) take(ctx context.Context, grant access.Grant, class sizeClass, bytes int64) error {
	ctx, cancel := context.WithTimeout(ctx, r.room.patience)
	defer cancel()
	taken := reservation{room: r.room, bytes: min(bytes, class.mostCounted)}
	share := r.room.pool(poolKey{class: class, shareOf: shareOf(grant)}, class.tenantBytes)
	server := r.room.pool(poolKey{class: class}, class.serverBytes)
	for _, pool := range []*semaphore.Weighted{share, server} {
		if pool.Acquire(ctx, taken.bytes) != nil {
			taken.shrink(0)
			return errNoRoom
		}
		taken.pools = append(taken.pools, pool)
	}
	r.shrink(0)
	*r = taken
	return nil
}

// shrink gives back all but so many bytes.
func (r *reservation) shrink(bytes int64) {
	bytes = min(bytes, r.bytes)
	for _, pool := range r.pools {
		pool.Release(r.bytes - bytes)
	}
	r.bytes = bytes
}
