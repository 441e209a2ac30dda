package server

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/processor/keys"
)

// pruneKeys keeps keys that ended long ago from filling the topic. Every processor does it, since a
// second deletion is harmless.
func pruneKeys(ctx context.Context, ring *keys.Ring, log hclog.Logger) {
	ticker := time.NewTicker(time.Hour)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			if err := ring.Prune(ctx, now); err != nil && ctx.Err() == nil {
				log.Warn("cannot delete the keys that ended long ago", "error", err)
			}
		}
	}
}
