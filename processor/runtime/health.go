package runtime

import (
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/topics"
)

// stuckAfter is how long a worker may get nowhere before its processor is not ready. An idle one
// reports every idleWait.
const stuckAfter = 20 * time.Second

// health is what a worker last said of itself. Every figure is a time, whose age grows by itself when
// the worker is cut off, hangs or spins. Only this machine's clock is used.
type health struct {
	mu sync.Mutex
	// answeredAt is a time by which all input has been folded, and its commands published. It is zero
	// until the first step has ended.
	answeredAt time.Time
	// The input ended at goal at the time goalAt. That is the next answeredAt.
	goal   int64
	goalAt time.Time
	// movedAt is when the worker last folded something, or had nothing to fold.
	movedAt time.Time
	next    int64
	queued  bool // behind other workers that are catching up

	stuck map[string]time.Duration // see Outbox.Stuck
	lost  []knownTopic
}

// noteProgress follows a step, which has answered the input below next.
func (h *health) noteProgress(now time.Time, next, end int64) {
	if next != h.next || next >= end || h.movedAt.IsZero() {
		h.movedAt = now
	}
	h.next = next
	switch {
	case next >= end, h.answeredAt.IsZero():
		h.answeredAt = now
	case next >= h.goal, end < h.goal:
		h.answeredAt = h.goalAt
	default:
		return
	}
	h.goal = end
	h.goalAt = now
}

func (w *worker) noteHealth() {
	h := &w.health
	h.mu.Lock()
	defer h.mu.Unlock()
	h.noteProgress(w.now(), w.position.next, w.batch.End+w.batch.Withheld)
	h.stuck = w.outbox.Stuck()
	h.lost = h.lost[:0]
	for _, topic := range w.position.topics {
		if topic.lostAt != 0 {
			h.lost = append(h.lost, topic)
		}
	}
}

func (h *health) setQueued(queued bool, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.queued = queued
	h.movedAt = now
}

// moving is true of a worker that is working off a backlog too. Its processor should go on taking events in.
func (h *health) moving(now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.queued || now.Sub(h.movedAt) < stuckAfter
}

// addTo adds what is wrong with the worker's topics to a report.
func (h *health) addTo(report *questions.Health) {
	h.mu.Lock()
	defer h.mu.Unlock()
	own := questions.Health{Lost: map[string]int64{}, Stuck: map[string]int64{}}
	for _, topic := range h.lost {
		own.Lost[topic.name] = topic.lostAt
	}
	for topic, wait := range h.stuck {
		own.Stuck[topic] = wait.Milliseconds()
	}
	report.Merge(own)
}

func (h *health) answered() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.answeredAt
}

// healthMetrics works its figures out at each scrape, so none can stand still at a good value.
type healthMetrics struct {
	*Processor
	inputs, unanswered, unpublished, missing, lost *prometheus.Desc
}

func newHealthMetrics(p *Processor) *healthMetrics {
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("doomstop_"+name, help, labels, nil)
	}
	return &healthMetrics{
		Processor:   p,
		inputs:      gauge("input_partitions", "Partitions that the processors have to fold between them.", "fold"),
		unanswered:  gauge("unanswered_seconds", "How long a record of a partition may have waited for its commands. Up to 5 when idle.", "fold", "partition"),
		unpublished: gauge("unpublished_seconds", "For how long a topic has taken none of the records that wait for it.", "topic"),
		missing:     gauge("topic_missing", "1 if a topic does not exist.", "topic"),
		lost:        gauge("topic_lost_timestamp_seconds", "When a topic was last found to have been deleted and made again, or 0.", "topic"),
	}
}

func (m *healthMetrics) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{m.inputs, m.unanswered, m.unpublished, m.missing, m.lost} {
		to <- desc
	}
}

func (m *healthMetrics) Collect(to chan<- prometheus.Metric) {
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	t := m.cluster.Topics
	for _, kind := range foldKinds(t) {
		set(m.inputs, float64(m.known[kind.input]), kind.name)
	}
	var report questions.Health
	for _, w := range m.allWorkers() {
		w.health.addTo(&report)
		if at := w.health.answered(); !at.IsZero() {
			set(m.unanswered, time.Since(at).Seconds(), w.kind.name, strconv.Itoa(w.partition))
		}
	}
	label := func(topic string) string { return topic[strings.LastIndex(topic, ".")+1:] } // without the prefix
	ids := m.topics.ids()
	for _, topic := range t.All() {
		missing := 0.0
		if ids[topic] == "" {
			missing = 1
		}
		set(m.missing, missing, label(topic))
		set(m.unpublished, float64(report.Stuck[topic])/1000, label(topic))
	}
	for _, loss := range topics.Losses(t) {
		set(m.lost, float64(report.Lost[loss.Topic])/1000, label(loss.Topic))
	}
}

// allWorkers returns the workers that are running now.
func (p *Processor) allWorkers() (all []*ownedWorker) {
	owners := p.owners.Load()
	if owners == nil {
		return nil
	}
	for _, o := range *owners {
		o.mu.Lock()
		for _, w := range o.running {
			all = append(all, w)
		}
		o.mu.Unlock()
	}
	return all
}
