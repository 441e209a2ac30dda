package httpd

import (
	"context"
	"crypto/sha256"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
)

const watchEvery = 500 * time.Millisecond

// Watch calls load whenever some files have changed, and on SIGHUP, until ctx ends. If load
// fails it must leave what it loaded before in force. What names the files for the log.
func Watch(ctx context.Context, log hclog.Logger, what string, load func() error, paths ...string) {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()

	// The files may have changed since the caller loaded them, so they are loaded once more, quietly.
	level := hclog.Debug
	var loaded digest
	atStart := digestOf(paths)
	seen := atStart
	for {
		forced := false
		select {
		case <-ctx.Done():
			return
		case <-hangUps:
			forced = true
		case <-ticker.C:
		}
		now := digestOf(paths)
		settled := now == seen // a file that is still changing may be half written
		seen = now
		if !forced && (!settled || now == loaded) {
			continue
		}
		if forced || now != atStart {
			level = hclog.Info
		}
		loaded = now
		if err := load(); err != nil {
			log.Error("cannot reload "+what+"; what was loaded before stays in force", "error", err)
		} else {
			log.Log(level, "reloaded "+what)
		}
	}
}

type digest [sha256.Size]byte

// digestOf goes by content, since a file may be replaced through a link and keep its time and size.
func digestOf(paths []string) digest {
	hash := sha256.New()
	for _, path := range paths {
		content, _ := os.ReadFile(path) // load says what is wrong
		hash.Write(content)
	}
	return digest(hash.Sum(nil))
}
