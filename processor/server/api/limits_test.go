package api

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/test/rig"
)

func TestASenderGetsItsSavingsAtTwiceItsRateAndThenItsRate(t *testing.T) {
	r := newRates(1000)
	who := sender{tenant: "noisy"}
	began := time.Unix(1e9, 0)
	now := began
	sent := 0
	for now.Sub(began) < time.Minute {
		now = now.Add(max(0, r.overdue(who, now)))
		now = now.Add(max(0, r.charge(who, 100, now)))
		sent += 100
		seconds := now.Sub(began).Seconds()
		if most := min(2000*seconds, 10_000+1000*seconds) + 300; float64(sent) > most {
			t.Fatalf("%d events in %.2f s", sent, seconds)
		}
	}
	if sent < 70_000 {
		t.Errorf("only %d events got through", sent)
	}
	other := sender{tenant: "quiet"}
	if r.overdue(other, now) > 0 || r.charge(other, 10_000, now) > 0 {
		t.Error("another sender has to wait")
	}
}

func TestPastItsRateATenantGets429AndAnotherDoesNot(t *testing.T) {
	in := serve(t, rig.New(t), rig.Patience)
	in.server.rates.perSecond = 1
	noisy := strings.Repeat(`{"type":"turn","session_id":"s","tenant":"noisy"}`, 1000)
	_, got := in.post("", noisy)
	rig.Equal(t, got.Accepted, 1000)
	for _, body := range []string{noisy, turn + noisy} {
		response, got := in.post("", body)
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		if response.StatusCode != http.StatusTooManyRequests || seconds < 500 || seconds > 990 || got.Accepted != 0 {
			t.Errorf("%s %v %+v", response.Status, response.Header, got)
		}
	}
	_, got = in.post("", turn)
	rig.Equal(t, got.Accepted, 1)
}

func TestInvalidAndLargeEventsCountTowardTheRate(t *testing.T) {
	r := rig.New(t)
	for _, body := range []string{
		strings.Repeat("{}", 400),
		`{"type":"turn","session_id":"s","x":"` + strings.Repeat("x", 400*bytesPerEvent) + `"}`,
	} {
		in := serve(t, r, rig.Patience)
		in.server.rates.perSecond = 1
		in.post("", body)
		response, _ := in.post("", turn)
		rig.Equal(t, response.StatusCode, http.StatusTooManyRequests)
	}
}
