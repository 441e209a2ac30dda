package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/doomstop/doomstop/processor/server/access"
)

// Limits on the bodies that are being worked on at once. Each takes a few times its size in memory.
const (
	serverBytesInFlight = 6 * maxBodyBytes
	tokenBytesInFlight  = 2 * maxBodyBytes
	// A small body takes little more than its connection does, and never queues behind large ones.
	smallBodyBytes = 64 << 10
)

var errNoRoom = errors.New("too many large requests are in progress")

// room is the memory for large bodies: the server's, and each token's share of it.
type room struct {
	server   *semaphore.Weighted
	tokens   sync.Map // of a token's id to *semaphore.Weighted
	patience time.Duration
}

func newRoom(patience time.Duration) *room {
	return &room{server: semaphore.NewWeighted(serverBytesInFlight), patience: patience}
}

// A reservation is one request's part of the room.
type reservation struct {
	room  *room
	pools []*semaphore.Weighted
	bytes int64 // held in each pool
}

// take waits for room in the share of the context's token. A request calls it at most once.
func (r *reservation) take(ctx context.Context, bytes int64) error {
	ctx, cancel := context.WithTimeout(ctx, r.room.patience)
	defer cancel()
	share, _ := r.room.tokens.LoadOrStore(access.From(ctx).ID, semaphore.NewWeighted(tokenBytesInFlight))
	r.bytes = bytes
	for _, pool := range []*semaphore.Weighted{share.(*semaphore.Weighted), r.room.server} {
		if pool.Acquire(ctx, bytes) != nil {
			r.shrink(0)
			return errNoRoom
		}
		r.pools = append(r.pools, pool)
	}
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
