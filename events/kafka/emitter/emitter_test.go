package emitter_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v4"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/seeded"
)

var errDown = errors.New("down")

// topic stores batches. fault says whether an attempt lands, and what its sender is told.
type topic struct {
	mu    sync.Mutex
	log   [3][]*events.Event
	fault func() (lands bool, err error)
}

func (k *topic) destination() emitter.Destination {
	return emitter.Destination{
		Partitions: func(context.Context) (int, error) { return len(k.log), nil },
		Append: func(_ context.Context, partition int, records []stream.Record) (int64, error) {
			k.mu.Lock()
			defer k.mu.Unlock()
			first := len(k.log[partition])
			lands, err := k.fault()
			for _, record := range records {
				if e, _ := events.Decode(record.Value); lands {
					k.log[partition] = append(k.log[partition], e)
				}
			}
			return int64(first), err
		},
	}
}

func turn(session string, id int) *events.Event {
	return &events.Event{Type: events.Turn, SessionID: session, ID: strconv.Itoa(id)}
}

func TestRetriesKeepOrderWithinTheProcessorsMemory(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		counts := rapid.SliceOfN(rapid.IntRange(0, 200), 1, 4).Draw(t, "events of each session")
		faults := rapid.SliceOfN(rapid.IntRange(0, 2), 0, 20).Draw(t, "faults")
		rapid.SyncTest(t, func(t *rapid.T) {
			k := &topic{fault: func() (bool, error) {
				if len(faults) == 0 {
					return true, nil
				}
				fault := faults[0]
				faults = faults[1:]
				return fault != 2, []error{nil, errDown, errDown}[fault]
			}}
			e := emitter.New(k.destination(), emitter.Config{})
			for session, count := range counts {
				for id := range count {
					event := turn(fmt.Sprint("s", session), id)
					if err := e.Emit(event, func(at emitter.Position, err error) {
						k.mu.Lock()
						defer k.mu.Unlock()
						if got := k.log[at.Partition][at.Offset]; err != nil || got.ID != event.ID || got.SessionID != event.SessionID {
							t.Errorf("%+v is reported at %v, %v, which holds %+v", event, at, err, got)
						}
					}); err != nil {
						t.Fatal(err)
					}
				}
			}
			if err := e.Close(context.Background()); err != nil {
				t.Fatal(err)
			}
			for session, count := range counts {
				name := fmt.Sprint("s", session)
				var folded []string
				for _, event := range k.log[stream.Home(name, len(k.log))] {
					if event.SessionID == name && !slices.Contains(folded[max(0, len(folded)-64):], event.ID) {
						if event.ID != strconv.Itoa(len(folded)) {
							t.Fatalf("event %s of %s is folded in place %d", event.ID, name, len(folded))
						}
						folded = append(folded, event.ID)
					}
				}
				if len(folded) != count {
					t.Fatalf("%d of %d events arrived", len(folded), count)
				}
			}
		})
	})
}

func TestAnOutageFillsTheBufferAndCloseCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := &topic{fault: func() (bool, error) { return false, errDown }}
		e := emitter.New(k.destination(), emitter.Config{MaxEvents: 5})
		var full, closed int
		for id := range 8 {
			if errors.Is(e.Emit(turn("s", id), func(_ emitter.Position, err error) {
				if errors.Is(err, emitter.ErrClosed) {
					closed++
				}
			}), emitter.ErrFull) {
				full++
			}
		}
		synctest.Wait()
		if !errors.Is(e.Failure("s"), errDown) {
			t.Error("the outage is not reported")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := e.Close(ctx); !errors.Is(err, errDown) || full != 3 || closed != 5 || e.Stats() != (emitter.Stats{Dropped: 8}) {
			t.Errorf("%v; %d full, %d closed, %+v", err, full, closed, e.Stats())
		}
		if err := e.Emit(turn("s", 9), nil); !errors.Is(err, emitter.ErrClosed) {
			t.Error(err)
		}
	})
}

func TestSpendOutlastsAnOutageInBoundedMemory(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		sessions := rapid.SampledFrom([]int{1, 5, 1000}).Draw(t, "sessions")
		steps := rapid.IntRange(1, 250).Draw(t, "steps")
		landsUnacknowledged := rapid.Bool().Draw(t, "the first attempt lands")
		rapid.SyncTest(t, func(t *rapid.T) {
			down := true
			k := &topic{}
			k.fault = func() (bool, error) {
				if !down {
					return true, nil
				}
				lands := landsUnacknowledged
				landsUnacknowledged = false
				return lands, errDown
			}
			e := emitter.New(k.destination(), emitter.Config{MaxEvents: 20, MaxBytes: 8 << 10})
			for step := range steps {
				session := fmt.Sprint("s", step%sessions)
				_ = e.Emit(turn(session, step), nil)
				usage := &events.Event{
					Type: events.Usage, SessionID: session, ID: fmt.Sprint("u", step), Step: events.StepNumber(step),
					ResponseID: fmt.Sprint("r", step), Model: fmt.Sprint("m", step%2), InputTokens: 100, Cost: new(events.Dollar),
				}
				if err := e.Emit(usage, nil); err != nil {
					t.Fatal(err)
				}
				synctest.Wait()
			}
			if pending := e.Stats().Pending; pending > 80 {
				t.Fatalf("%d events are held", pending)
			}
			k.mu.Lock()
			down = false
			k.mu.Unlock()
			if err := e.Close(context.Background()); err != nil {
				t.Fatal(err)
			}
			cost, tokens := k.spend()
			if cost != events.Money(steps)*events.Dollar || tokens != int64(steps)*100 {
				t.Fatalf("%d steps came to $%s and %d tokens", steps, cost, tokens)
			}
		})
	})
}

// spend adds up the usage in the topic, taking each id once.
func (k *topic) spend() (cost events.Money, tokens int64) {
	seen := map[string]bool{}
	for _, event := range slices.Concat(k.log[:]...) {
		if event.Type != events.Usage || seen[event.ID] {
			continue
		}
		seen[event.ID] = true
		for _, part := range append(event.Parts, *event) {
			tokens += part.InputTokens
			if part.Cost != nil {
				cost += *part.Cost
			}
		}
	}
	return cost, tokens
}

func TestRefusedAndOversizedEventsDoNotHoldUpTheNext(t *testing.T) {
	refusal := backoff.Permanent(errDown)
	k := &topic{fault: func() (lands bool, err error) {
		err, refusal = refusal, nil
		return err == nil, err
	}}
	e := emitter.New(k.destination(), emitter.Config{})
	huge := turn("s", 0)
	if huge.Message = strings.Repeat("x", events.MaxEventBytes); e.Emit(huge, nil) == nil {
		t.Error("an event over the limit was taken")
	}
	err := errors.Join(e.Emit(turn("s", 1), nil), e.Flush(t.Context()), e.Emit(turn("s", 2), nil), e.Close(t.Context()))
	if err != nil || e.Stats() != (emitter.Stats{Delivered: 1, Dropped: 2}) {
		t.Errorf("%v, %+v", err, e.Stats())
	}
}
