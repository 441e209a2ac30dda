package gateway

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
)

type metrics struct {
	requests   *prometheus.CounterVec
	estimated  prometheus.Counter
	uncounted  prometheus.Counter
	overruns   prometheus.Counter
	withheld   prometheus.Counter
	finalTurns prometheus.Counter
	unanswered prometheus.Counter
	dropped    prometheus.Counter
}

// watchCommands shows a gateway that is cut off from Kafka. It hears no observe, so it would wait for
// no verdict, and count none as unanswered.
func watchCommands(registry prometheus.Registerer, commands *view.View) {
	started := time.Now()
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "doomstop_gateway_unheard_seconds", Help: "For how long the commands could not be read from Kafka.",
	}, func() float64 { return time.Since(cmp.Or(commands.LastHeard(), started)).Seconds() })
}

// newMetrics names no tenant or key, since /metrics needs no credential.
func newMetrics(registry prometheus.Registerer, books *ledger.Ledger, inFlight *byteBudget) metrics {
	const prefix = "doomstop_gateway_"
	factory := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	gauge := func(name, help string, value func(ledger.Status) float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, func() float64 { return value(books.Status()) })
	}
	dollars := func(m events.Money) float64 { return float64(m) / float64(events.Dollar) }
	gauge("reserved_usd", "Worst cases held for requests in flight.", func(s ledger.Status) float64 { return dollars(s.Reserved) })
	gauge("unconfirmed_usd", "Spend that no balance holds yet.", func(s ledger.Status) float64 { return dollars(s.Unconfirmed) })
	gauge("allowance_usd", "Credit that this gateway holds and may spend without asking.", func(s ledger.Status) float64 { return dollars(s.Allowance) })
	gauge("overdrawn_usd", "Reserved or spent without an allowance in an outage, and not yet known to the processors.", func(s ledger.Status) float64 { return dollars(s.Overdrawn) })
	gauge("buffered_requests", "Requests in flight or unconfirmed.", func(s ledger.Status) float64 { return float64(s.Buffered) })
	gauge("in_flight_bytes", "Bytes of requests and replies that are held in memory.", func(ledger.Status) float64 { return float64(inFlight.inUse()) })
	return metrics{
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "requests_total", Help: "Requests, as forwarded or by the type of their error.",
		}, []string{"result"}),
		estimated:  counter("estimated_total", "Requests charged an estimate, for want of reported usage."),
		uncounted:  counter("uncounted_total", "Requests that passed by uncounted_paths, and whose cost is not known."),
		overruns:   counter("overruns_total", "Requests that cost more than their worst case at the policy's prices."),
		withheld:   counter("withheld_calls_total", "Tool calls that were kept from their agent."),
		finalTurns: counter("final_turns_total", "Requests of stopped sessions that were given a turn with tools off."),
		unanswered: counter("unanswered_total", "Waits for the processor's verdict that timed out."),
		dropped:    counter("dropped_events_total", "Events lost to a full buffer. Usage never is."),
	}
}
