package api

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/server/access"
)

// Everyone's awaited events queue behind what is in the events topic, and a rate alone cannot keep
// that short on a processor with little to spare. So a burst goes in one slice at a time, each once
// the one before has been folded.
const (
	// A sender is in a burst when it is this many events ahead of its rate.
	burstEvents = 2000
	sliceEvents = 1000
	// foldPatience bounds the wait for one slice, so that events still come in while no processor folds.
	foldPatience = 500 * time.Millisecond
	// blindPause stands in for that wait after events that the processor does not answer.
	blindPause = 50 * time.Millisecond
)

// takeTurn waits until no other request of a sender's burst is being let in, or else refuses the
// request. The turn is nil outside a burst. Give it back by receiving from it.
func (s *Server) takeTurn(w http.ResponseWriter, r *http.Request, tenant string, texts [][]byte) (turn chan struct{}, ok bool) {
	count := 0
	for _, text := range texts {
		count += weight(text)
	}
	turn = s.rates.burst(sender{token: access.From(r.Context()).ID, tenant: tenant}, count, time.Now())
	if turn == nil {
		return nil, true
	}
	patience := time.After(s.Patience)
	if ticketOf(r).charged {
		patience = nil
	}
	select {
	case turn <- struct{}{}:
		return turn, true
	case <-patience:
	case <-r.Context().Done():
	}
	s.refusals.WithLabelValues("rate").Inc()
	tooMany(w, r, time.Second, "this token's earlier requests are still being let in")
	return nil, false
}

// publishBurst is publish at the pace of the processors.
func (s *Server) publishBurst(ctx context.Context, items []*item, answered bool) error {
	for slice := range slices.Chunk(items, sliceEvents) {
		var probes []*item
		if answered {
			probes = s.addProbes(slice)
		}
		if err := s.publish(ctx, slice); err != nil {
			return err
		}
		if !answered {
			pause(ctx, blindPause)
		}
		folding, cancel := context.WithTimeout(ctx, foldPatience)
		for _, it := range probes {
			s.view.Await(folding, it.event.Tenant, it.event.SessionID, it.event.ID)
		}
		cancel()
	}
	return nil
}

// addProbes has the last event for each partition ask for an answer, which shows that it was folded.
func (s *Server) addProbes(items []*item) (probes []*item) {
	probed := map[int]bool{}
	for _, it := range slices.Backward(items) {
		home := stream.Home(it.event.SessionID, int(s.homes.Load()))
		if !probed[home] && !it.isPoll() && it.askForAnswer() {
			probed[home] = true
			probes = append(probes, it)
		}
	}
	return probes
}
