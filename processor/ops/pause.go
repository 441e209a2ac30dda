package ops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// Pause is a pause of a tool that is in force or, in shadow mode, would be.
type Pause struct {
	events.Circuit
	Shadow   bool      `json:"shadow,omitzero"`
	Evidence string    `json:"evidence"`
	Since    time.Time `json:"since,omitzero"`
	// RetryAt is when an automatic pause next lets a few calls through.
	RetryAt time.Time `json:"retry_at,omitzero"`
	Spared  int64     `json:"spared_calls"`
}

// Pauses returns those that apply to a tenant or, if that is empty, to any.
func (s *Service) Pauses(ctx context.Context, tenant string) ([]Pause, error) {
	if err := s.admin.Sync(ctx); err != nil {
		return nil, err
	}
	// Those by hand come from the record of actions, which does not wait for a processor.
	pauses := []Pause{}
	for _, p := range s.admin.Latest().Paused {
		pauses = append(pauses, Pause{Circuit: p.Circuit, Evidence: p.Evidence})
	}
	err := consult(ctx, s, s.cluster.Topics.Stops, func(table *circuitTable) {
		for circuit, c := range table.latest {
			if s.Now().Before(c.Until) {
				evidence, _, _ := strings.Cut(c.Evidence, "; ") // what follows is an older count of the calls spared
				pauses = append(pauses, Pause{Circuit: circuit, Shadow: c.Shadow, Evidence: evidence, RetryAt: c.RetryAt})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	pauses = slices.DeleteFunc(pauses, func(p Pause) bool { return tenant != "" && !p.Covers(tenant, p.Tool) })
	slices.SortFunc(pauses, func(a, b Pause) int {
		return cmp.Or(cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Calls, b.Calls))
	})
	return pauses, s.addFigures(ctx, pauses, tenant)
}

// addFigures reads the pauses' alerts. What a pause for all has spared is no one tenant's to know.
func (s *Service) addFigures(ctx context.Context, pauses []Pause, tenant string) error {
	return consult(ctx, s, s.cluster.Topics.Alerts, func(table *figuresTable) {
		for _, alert := range table.byIncident {
			if alert.Name != events.AlertToolPaused {
				continue
			}
			for i := range pauses {
				p := &pauses[i]
				if p.Tenant != alert.Tenant || !fleet.IsAlertOf(alert, p.Circuit) {
					continue
				}
				p.Since = alert.Since
				if tenant == "" || p.Tenant == tenant {
					p.Spared, _ = strconv.ParseInt(string(alert.Figures["spared_calls"]), 10, 64)
				}
			}
		}
	})
}

// A circuitTable holds the latest command of each circuit in the stops topic.
type circuitTable struct {
	latest map[events.Circuit]*events.Command
}

func (t *circuitTable) Add(record *stream.Record) error {
	if ofAccount := !bytes.HasPrefix(record.Key, []byte("{")); ofAccount {
		return nil
	}
	control, err := events.DecodeControl(record.Value)
	c := control.Command
	if c == nil {
		return err
	}
	if t.latest == nil {
		t.latest = map[events.Circuit]*events.Command{}
	}
	if old := t.latest[c.Circuit()]; old == nil || old.Seq < c.Seq {
		t.latest[c.Circuit()] = c
	}
	return nil
}

// PauseTool blocks every call of a tool until it is unpaused, for a tenant or, if that is empty, for
// all. It returns the pauses that then apply there.
func (s *Service) PauseTool(ctx context.Context, actor Actor, tenant, tool string) ([]Pause, error) {
	if err := checkTool(actor, tenant, tool); err != nil {
		return nil, err
	}
	return s.actOnTool(ctx, actor, admin.Entry{Kind: admin.PauseTool, Tenant: tenant, Tool: tool})
}

// UnpauseTool ends a tenant's pauses of a tool, automatic ones too. With no tenant it ends everybody's.
func (s *Service) UnpauseTool(ctx context.Context, actor Actor, tenant, tool string) ([]Pause, error) {
	if err := checkTool(actor, tenant, tool); err != nil {
		return nil, err
	}
	s.CatchUp(ctx)
	pauses, err := s.Pauses(ctx, tenant)
	if err != nil {
		return nil, err
	}
	own := slices.ContainsFunc(pauses, func(p Pause) bool { return p.Tool == tool && (tenant == "" || p.Tenant == tenant) })
	forAll := slices.ContainsFunc(pauses, func(p Pause) bool { return p.Tool == tool && p.Tenant == "" })
	switch {
	case own:
		return s.actOnTool(ctx, actor, admin.Entry{Kind: admin.ResumeTool, Tenant: tenant, Tool: tool})
	case forAll:
		return nil, refuse(ErrConflict, "%q is paused for every tenant, so an operator must resume it for every tenant", tool)
	case actor.Once.Key != "": // this may be the repeat of the request that ended it
		return pauses, nil
	}
	return nil, refuse(ErrNotFound, "%q is not paused; check its name and the tenant", tool)
}

func checkTool(actor Actor, tenant, tool string) error {
	if tool == "" {
		return refuse(ErrInvalid, "the tool's name is empty")
	}
	return errors.Join(actor.check(), checkNames(tenant, tool))
}

func (s *Service) actOnTool(ctx context.Context, actor Actor, entry admin.Entry) ([]Pause, error) {
	if err := s.submit(ctx, actor, entry); err != nil {
		return nil, err
	}
	s.CatchUp(ctx)
	pauses, err := s.Pauses(ctx, entry.Tenant)
	if err != nil { // the action stands, so it must not be repeated
		s.log.Warn("the action is recorded, but its result cannot be read yet", "error", err)
	}
	return pauses, nil
}
