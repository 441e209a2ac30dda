// Package notify delivers the control topic's alerts to receivers, at least once and in order, except
// that critical ones pass a long queue.
//
// Each receiver is a consumer group of its own. The topic has one partition, so one instance
// delivers for it, from the group's position, and a receiver that is down holds up nothing else.
// A kind of receiver is a small package that implements Receiver; retrying is done here.
package notify

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/doomstop/doomstop/events"
)

// Receiver makes one attempt to deliver an alert. Every error is retried, except a
// *StatusError that is a refusal.
type Receiver interface {
	Deliver(ctx context.Context, alert *events.Alert) error
}

// Persistent is a Receiver whose answers, other than 410 Gone, are all retried for a bounded time.
type Persistent interface {
	// Patience is for how long it may go on refusing, and for how long failing in any way that has an answer.
	Patience() (refusing, failing time.Duration)
}

// Forgetful is a Receiver that drops an alert unless it keeps hearing of it.
type Forgetful interface {
	RemindEvery() time.Duration
	Remind(ctx context.Context, firing []*events.Alert) error
}

// Route says which alerts a receiver gets.
type Route struct {
	// Name identifies the receiver's position: under a new name it is a new receiver.
	Name string
	// Tenant limits the receiver to that tenant's alerts, which leaves out the fleet-wide ones.
	// Empty means every alert.
	Tenant      string
	MinSeverity string
	// Address is a digest of the receiver's URL. A 410 closes only the address that gave it.
	Address  string
	Receiver Receiver
	Console  Console
}

func (r Route) takes(tenant, severity string) bool {
	ranks := []string{events.Info, events.Warning, events.Critical}
	return (r.Tenant == "" || r.Tenant == tenant) && slices.Index(ranks, severity) >= slices.Index(ranks, r.MinSeverity)
}

// Run delivers the journal's alerts along every route until ctx ends. The journal must be running.
func Run(ctx context.Context, journal *Journal, routes []Route, registry prometheus.Registerer, log hclog.Logger) {
	var senders sync.WaitGroup
	for _, route := range routes {
		c := &sender{Route: route, journal: journal, cluster: journal.cluster, log: log.With("receiver", route.Name)}
		c.instrument(promauto.With(registry))
		senders.Go(func() { c.run(ctx) })
	}
	senders.Wait()
}

func (c *sender) instrument(metrics promauto.Factory) {
	labels := prometheus.Labels{"receiver": c.Name}
	c.delivered = metrics.NewCounter(prometheus.CounterOpts{
		Name: "doomstop_receiver_deliveries_total", ConstLabels: labels,
		Help: "Alerts that a receiver accepted.",
	})
	failures := metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "doomstop_receiver_failures_total", ConstLabels: labels,
		Help: "Failed attempts to reach a receiver: retried, or refused for good and sent to the dead-letter topic.",
	}, []string{"result"})
	c.retried, c.refused = failures.WithLabelValues("retried"), failures.WithLabelValues("refused")
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "doomstop_receiver_pending_alerts", ConstLabels: labels,
		Help: "Alerts that wait for a receiver; 0 on the instances that do not deliver to it.",
	}, func() float64 {
		if at := c.cursor.Load(); at != nil {
			return float64(c.journal.count(at.next, c.wants(at), math.MaxInt))
		}
		return 0
	})
}
