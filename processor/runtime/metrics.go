package runtime

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/doomstop/doomstop/events"
)

// No label takes its values from agents' text, and none grows with sessions.
type metrics struct {
	events                                   map[events.Type]prometheus.Counter
	commands, alerts, checkpoints            *prometheus.CounterVec
	deadLetters, forwarded                   prometheus.Counter
	lags, pastCheckpoint, partitions, cached *prometheus.GaugeVec
	latency                                  prometheus.Histogram
	restores                                 *prometheus.HistogramVec
	deadWarning                              rate.Sometimes
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("doomstop_", registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		events:         map[events.Type]prometheus.Counter{},
		commands:       counter("commands_total", "Commands published.", "action", "reason", "rule"),
		alerts:         counter("alerts_total", "Alerts published.", "name", "status"),
		checkpoints:    counter("checkpoints_total", "Checkpoints that landed or failed.", "fold", "result"),
		deadLetters:    counter("dead_letters_total", "Unreadable records sent to the dead-letter topic.").WithLabelValues(),
		forwarded:      counter("forwarded_records_total", "Records that were passed on to their session's home partition.").WithLabelValues(),
		lags:           gauge("lag_records", "Records of a partition that are not yet folded.", "fold", "partition"),
		pastCheckpoint: gauge("records_past_checkpoint", "Records of a partition that a successor would fold again.", "fold", "partition"),
		partitions:     gauge("partitions", "Partitions that this processor owns.", "fold"),
		cached:         gauge("cache_bytes", "State that is held in memory.", "fold"),
		latency: with.NewHistogram(prometheus.HistogramOpts{
			Name: "event_to_command_seconds", Help: "Time from an event's append until Kafka has acknowledged its command.",
			Buckets: []float64{.002, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60},
		}),
		restores: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "restore_seconds", Help: "Time to bring a partition up to its latest checkpoint.",
			Buckets: []float64{.01, .1, .5, 1, 2.5, 10, 30, 120},
		}, []string{"fold"}),
		deadWarning: rate.Sometimes{First: 5, Interval: 10 * time.Second},
	}
	folded := counter("events_total", "Events folded.", "type")
	for _, kind := range events.Types() {
		m.events[kind] = folded.WithLabelValues(string(kind))
	}
	// A counter that first appears at 1 shows no increase.
	for _, name := range []string{"session", "fleet"} {
		m.checkpoints.WithLabelValues(name, "failed")
	}
	return m
}

type workerGauges struct{ lag, pastCheckpoint prometheus.Gauge }

func (m *metrics) addGauges(w *worker) workerGauges {
	labels := []string{w.kind.name, strconv.Itoa(w.partition)}
	return workerGauges{lag: m.lags.WithLabelValues(labels...), pastCheckpoint: m.pastCheckpoint.WithLabelValues(labels...)}
}

func (m *metrics) deleteGauges(w *worker) {
	labels := []string{w.kind.name, strconv.Itoa(w.partition)}
	m.lags.DeleteLabelValues(labels...)
	m.pastCheckpoint.DeleteLabelValues(labels...)
}

// control queues a command or an alert, and counts it.
func (w *worker) control(c events.Control) error {
	if c.Command != nil {
		w.metrics.commands.WithLabelValues(string(c.Command.Action), string(c.Command.Reason), c.Command.Rule).Inc()
	} else {
		w.metrics.alerts.WithLabelValues(c.Alert.Name, c.Alert.Status).Inc()
	}
	return w.outbox.Control(c)
}
