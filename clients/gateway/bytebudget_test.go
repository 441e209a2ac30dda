package gateway

import (
	"context"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func TestTenantsStayWithinTheBytesAndLeaveRoomForANewcomer(t *testing.T) {
	noWait, cancel := context.WithCancel(t.Context())
	cancel()
	seeded.Check(t, func(t *rapid.T) {
		const limit = 16 << 20
		type hold struct {
			tenant string
			bytes  int64
		}
		budget := newByteBudget(limit)
		var holds []hold
		for range rapid.IntRange(1, 200).Draw(t, "requests") {
			h := hold{rapid.SampledFrom([]string{"a", "b"}).Draw(t, "tenant"), rapid.Int64Range(1, 4<<20).Draw(t, "bytes")}
			if budget.acquire(noWait, h.tenant, h.bytes, 0) {
				holds = append(holds, h)
			}
		}
		if budget.inUse() > limit || !budget.fits("newcomer", 16<<10, 0) {
			t.Fatalf("%d of %d bytes are in use", budget.inUse(), limit)
		}
		for _, h := range holds {
			budget.add(h.tenant, -h.bytes)
		}
		if budget.inUse() != 0 || len(budget.byTenant) != 0 {
			t.Fatalf("%d bytes are left, of %v", budget.inUse(), budget.byTenant)
		}
	})
}

func TestARequestWaitsForBytesUntilTheyComeFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newByteBudget(1000)
		if !budget.acquire(t.Context(), "a", 5000, 0) {
			t.Fatal("a request that is alone must fit")
		}
		admitted := make(chan bool, 1)
		go func() { admitted <- budget.acquire(t.Context(), "b", 100, 0) }()
		synctest.Wait()
		if len(admitted) > 0 {
			t.Fatal("it did not wait")
		}
		budget.add("a", -5000)
		if !<-admitted || budget.inUse() != 100 {
			t.Errorf("%d bytes are in use", budget.inUse())
		}
	})
}
