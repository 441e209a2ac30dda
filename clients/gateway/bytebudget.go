package gateway

import (
	"context"
	"sync"
)

// largeRequest is the size from which a request leaves more room to others.
const largeRequest = 256 << 10

// A byteBudget bounds the bytes of requests and replies that are in memory at once, and shares
// them among tenants.
type byteBudget struct {
	limit int64

	mu       sync.Mutex
	used     int64
	byTenant map[string]int64
	released chan struct{} // closed when bytes come free; nil while nobody waits
}

func newByteBudget(limit int64) *byteBudget {
	return &byteBudget{limit: limit, byTenant: map[string]int64{}}
}

// fits gives a tenant most of what the others leave, but never all. So a newcomer always finds
// room, and tenants that all want more end up with equal shares. Large requests stop sooner than
// small ones, and a request that is alone always fits.
func (b *byteBudget) fits(tenant string, n, has int64) bool {
	own := b.byTenant[tenant]
	left := b.limit - (b.used - own)
	share := left - left/16
	if has+n > largeRequest {
		share = left - left/8
	}
	return own+n <= share || b.used == has
}

// acquire waits until n more bytes fit, for a request that has some already.
func (b *byteBudget) acquire(ctx context.Context, tenant string, n, has int64) bool {
	for {
		b.mu.Lock()
		if b.fits(tenant, n, has) {
			b.change(tenant, n)
			b.mu.Unlock()
			return true
		}
		if b.released == nil {
			b.released = make(chan struct{})
		}
		released := b.released
		b.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
			return false
		}
	}
}

// add counts bytes that cannot be refused, or with a negative n gives some back.
func (b *byteBudget) add(tenant string, n int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.change(tenant, n)
	if n < 0 && b.released != nil {
		close(b.released)
		b.released = nil
	}
}

func (b *byteBudget) change(tenant string, n int64) {
	b.used += n
	b.byTenant[tenant] += n
	if b.byTenant[tenant] == 0 {
		delete(b.byTenant, tenant)
	}
}

func (b *byteBudget) inUse() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}
