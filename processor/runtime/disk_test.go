package runtime_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/runtime"
	"github.com/doomstop/doomstop/test/rig"
)

func TestAFullDiskIsNamedAndLosesNothing(t *testing.T) {
	r := rig.New(t)
	var full atomic.Bool
	ended := make(chan error)
	aborted := make(chan error, 1)
	config := runtime.Config{Cluster: r.Cluster, DataDir: "data", Log: hclog.NewNullLogger(), CacheBytes: 1,
		FS: errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if full.Load() && (op.Kind == errorfs.OpCreate || op.Kind == errorfs.OpFileWrite) {
				return syscall.ENOSPC
			}
			return nil
		})),
		// The real one ends the process. Here space is freed instead, so that Pebble can be closed.
		Abort: func(err error) {
			if full.CompareAndSwap(true, false) {
				aborted <- err
			}
		},
	}
	start := func() (stop func() error) {
		p, err := runtime.New(t.Context(), config)
		rig.Must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		t.Cleanup(cancel)
		go func() { ended <- p.Run(ctx) }()
		return func() error {
			cancel()
			return <-ended
		}
	}
	named := func(err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "data/state is full") || !strings.Contains(err.Error(), "--data-dir") {
			t.Fatalf("got %v", err)
		}
	}
	call := func(step int) {
		r.Publish(fmt.Sprintf(`{"type":"tool_call","session_id":"s","step":%d,"tool":"t","arguments":{}}`, step))
		r.Settle()
	}

	stop := start()
	call(1)
	full.Store(true)
	r.Publish(`{"type":"tool_call","session_id":"s","step":2,"tool":"t","arguments":{}}`)
	r.AwaitCommand("the observe", func(c *events.Command) bool { return c.Step == "2" })
	if err := stop(); err != nil { // so little is written to disk only at the end
		named(err)
	} else {
		named(<-aborted)
	}

	select { // the store may have met the full disk in both ways
	case <-aborted:
	default:
	}
	full.Store(true)
	if err := start()(); err != nil {
		named(err)
	} else {
		named(<-aborted)
	}

	full.Store(false)
	stop = start()
	call(3)
	rig.Must(t, stop())
	r.AwaitCommand("the block", func(c *events.Command) bool { return c.Action == events.Block && c.Step == "3" })
}
