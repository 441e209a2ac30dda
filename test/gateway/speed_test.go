package gateway_test

import (
	"bufio"
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"

	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// servePlainProxy makes this test binary a proxy to compare with, in a process of its own.
func servePlainProxy(upstream string, checksJSON bool) {
	target, _ := url.Parse(upstream)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if checksJSON {
			body := make([]byte, r.ContentLength)
			if _, err := io.ReadFull(r.Body, body); err != nil || !stdjson.Valid(body) {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
		} else {
			_ = http.NewResponseController(w).EnableFullDuplex() // or the first reply byte may close the body under the proxy
		}
		proxy.ServeHTTP(w, r)
	}))
	fmt.Println(server.URL)
	_, _ = io.Copy(io.Discard, os.Stdin) // until the benchmark ends
}

// A contender is a way to the upstream.
type contender struct {
	name string
	*gateway
	pid int // 0 for the direct way

	mu    sync.Mutex
	times []time.Duration
}

func startPlainProxy(b *testing.B, w *world, name, upstream string, checksJSON bool) *contender {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "PLAIN_PROXY_TO="+upstream, fmt.Sprint("PLAIN_PROXY_CHECKS=", checksJSON))
	in, err := cmd.StdinPipe()
	rig.Must(b, err)
	out, err := cmd.StdoutPipe()
	rig.Must(b, err)
	rig.Must(b, cmd.Start())
	b.Cleanup(func() {
		in.Close()
		_ = cmd.Wait()
	})
	address, err := bufio.NewReader(out).ReadString('\n')
	rig.Must(b, err)
	return &contender{name: name, gateway: &gateway{w: w, url: strings.TrimSpace(address)}, pid: cmd.Process.Pid}
}

// cpu is the time that the process has run, to the nanosecond.
func (c *contender) cpu(b *testing.B) (total time.Duration) {
	if c.pid == 0 {
		return 0
	}
	threads, err := procfs.AllThreads(c.pid)
	rig.Must(b, err)
	for _, thread := range threads {
		if stat, err := thread.Schedstat(); err == nil { // a thread may have ended
			total += time.Duration(stat.RunningNanoseconds)
		}
	}
	return total
}

// A race sends the same sessions by several ways.
type race struct {
	b        *testing.B
	replies  sync.Map // the events for each session's next request
	pause    atomic.Int64
	sessions int
}

func (r *race) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	_, _ = io.Copy(io.Discard, in.Body)
	stored, found := r.replies.Load(in.Header.Get("X-Session-Id"))
	if !found { // LiteLLM asks questions of its own as it starts
		http.NotFound(w, in)
		return
	}
	events := stored.([]string)
	w.Header().Set("Content-Type", "text/event-stream")
	pause := time.Duration(r.pause.Load())
	if pause == 0 {
		_, _ = io.WriteString(w, strings.Join(events, ""))
		return
	}
	for _, event := range events {
		time.Sleep(pause)
		_, _ = io.WriteString(w, event)
		w.(http.Flusher).Flush()
	}
}

// A leg is some steps of a session, after others that are only in its history.
type leg struct{ from, steps int }

type figures struct{ cpu, median time.Duration }

// run plays the legs, one after another or all at once, and returns each contender's figures for a request.
func (r *race) run(d dialect, contenders []*contender, atOnce bool, legs ...leg) []figures {
	var sessions []*codingSession
	for _, l := range legs {
		r.sessions++
		s := newCodingSession(d, r.sessions)
		for s.steps < l.from {
			s.advance()
		}
		if l.from > 0 { // a proxy has seen the step before
			r.step(s, contenders)
		}
		sessions = append(sessions, s)
	}
	all := make([]figures, len(contenders))
	for i, c := range contenders {
		c.times = nil
		all[i].cpu = c.cpu(r.b)
	}
	var playing sync.WaitGroup
	for i, s := range sessions {
		playing.Go(func() {
			for range legs[i].steps {
				r.step(s, contenders)
			}
		})
		if !atOnce {
			playing.Wait()
		}
	}
	playing.Wait()
	for i, c := range contenders {
		slices.Sort(c.times)
		all[i] = figures{(c.cpu(r.b) - all[i].cpu) / time.Duration(len(c.times)), c.times[len(c.times)/2]}
	}
	return all
}

// step sends one request by every way. They take turns at going first.
func (r *race) step(s *codingSession, contenders []*contender) {
	body := s.request()
	r.replies.Store(s.name, s.reply())
	for i := range contenders {
		c := contenders[(i+s.steps)%len(contenders)]
		began := time.Now()
		answer := c.call(s.route, "a", body, "X-Session-Id", s.name, "Content-Type", "application/json")
		took := time.Since(began)
		if answer.status != 200 || !strings.Contains(answer.body, s.callID()) || strings.Contains(answer.body, "doomstop") {
			r.b.Errorf("%s: status %d, %.300s", c.name, answer.status, answer.body)
		}
		c.mu.Lock()
		c.times = append(c.times, took)
		c.mu.Unlock()
		time.Sleep(time.Millisecond) // for what a proxy does after its answer
	}
	s.advance()
}

// BenchmarkProxies compares the gateway with Go's reverse proxy, each in a process of its own. The
// key has a budget and the requests a session, so each is journalled, reserved and reported. With
// DOOMSTOP_TEST_FULL=1 and DOOMSTOP_TEST_LITELLM=1 it installs LiteLLM and measures that too. Run it with -benchtime 1x.
func BenchmarkProxies(b *testing.B) {
	r := &race{b: b}
	upstream := httptest.NewServer(r)
	b.Cleanup(upstream.Close)
	w := newWorld(b, perKey(100_000))
	g := w.launchBefore(upstream.URL+"/v1", b.TempDir(), "").ready()
	direct := &contender{name: "direct", gateway: &gateway{w: w, url: upstream.URL}}
	doomstop := &contender{name: "doomstop", gateway: g, pid: g.PID()}
	plain := startPlainProxy(b, w, "Go's reverse proxy", upstream.URL, false)
	checking := startPlainProxy(b, w, "the same with json.Valid", upstream.URL, true)

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "\nAPI\tPROXY\tCPU\tADDED AT THE MEDIAN\tCPU, PACED\tCPU AT 420 kB\tCPU AT 4.2 MB")
	ms := func(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }
	for _, api := range []model.API{model.Messages, model.Chat, model.Responses, model.Gemini} {
		d := dialects()[api]
		contenders := []*contender{plain, checking, doomstop, direct}
		r.run(d, contenders, false, leg{0, sessionSteps}) // to warm up
		burst := r.run(d, contenders, false, slices.Repeat([]leg{{0, sessionSteps}}, 4)...)
		short := r.run(d, contenders[:3], false, leg{90, 20})
		long := r.run(d, contenders[:3], false, leg{1130, 20})
		r.pause.Store(int64(time.Millisecond))
		paced := r.run(d, contenders[:3], true, leg{10, 8}, leg{35, 8}, leg{60, 8}, leg{85, 8})
		r.pause.Store(0)
		for i, c := range contenders[:3] {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", api, c.name,
				ms(burst[i].cpu), ms(burst[i].median-burst[3].median), ms(paced[i].cpu), ms(short[i].cpu), ms(long[i].cpu))
		}
		b.ReportMetric(float64(burst[2].cpu)/float64(burst[1].cpu), string(api)+"-cpu/checking")
		b.ReportMetric(float64(paced[2].cpu)/float64(paced[1].cpu), string(api)+"-paced/checking")
	}
	if programs.HasLiteLLM() {
		config := fmt.Sprintf("model_list: [{model_name: gpt-5, litellm_params: {model: openai/gpt-5, api_base: %q, api_key: dummy}}]\n"+
			"general_settings: {forward_client_headers_to_llm_api: true}\n", upstream.URL)
		server := programs.LiteLLM(b, config, "LITELLM_MASTER_KEY=secret-a")
		liteLLM := &contender{name: "LiteLLM", gateway: &gateway{w: w, url: server.URL}, pid: server.PID}
		took := r.run(dialects()[model.Chat], []*contender{liteLLM, direct}, false, leg{10, 5}, leg{35, 5}, leg{60, 5}, leg{85, 5})
		fmt.Fprintf(table, "chat\tLiteLLM\t%s\t%s\t\t\t\n", ms(took[0].cpu), ms(took[0].median-took[1].median))
	}
	b.ReportMetric(0, "ns/op")
}
