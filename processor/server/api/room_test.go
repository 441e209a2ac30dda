package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/test/rig"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestEachTenantHasItsShareOfEachClass(t *testing.T) {
	room := newRoom(time.Millisecond)
	take := func(tenant, token string, class sizeClass) error {
		r := reservation{room: room}
		return r.take(t.Context(), access.Grant{Tenant: tenant, ID: token}, class, class.mostCounted)
	}
	for _, class := range []sizeClass{hugeBodies, largeBodies, smallBodies} {
		for range class.tenantBytes / class.mostCounted {
			rig.Must(t, take("noisy", "first", class))
		}
		rig.Fails(t, take("noisy", "second", class), errNoRoom)
		rig.Must(t, take("quiet", "third", class))
	}
	rig.Fails(t, take("late", "fourth", hugeBodies), errNoRoom)
}

func TestAnExportOfUnknownSizeClimbsThroughTheClasses(t *testing.T) {
	s := New(Config{})
	for size, want := range map[int]sizeClass{9: smallBodies, maxBodyBytes: largeBodies, maxBodyBytes + 1: hugeBodies} {
		request := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(strings.Repeat(" ", size))))
		s.limited(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := s.readBodyOf(exportBody, w, r)
			rig.Equal(t, len(body), size)
			for _, class := range []sizeClass{smallBodies, largeBodies, hugeBodies} {
				rig.Equal(t, isFree(s.room, class), class != want)
			}
		})).ServeHTTP(httptest.NewRecorder(), request)
		rig.Equal(t, isFree(s.room, want), true)
	}
}

func isFree(r *room, class sizeClass) bool {
	pool := r.pool(poolKey{class: class}, class.serverBytes)
	free := pool.TryAcquire(class.serverBytes)
	if free {
		pool.Release(class.serverBytes)
	}
	return free
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// What a request holds while it waits for Kafka is what many at once add up to.
func TestMemoryFollowsTheBytesOfEvents(t *testing.T) {
	const size, allowance = 256 << 10, 1 << 20
	seeded.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]string{`{}`, `[]`, `1`, `""`, `{"cost":1}`, `{"input_tokens":1}`}).Draw(t, "unit")
		shape := rapid.SampledFrom([]string{`"parts":[%]`, `"usage":{"iterations":[%]}`, `"arguments":[%]`, `"output":[%]`, `"other":[%]`, `"span":[%]`}).Draw(t, "shape")
		items := strings.Repeat(unit+",", rapid.SampledFrom([]int{100, 9000}).Draw(t, "items")) + unit
		event := `{"type":"usage","session_id":"s",` + strings.Replace(shape, "%", items, 1) + "}\n"
		body := []byte(strings.Repeat(event, 1+size/len(event)))

		before := liveBytes()
		out := new(reply)
		admitted := admit(split(body), access.Grant{Operator: true}, out)
		if held := liveBytes() - before; held > 8*len(body)+allowance {
			t.Fatalf("%d bytes hold %d times as many", len(body), held/len(body))
		}
		runtime.KeepAlive([]any{body, admitted, out})
	})
}
