package api

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

func TestASenderGetsTenSecondsAheadAndThenItsRate(t *testing.T) {
	r := newRates(1000)
	who := sender{tenant: "noisy"}
	began := time.Unix(1e9, 0)
	now := began
	sent := 0
	for now.Sub(began) < time.Minute {
		rig.Equal(t, r.burst(who, 100, now) != nil, sent >= burstEvents)
		r.charge(who, 100, now)
		sent += 100
		now = now.Add(max(0, r.overdue(who, now)))
	}
	rig.Equal(t, sent, 70_000)
	other := sender{tenant: "quiet"}
	if r.overdue(other, now) > 0 || r.burst(other, 100, now) != nil {
		t.Error("another sender has to wait")
	}
}

func TestABurstGoesInSlicesThatEachAskToBeAnswered(t *testing.T) {
	in := serve(t, rig.New(t), rig.Patience)
	in.post("", turn) // so that the server knows the partitions
	var body strings.Builder
	for n := range 3 * sliceEvents {
		fmt.Fprintf(&body, `{"type":"usage","session_id":"s","step":%d,"cost_usd":0}`, n+1)
	}
	_, got := in.post("", body.String())
	rig.Equal(t, got.Accepted, 3*sliceEvents)
	rig.Equal(t, len(got.Unanswered), 0)
	var asking []int64
	in.Each(in.Topics.Events, stream.Home("s", int(in.server.homes.Load())), func(record *stream.Record) {
		if gjson.GetBytes(record.Value, "await").Bool() {
			asking = append(asking, gjson.GetBytes(record.Value, "step").Int())
		}
	})
	rig.Equal(t, asking, []int64{sliceEvents, 2 * sliceEvents, 3 * sliceEvents})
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
