package runtime

import (
	"context"
	"runtime"
	"time"
)

// Workers that are all far behind, and all short of memory, would read nearly every session from
// disk and write it back. So they pool their memory: each puts its state on disk and waits, while a
// few borrow what is free and catch up. A worker that keeps up is never asked for any.
type lender struct {
	free chan struct{} // holds the loans that nobody has
	// farBehind is the lag, in records, from which a worker may ask for one.
	farBehind int64
	// A loan lasts no longer than length. A worker that has waited for one makes a small fetch.
	length, wait time.Duration
}

// newLender has a loan for each core.
func newLender() *lender {
	l := &lender{free: make(chan struct{}, runtime.GOMAXPROCS(0)), farBehind: 50_000, length: 10 * time.Second, wait: idleWait}
	for range cap(l.free) {
		l.free <- struct{}{}
	}
	return l
}

// loan is where a worker stands with the lender.
type loan struct {
	wanted, held bool
	ends         time.Time
}

// cacheBytes is the most state that the worker may have in memory now.
func (w *worker) cacheBytes() int {
	limits := w.share()
	if w.loan.held {
		return max(limits.cacheBytes, limits.spareBytes/cap(w.lender.free))
	}
	return limits.cacheBytes
}

// borrow waits for a loan, if the worker wants one.
func (w *worker) borrow(ctx context.Context) {
	if !w.loan.wanted || w.borrowAtOnce() {
		return
	}
	w.batch.Release()
	select {
	case <-w.lender.free:
		w.beginLoan()
	case <-time.After(w.lender.wait):
	case <-ctx.Done():
	}
}

func (w *worker) borrowAtOnce() bool {
	select {
	case <-w.lender.free:
		w.beginLoan()
	default:
	}
	return w.loan.held
}

func (w *worker) beginLoan() { w.loan = loan{held: true, ends: w.now().Add(w.lender.length)} }

// repay gives up the loan, or the wish for one.
func (w *worker) repay() {
	if w.loan.held {
		w.lender.free <- struct{}{}
	}
	w.loan = loan{}
}

// reviewLoan follows each batch. A worker frees its memory at the end of a loan, and before it waits for one.
func (w *worker) reviewLoan(ctx context.Context) error {
	if !w.kind.gathers || w.loan.held && w.lag() > 0 && w.now().Before(w.loan.ends) {
		return nil
	}
	ended := w.loan.held
	own := w.share().cacheBytes
	short := w.loan.wanted || w.crowded(own)
	wanted := short && w.lag() >= w.lender.farBehind
	if wanted && !ended && w.borrowAtOnce() {
		return nil
	}
	if (wanted || ended) && w.store.Size().Bytes > own/2 {
		if err := w.saveNow(ctx, own/8); err != nil {
			return err
		}
	}
	w.repay()
	w.loan.wanted = wanted
	return nil
}
