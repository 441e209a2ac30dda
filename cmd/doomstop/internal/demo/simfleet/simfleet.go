// Package simfleet plays a few agents against a running processor, so that there is something
// to look at. They are scripts, call no model and no tool, and obey the commands they get.
package simfleet

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
)

// Policy has the budgets that the fleet is scripted to run into.
//
//go:embed policy.yaml
var Policy string

const (
	// The first sessions are hurried, so that the console fills within seconds.
	hurriedSessions = 4
	hurriedStep     = 50 * time.Millisecond
	ordinaryStep    = 3 * time.Second
	// patience ends a loop that the policy in force lets run.
	patience = 20
)

type fleet struct {
	emitter *emitter.Emitter
	view    *view.View
	began   time.Time
}

// Run plays the fleet until ctx ends.
func Run(ctx context.Context, cluster *stream.Cluster, log hclog.Logger) {
	f := fleet{emitter: emitter.New(emitter.Kafka(cluster), emitter.Config{Log: log}), view: view.New(0), began: time.Now()}
	var agents sync.WaitGroup
	agents.Go(func() { _ = f.view.Follow(ctx, cluster, log) }) // ends only with ctx
	for _, r := range roles() {
		agents.Go(func() { f.play(ctx, r) })
	}
	agents.Wait()
	_ = f.emitter.Close(ctx) // nobody misses a simulated event
}

func (f fleet) play(ctx context.Context, r role) {
	if f.view.Ready(ctx) != nil {
		return
	}
	// The ids name the day, so that a restart on the same data does not spend this again.
	for n := range int(r.earlier / events.Dollar) {
		s := session{fleet: f, role: r, id: fmt.Sprintf("%s-%s-%d", r.name, time.Now().UTC().Format(time.DateOnly), n)}
		s.spend(events.Dollar)
	}
	for n := 0; ctx.Err() == nil; n++ {
		s := session{fleet: f, role: r, id: fmt.Sprintf("%s-%06x", r.name, rand.IntN(1<<24)), pace: ordinaryStep}
		if n < hurriedSessions {
			s.pace = hurriedStep
		}
		s.run(ctx, len(r.trouble) > 0 && n%r.troubleEvery == 0)
	}
}

type session struct {
	fleet
	role
	id           string
	pace         time.Duration
	step, events int
}

func (s *session) run(ctx context.Context, troubled bool) {
	for s.step = 1; s.step <= len(s.healthy) || troubled && s.step <= len(s.healthy)+patience; s.step++ {
		select {
		case <-time.After(s.pace/2 + rand.N(s.pace)):
		case <-ctx.Done():
			return
		}
		if s.inForce().Stop() != nil {
			break
		}
		s.spend(s.stepCost + s.stepCost*events.Money(s.step)/8)
		if beyond := s.step - 1 - len(s.healthy); beyond < 0 {
			s.call(ctx, s.healthy[s.step-1])
		} else {
			s.call(ctx, s.trouble[beyond%len(s.trouble)])
		}
	}
	if s.events > 0 {
		s.emit(events.Event{Type: events.SessionEnd})
	}
}

func (s *session) spend(cost events.Money) {
	s.emit(events.Event{
		Type: events.Usage, Step: events.StepNumber(s.step), Model: s.model, Cost: &cost,
		InputTokens: int64(1500 + 400*s.step), OutputTokens: 120,
	})
}

// call always waits for the verdict, since hurried steps would outrun it.
func (s *session) call(ctx context.Context, c call) {
	if c.downFor > 0 && time.Since(s.began)%outageEvery > c.downFor {
		c.failure = ""
	}
	callID := "call-" + strconv.Itoa(s.step)
	eventID := s.emit(events.Event{
		Type: events.ToolCall, Step: events.StepNumber(s.step), CallID: callID, Tool: c.tool, Arguments: jsontext.Value(c.arguments), Await: true,
	})
	waiting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	s.view.Await(waiting, s.tenant, s.id, eventID)

	result := events.Event{Type: events.ToolResult, CallID: callID}
	if inForce := s.inForce(); inForce.Stop() != nil || inForce.Block(callID) != nil {
		result.Status = events.Blocked
	} else {
		result.Output = jsontext.Value(strconv.Quote(cmp.Or(c.failure, c.output, "result of step "+strconv.Itoa(s.step))))
		if c.failure != "" {
			result.Status = events.Failed
		}
	}
	s.emit(result)
}

func (s *session) inForce() view.InForce {
	return s.view.InForce(view.Subject{Tenant: s.tenant, KeyID: s.keyID, SessionID: s.id}, time.Now())
}

func (s *session) emit(e events.Event) (id string) {
	s.events++
	e.ID = strconv.Itoa(s.events)
	e.Time = time.Now()
	e.Tenant = s.tenant
	e.KeyID = s.keyID
	e.SessionID = s.id
	_ = s.emitter.Emit(&e, nil) // the buffer is full only while the broker is down
	return e.ID
}
