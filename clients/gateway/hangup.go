package gateway

import (
	"context"
	"io"
	"sync"
	"time"
)

// linger is the longest silence that the gateway sits through for a caller who has gone, where
// the upstream is not known to go on.
const linger = 20 * time.Second

// A watchdog ends an upstream's call that has been silent for too long.
type watchdog struct {
	mu      sync.Mutex
	timer   *time.Timer
	allowed time.Duration
}

func (w *watchdog) heard() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Reset(w.allowed)
}

func (w *watchdog) shorten(allowed time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if allowed < w.allowed {
		w.allowed = allowed
		w.timer.Reset(allowed)
	}
}

// watch returns the context of the upstream call, which outlives the caller's where the reply
// may be billed anyway. heard puts off the timeout for silence.
func (a *ask) watch() (ctx context.Context, heard, stop func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(a.x.r.Context()))
	dog := &watchdog{allowed: a.upstream.Timeout}
	dog.timer = time.AfterFunc(dog.allowed, func() { cancel(errSilent) })
	stopAtHangUp := context.AfterFunc(a.x.r.Context(), func() {
		if allowed := a.silenceAfterHangUp(); allowed > 0 {
			dog.shorten(allowed)
			return
		}
		a.hungUp.Store(true)
		cancel(nil)
	})
	stopAtCutOff := context.AfterFunc(a.x.g.cutOff, func() { cancel(nil) })
	stop = func() {
		dog.timer.Stop()
		stopAtHangUp()
		stopAtCutOff()
		cancel(nil)
	}
	return ctx, dog.heard, stop
}

// silenceAfterHangUp is how long the upstream may be silent once the caller has gone, or 0 to hang
// up on it at once. Only the end of a reply says what it cost, so the gateway reads on unless
// hanging up is known to stop the bill.
func (a *ask) silenceAfterHangUp() time.Duration {
	goesOn := a.upstream.BillsAfterHangup
	switch {
	case a.finished.Load(): // the usage is about to follow
		return linger
	case a.x.revoked(): // its caller is still listening, and must hear no more
		return 0
	case !a.x.request.Stream, goesOn != nil && *goesOn:
		return a.upstream.Timeout
	case goesOn == nil && a.budgeted():
		return linger
	}
	return 0
}

// stoppedByHangUp reports whether the gateway hung up on an upstream that then stops billing.
func (a *ask) stoppedByHangUp() bool {
	goesOn := a.upstream.BillsAfterHangup
	return a.hungUp.Load() && a.x.request.Stream && goesOn != nil && !*goesOn
}

// A watchedBody reports each read.
type watchedBody struct {
	io.Reader
	heard func()
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.heard()
	return n, err
}
