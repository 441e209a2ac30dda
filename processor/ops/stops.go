package ops

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

const (
	// mostStopsListed bounds a StopReport.
	mostStopsListed = 100
	// stopsKeptFor is how far back the control topic is sure to reach.
	stopsKeptFor = 30 * 24 * time.Hour
	// clockLeeway is how far apart the clocks of a script, an agent and a processor may be.
	clockLeeway = 5 * time.Minute
)

// A StopReport tells a program whether its work was cut short.
type StopReport struct {
	Stopped bool `json:"stopped"`
	// Stops has one for each session, sub-agent or account, and More is set if some are left out.
	Stops []events.Command `json:"stops"`
	More  bool             `json:"more,omitzero"`
}

func (r *StopReport) add(stop events.Command) {
	r.Stopped = true
	for i := range r.Stops {
		known := &r.Stops[i]
		sameAgent := stop.Scope != events.ScopeAgent || known.AgentID == stop.AgentID
		sameKey := stop.Scope != events.ScopeKey || known.KeyID == stop.KeyID
		if known.Scope == stop.Scope && known.Tenant == stop.Tenant && known.SessionID == stop.SessionID && sameAgent && sameKey {
			return
		}
	}
	if len(r.Stops) == mostStopsListed {
		r.More = true
		return
	}
	r.Stops = append(r.Stops, stop)
}

// StopsOn reports what is in force for a session now.
func StopsOn(s *Session) StopReport {
	var report StopReport
	for _, stop := range s.Stops {
		report.add(events.Command{
			Kind:      events.KindCommand,
			ID:        stop.Named(s.Tenant, s.ID).ID,
			Action:    events.Stop,
			Scope:     stop.Scope,
			Reason:    stop.Reason,
			Rule:      stop.Rule,
			Tenant:    s.Tenant,
			KeyID:     s.KeyID,
			SessionID: s.ID,
			AgentID:   stop.AgentID,
			Tool:      stop.Tool,
			Cost:      s.Cost,
			Evidence:  stop.Evidence,
			Until:     stop.Until,
			By:        stop.By,
			Why:       stop.Why,
			Time:      stop.Time,
		})
	}
	if s.HeldBy != nil {
		report.add(stopOf(s.HeldBy, cmp.Or(s.KeyID, events.Default)))
	}
	return report
}

// stopOf is an exhausted budget, as the stop that it comes to for a key.
func stopOf(b *Budget, keyID string) events.Command {
	stop := events.Command{
		Kind:   events.KindCommand,
		ID:     events.DeriveID(b.Tenant, b.KeyID, b.ResetsAt.String()),
		Action: events.Stop,
		Scope:  events.ScopeKey,
		Reason: events.BudgetExhausted,
		Tenant: b.Tenant,
		KeyID:  keyID,
		Limit:  b.Limit.Number(),
		Total:  b.Spent.Number(),
		Until:  b.ResetsAt,
	}
	if b.Account == b.WholeTenant() {
		stop.KeyID = ""
		stop.Scope = events.ScopeTenant
	}
	return stop
}

// A Work is what a program has run since some time. An empty name stands for all.
type Work struct {
	Tenant, KeyID, SessionID string
	Since                    time.Time
}

func (w *Work) isStoppedBy(c *events.Command) bool {
	switch {
	case c.Action != events.Stop || c.Shadow || w.Tenant != "" && c.Tenant != w.Tenant:
		return false
	case !c.Time.IsZero() && c.Time.Before(w.Since.Add(-clockLeeway)): // it was published late, or again
		return false
	case c.Scope == events.ScopeTenant:
		return true
	case w.KeyID != "" && cmp.Or(c.KeyID, events.Default) != w.KeyID:
		return false
	}
	return w.SessionID == "" || c.SessionID == w.SessionID || c.Scope == events.ScopeKey
}

// StopsSince reports each stop that the work has met, even if that has been lifted since, as by the
// prompt of a batch's next job. It adds a budget that was exhausted earlier and still is.
func (s *Service) StopsSince(ctx context.Context, w Work) (report StopReport, err error) {
	if err := checkNames(w.Tenant, w.KeyID, w.SessionID); err != nil {
		return report, err
	}
	if age := s.Now().Sub(w.Since); age > stopsKeptFor+clockLeeway || age < -clockLeeway {
		return report, refuse(ErrInvalid, "since must be within the last 30 days")
	}
	control := s.cluster.Topics.Control
	from, err := s.cluster.OffsetAt(ctx, control, 0, w.Since)
	if err != nil {
		return report, err
	}
	err = s.cluster.ReadToEnd(ctx, control, 0, from, func(record *stream.Record) error {
		if !bytes.Contains(record.Value, []byte(`"action":"stop"`)) { // few are, and decoding is slow
			return nil
		}
		decoded, _ := events.DecodeControl(record.Value) // what cannot be read has stopped nobody
		if c := decoded.Command; c != nil && w.isStoppedBy(c) {
			report.add(*c)
		}
		return nil
	})
	if err != nil {
		return report, err
	}
	holds, err := s.Holds(ctx)
	keyID := cmp.Or(w.KeyID, events.Default)
	if budget := holds.On(cmp.Or(w.Tenant, events.Default), keyID); budget != nil {
		report.add(stopOf(budget, keyID))
	}
	return report, err
}
