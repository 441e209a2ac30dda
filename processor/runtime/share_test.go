package runtime

import "testing"

func TestBorrowersShareWhatTheOthersLeave(t *testing.T) {
	m := &memory{limit: 1300}
	m.change(1, holding{}, holding{bytes: 100, unborrowed: 100})
	m.change(0, holding{}, holding{bytes: 200, unborrowed: 200})
	m.change(0, holding{}, holding{bytes: 450})
	w := &worker{lender: &lender{free: make(chan struct{}, 2)}, share: func() share { return m.shareOf(0, 12) }}
	want := func(bytes int) {
		t.Helper()
		if got := w.cacheBytes(); got != bytes {
			t.Errorf("it may hold %d bytes, want %d", got, bytes)
		}
	}
	want(100)
	w.loan.held = true
	want(500)
	m.change(0, holding{bytes: 200, unborrowed: 200}, holding{bytes: 1100, unborrowed: 1100})
	want(100)
}
