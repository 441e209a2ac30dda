package outage_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/network"
	"github.com/doomstop/doomstop/test/rig"
)

// A watched installation has a Prometheus of its own, with the shipped rules, since those sum up all that it scrapes.
type watched struct {
	*world
	kafka      *embedded.Broker
	link       *network.Link
	process    *rig.Process
	api        string
	prometheus string
}

// A way is one cause of events that go unanswered.
type way struct {
	name  string
	fires string // empty for a healthy fleet
	// unready is set if the processor must also fail its readiness check.
	unready bool
	// before comes ahead of the processor. It may return a gateway to scrape.
	before func(*watched) (gateway *rig.Process)
	strike func(*watched)
}

func (w *watched) throughLink() []string {
	return []string{"DOOMSTOP_BROKERS=" + strings.Join(w.link.Addrs, ",")}
}

// background repeats work until the test ends.
func (w *watched) background(work func(context.Context)) {
	var running sync.WaitGroup
	w.t.Cleanup(running.Wait)
	running.Go(func() {
		for ctx := w.t.Context(); ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			work(ctx)
		}
	})
}

func ways() []way {
	const noProvider = "http://127.0.0.1:1" // no request is ever sent
	var gatewayLink *network.Link
	return []way{
		{
			name:   "a quiet, healthy fleet",
			before: func(w *watched) *rig.Process { return w.gateway(nil, noProvider, "acme/k") },
			strike: func(*watched) {},
		},
		{name: "the brokers are gone", fires: "DoomstopNotAnswering", unready: true, strike: func(w *watched) { w.kafka.Close() }},
		{name: "connections hang", fires: "DoomstopNotAnswering", unready: true, strike: func(w *watched) { w.link.Part(network.Everything()) }},
		{name: "only the coordinator answers", fires: "DoomstopNotAnswering", unready: true, strike: func(w *watched) { w.link.Part(network.Leaders()) }},
		{name: "an open transaction hides events", fires: "DoomstopNotAnswering", unready: true, strike: func(w *watched) {
			w.Producer(w.Topics.Events, 0, "never-ended").Send(`{"type":"turn","session_id":"s"}`)
		}},
		{name: "the processor is frozen", fires: "DoomstopDown", strike: func(w *watched) { w.process.Signal(syscall.SIGSTOP) }},
		{name: "control takes no writes", fires: "DoomstopDown", strike: func(w *watched) {
			w.SetTopic(w.Topics.Control, "max.message.bytes", "1")
			w.Publish(loop("s")...)
		}},
		{name: "totals take no writes", fires: "DoomstopTopicStuck", strike: func(w *watched) {
			w.SetTopic(w.Topics.Totals, "max.message.bytes", "1")
			w.Publish(loop("s")...)
		}},
		{name: "events take no writes", fires: "DoomstopRefusingEvents", strike: func(w *watched) {
			w.SetTopic(w.Topics.Events, "max.message.bytes", "1")
			w.background(func(ctx context.Context) {
				rig.Post(ctx, http.DefaultClient, w.api+"/v1/events", "", `{"type":"turn","session_id":"s"}`)
			})
		}},
		{
			name: "a stray member holds the group", fires: "DoomstopNotAnswering",
			before: func(w *watched) *rig.Process {
				joined := make(chan struct{})
				once := sync.OnceFunc(func() { close(joined) })
				w.background(func(ctx context.Context) {
					_ = w.Cluster.Join(ctx, w.Topics.SessionGroup, w.Topics.Events, func(*stream.Member, []int) { once() })
				})
				<-joined
				return nil
			},
			strike: func(*watched) {},
		},
		{
			name: "a gateway is cut off", fires: "DoomstopGatewayCutOff",
			before: func(w *watched) *rig.Process {
				gatewayLink = network.ToKafka(w.t, w.Broker.Addrs)
				return w.gateway([]string{"DOOMSTOP_BROKERS=" + strings.Join(gatewayLink.Addrs, ",")}, noProvider, "acme/k")
			},
			strike: func(*watched) { gatewayLink.Part(network.Everything()) },
		},
	}
}

func watch(t *testing.T, way way) *watched {
	kafka, err := embedded.Start(embedded.Config{})
	rig.Must(t, err)
	t.Cleanup(kafka.Close)
	w := &watched{world: newWorld(t, &rig.Broker{Addrs: []string{kafka.Addr()}}), kafka: kafka}
	w.link = network.ToKafka(t, w.Broker.Addrs)
	var gateway *rig.Process
	if way.before != nil {
		gateway = way.before(w)
	}
	w.process = w.processor(w.throughLink())
	w.api = w.process.URL()

	rules, err := filepath.Abs("../../deploy/prometheus/rules.yaml")
	rig.Must(t, err)
	config := fmt.Sprintf("global: {scrape_interval: 15s}\nrule_files: [%q]\nscrape_configs:\n", rules)
	const job = "  - {job_name: %s, static_configs: [{targets: [%q]}]}\n"
	config += fmt.Sprintf(job, "doomstop", strings.TrimPrefix(w.api, "http://"))
	if gateway != nil {
		config += fmt.Sprintf(job, "gateway", strings.TrimPrefix(gateway.URL(), "http://"))
	}
	w.prometheus, err = child.FreeAddr()
	rig.Must(t, err)
	prometheus, err := child.Start(exec.Command("prometheus",
		"--config.file", rig.File(t, "prometheus.yaml", config), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", w.prometheus))
	rig.Must(t, err)
	t.Cleanup(prometheus.Kill)
	return w
}

func (w *watched) query(expression string) []gjson.Result {
	_, body := rig.Get("http://"+w.prometheus+"/api/v1/query?query="+url.QueryEscape(expression), "")
	return gjson.Get(body, "data.result").Array()
}

// The ways run side by side, since nearly all of the time is spent waiting.
func TestEveryWayOfNotAnsweringPagesWithinTwoMinutes(t *testing.T) {
	rig.Need(t, "prometheus")
	t.Parallel()
	ways := ways()
	var all []*watched
	for _, way := range ways {
		all = append(all, watch(t, way))
	}
	struck := make([]time.Time, len(all))
	for i, w := range all {
		rig.Eventually(t, "the first scrape", func() bool { return len(w.query(`up{job="doomstop"} == 1`)) > 0 })
		struck[i] = time.Now()
		ways[i].strike(w)
	}
	for i, way := range ways {
		w := all[i]
		if way.fires == "" {
			continue
		}
		// The time is that of the rule's own evaluation, however late this test comes to look.
		var found []gjson.Result
		rig.Eventually(t, way.fires+" when "+way.name, func() bool {
			found = w.query(fmt.Sprintf(`min(min_over_time(timestamp(ALERTS{alertname=%q,alertstate="firing"})[10m:1s]))`, way.fires))
			return len(found) > 0
		})
		took := time.Unix(found[0].Get("value.1").Int(), 0).Sub(struck[i]).Round(time.Second)
		if t.Logf("%s: %s after %s", way.name, way.fires, took); took > 2*time.Minute {
			t.Errorf("%s: that is over two minutes", way.name)
		}
		if way.unready {
			status, _ := rig.Get(w.api+"/readyz", "")
			rig.Equal(t, status, http.StatusServiceUnavailable)
		}
	}
	healthy := all[0]
	rig.Equal(t, len(healthy.query("up == 1")), 2)
	if fired := healthy.query(`max_over_time(ALERTS{alertstate="firing"}[10m])`); len(fired) > 0 {
		t.Errorf("a healthy fleet fired %s", fired)
	}
	status, _ := rig.Get(healthy.api+"/readyz", "")
	rig.Equal(t, status, http.StatusOK)
}
