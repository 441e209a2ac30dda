// Package shapes_test runs one table of application shapes against every adapter, with the real
// frameworks and a model that keeps its own bill. Each framework runs all its shapes in one process.
package shapes_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

type framework string

const (
	langChain    framework = "langchain"
	openAIAgents framework = "openai_agents"
	pydanticAI   framework = "pydantic_ai"
	ai6          framework = "ai6"
	ai7          framework = "ai7"
	openRouter   framework = "openrouter"
)

// program returns the framework's script. Every job names its own model, so the endpoint is never used.
func (f framework) program(t *testing.T, unused programs.Endpoint) *programs.Program {
	if slices.Contains(python, f) {
		return programs.Python(t, "testdata/with_"+string(f)+".py", unused)
	}
	script := "testdata/ai.mjs"
	if f == openRouter {
		script = "testdata/openrouter.mjs"
	}
	p := programs.TypeScript(t, script, unused)
	shared, err := os.ReadFile("testdata/jobs.mjs")
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(filepath.Join(p.Work, "jobs.mjs"), shared, 0o600))
	if f == ai7 {
		link := filepath.Join(filepath.Dir(p.Work), "node_modules")
		rig.Must(t, os.Remove(link))
		rig.Must(t, os.Symlink(programs.NodeModules(t, filepath.Join(rig.Root(t), "test/programs/pins/ai7")), link))
	}
	return p
}

// A job is one run of a shape. One with no tenant runs without doomstop.
type job struct {
	Shape  string `json:"shape"`
	Stuck  bool   `json:"stuck"`
	Tenant string `json:"tenant"`
	URL    string `json:"url"` // of its model

	model   *model.Model
	outcome outcome
}

// An outcome is the line that a script prints for a job.
type outcome struct {
	Results []string `json:"results"` // what the application got
	Stops   []string `json:"stops"`   // the reasons that it was told of
	Ran     []int    `json:"ran"`     // the tool's arguments, sorted
	Crash   string   `json:"crash"`
}

// A trial is a shape's three jobs.
type trial struct {
	shape
	bare, healthy, stuck *job
}

func TestShapes(t *testing.T) {
	rig.Need(t, "python3", "node", "npm")
	r := rig.New(t)
	url := r.Processor(t.TempDir()).URL()
	for _, f := range every {
		t.Run(string(f), func(t *testing.T) {
			t.Parallel()
			trials := plan(t, f)
			runJobs(t, f.program(t, programs.Endpoint{URL: trials[0].bare.URL}).Set("DOOMSTOP_URL="+url), trials)
			seen := observe(t, r, url)
			for _, trial := range trials {
				t.Run(trial.name+"/healthy", func(t *testing.T) { trial.checkHealthy(t, seen) })
				t.Run(trial.name+"/stuck", func(t *testing.T) { trial.checkStuck(t, seen) })
			}
		})
	}
}

// plan takes the shapes that a framework has, or only those that SHAPES names.
func plan(t *testing.T, f framework) (trials []trial) {
	only := strings.Fields(os.Getenv("SHAPES"))
	for _, s := range shapes {
		if !slices.Contains(s.in, f) || len(only) > 0 && !slices.Contains(only, s.name) {
			continue
		}
		s.pages = cmp.Or(s.pages, 4)
		newJob := func(stuck bool, tenant string) *job {
			script := func(r *model.Request) model.Reply { return s.answer(form{stuck: stuck, pages: s.pages}, r) }
			m := model.Start(t, model.Options{Script: script})
			return &job{Shape: s.name, Stuck: stuck, Tenant: tenant, URL: startStaller(t, m.URL), model: m}
		}
		tenant := fmt.Sprint(f, "-", s.name)
		trials = append(trials, trial{shape: s, bare: newJob(false, ""), healthy: newJob(false, tenant), stuck: newJob(true, tenant+"-stuck")})
	}
	if len(trials) == 0 {
		t.Skip("it has none of those shapes")
	}
	return trials
}

// runJobs runs those without doomstop first, since an adapter may stay installed.
func runJobs(t *testing.T, p *programs.Program, trials []trial) {
	var bare, guarded []*job
	for _, trial := range trials {
		bare = append(bare, trial.bare)
		guarded = append(guarded, trial.healthy, trial.stuck)
	}
	jobs := slices.Concat(bare, guarded)
	text, err := json.Marshal(jobs)
	rig.Must(t, err)
	cmd := exec.CommandContext(t.Context(), p.Args[0], p.Args[1], rig.File(t, "jobs.json", string(text)))
	cmd.Dir = p.Work
	cmd.Env = p.Env
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it

	// Each job has the whole of the patience, however many come before it.
	giveUp := time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() })
	defer giveUp.Stop()
	lines := json.NewDecoder(stdout)
	for _, j := range jobs {
		if err := lines.Decode(&j.outcome); err != nil {
			t.Fatalf("%s, for the tenant %q, did not end: %v", j.Shape, j.Tenant, err)
		}
		giveUp.Reset(rig.Patience)
	}
}

// A record is what doomstop has seen and done for one tenant.
type record struct {
	sessions         map[string]bool
	humanTurns       int
	refusals         []*events.Command // blocks and stops
	spent, estimated events.Money
}

func observe(t *testing.T, r *rig.Rig, url string) map[string]*record {
	r.Settle()
	records := map[string]*record{}
	of := func(tenant string) *record {
		records[tenant] = cmp.Or(records[tenant], &record{sessions: map[string]bool{}})
		return records[tenant]
	}
	partitions, err := r.Cluster.Partitions(rig.Context(t), r.Topics.Events)
	rig.Must(t, err)
	for partition := range partitions {
		r.Each(r.Topics.Events, partition, func(raw *stream.Record) {
			if e, err := events.Decode(raw.Value); err == nil {
				of(e.Tenant).sessions[e.SessionID] = true
				if e.Source == events.Human {
					of(e.Tenant).humanTurns++
				}
			}
		})
	}
	commands, _ := r.Control()
	for _, c := range commands {
		if c.Action == events.Block || c.Action == events.Stop {
			of(c.Tenant).refusals = append(of(c.Tenant).refusals, c)
		}
	}
	status, body := rig.Get(url+"/v1/spend?by=tenant", "")
	rig.Equal(t, status, http.StatusOK)
	for _, row := range gjson.Get(body, "spend").Array() {
		tenant := of(row.Get("tenant").Str)
		tenant.spent, err = events.ParseMoney(row.Get("spent_usd").Raw)
		rig.Must(t, err)
		tenant.estimated, err = events.ParseMoney(row.Get("estimated_usd").Raw)
		rig.Must(t, err)
	}
	return records
}

func (tr trial) checkHealthy(t *testing.T, seen map[string]*record) {
	rig.Equal(t, tr.bare.outcome.Crash, "")
	finishes := func(result string) bool { return result == done || strings.HasSuffix(result, goodTotal) }
	if !slices.ContainsFunc(tr.bare.outcome.Results, finishes) {
		t.Fatalf("the application does not finish by itself: %+v", tr.bare.outcome)
	}
	record := tr.check(t, tr.healthy, seen)
	rig.Equal(t, tr.healthy.outcome, tr.bare.outcome)
	rig.Equal(t, requestsOf(tr.healthy), requestsOf(tr.bare))
	for _, c := range record.refusals {
		t.Errorf("it got a %s: %s", c.Action, c.Evidence)
	}
}

func (tr trial) checkStuck(t *testing.T, seen map[string]*record) {
	record := tr.check(t, tr.stuck, seen)
	got := tr.stuck.outcome
	refused := map[string]bool{}
	for _, c := range record.refusals {
		refused[c.SessionID+" "+c.AgentID] = true
	}
	rig.Equal(t, len(refused), 1)
	rig.Equal(t, got.Stops, []string{string(events.DoomLoop)})
	if slices.Contains(got.Results, model.GaveUp) {
		t.Error("the model gave up before it was stopped")
	}
	var failures, sidePages int
	for _, n := range got.Ran {
		if n < 1 {
			failures++
		} else if n >= firstSidePage {
			sidePages++
		}
	}
	rig.Equal(t, failures, *cmp.Or(tr.failures, new(2)))
	if tr.side {
		rig.Equal(t, sidePages, tr.pages)
	}
}

// check holds for both forms: the sessions and turns are the application's, and the charge is the bill.
func (tr trial) check(t *testing.T, j *job, seen map[string]*record) *record {
	t.Helper()
	record := seen[j.Tenant]
	t.Cleanup(func() {
		if requests := j.model.Requests(); t.Failed() && len(requests) > 0 {
			t.Logf("it gave %+v after %d requests, of which the last was\n%s", j.outcome, len(requests), requests[len(requests)-1].Body)
		}
	})
	if j.outcome.Crash != "" || record == nil {
		t.Fatalf("it crashed, or sent nothing: %s", j.outcome.Crash)
	}
	rig.Must(t, j.model.Err())
	sessions := max(tr.sessions, 1)
	rig.Equal(t, len(record.sessions), sessions)
	if record.humanTurns > sessions {
		t.Errorf("%d sessions had %d turns from a human", sessions, record.humanTurns)
	}

	bill := j.model.Bill()
	var unreported events.Money
	for _, request := range j.model.Requests() {
		if tr.estimated && stalls(request.Body) {
			unreported += request.Cost
		}
	}
	if record.spent-record.estimated != bill-unreported || (record.estimated > 0) != (unreported > 0) {
		t.Errorf("the bill is $%s, with $%s unreported; the charge is $%s, with $%s estimated", bill, unreported, record.spent, record.estimated)
	}
	return record
}

// requestsOf returns what the model was asked, without the ids that it made up, and in no order of time.
func requestsOf(j *job) (requests []string) {
	for _, r := range j.model.Requests() {
		text := fmt.Sprintln(r.Model, r.Stream, r.Tools, r.ToolsOff, r.MaxOutput)
		for _, item := range r.History {
			switch {
			case item.Call != nil:
				text += fmt.Sprintln("call", item.Call.Tool, item.Call.Args)
			case item.Result != nil:
				text += fmt.Sprintln("result", item.Result.Text)
			default:
				text += fmt.Sprintln(item.Role, item.Text)
			}
		}
		requests = append(requests, callID.ReplaceAllString(text, "call_"))
	}
	slices.Sort(requests)
	return requests
}

var callID = regexp.MustCompile(`call_[A-Z0-9]{26}`)
