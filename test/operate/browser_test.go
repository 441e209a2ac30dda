// Package operate_test tries what operators use: pages in a real browser, a real Prometheus, and
// the commands that need no cluster.
package operate_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/doomstop/doomstop/test/rig"
)

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this folder")

const (
	hostile      = "<img src=x onerror=alert(1)>"
	demoSessions = "../../cmd/doomstop/internal/demo/sessions.jsonl"
)

func hostileLoop() (lines []string) {
	for step := 1; step <= 6; step++ {
		head := fmt.Sprintf(`{"session_id":"</a>%s&x=1","tenant":"\"%[1]s","step":%d,"type":`, hostile, step)
		lines = append(lines, head+`"usage","cost_usd":0.25}`, head+`"tool_call","tool":"`+hostile+`\u001b[2J","arguments":{"q":"private`+hostile+`"}}`)
	}
	return lines
}

type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) browser {
	rig.Need(t, "chromium")
	ctx, cancel := chromedp.NewExecAllocator(rig.Context(t), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.WindowSize(1180, 1170), chromedp.WSURLReadTimeout(rig.Patience))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx}
}

func (b browser) open(url string) {
	b.t.Helper()
	rig.Must(b.t, chromedp.Do(b.ctx, chromedp.Navigate(url)))
}

func (b browser) eval(expression string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	rig.Must(b.t, err)
	return result
}

// shows waits for phrases, and checks that no text has become an image.
func (b browser) shows(phrases ...string) {
	b.t.Helper()
	for _, phrase := range phrases {
		rig.Eventually(b.t, "the page to show "+phrase, func() bool {
			text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return err == nil && strings.Contains(text, phrase)
		})
	}
	if b.eval("document.images.length") != "0" {
		b.t.Error("an agent's text became markup")
	}
}

func (b browser) screenshot(name string) {
	if *screenshots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		rig.Must(b.t, err)
		rig.Must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
	}
}

func TestFromTheFrontPageToATimeline(t *testing.T) {
	b, r := openBrowser(t), rig.New(t)
	b.open(r.Processor(t.TempDir(), "--policy", rig.File(t, "policy.yaml", "budgets: [{limit_usd: 2}]")).URL())
	b.shows("No session was blocked or stopped", "No alert is firing")
	b.screenshot("empty")
	r.Publish(hostileLoop()...)
	b.shows(hostile+`\x1b[2J`, "session_stopped", "$1.50 of $2.00") // with no reload
	b.eval(`document.querySelector("#catches a").click()`)
	b.shows("6 steps, 6 tool calls, $1.50", "same call in 3 steps without progress; threshold 3", hostile)
	b.screenshot("timeline")
	if bars, text := b.eval(`document.querySelectorAll(".chart rect").length`), b.eval("document.body.innerHTML"); bars != "6" || strings.Contains(text, "private") {
		t.Errorf("%s bars in:\n%s", bars, text)
	}
}

func TestTheSimulatedFleetFillsTheConsole(t *testing.T) {
	b := openBrowser(t)
	b.open(rig.Start(t, nil, "dev", "--demo", "--kafka-listen", "127.0.0.1:0", "--http", "127.0.0.1:0").URL())
	b.shows("repeat_failing", "tool_failing", "budget_exhausted", "session_stopped")
	b.screenshot("console")
}

func TestTheReportKeepsTextAsText(t *testing.T) {
	b, page := openBrowser(t), filepath.Join(t.TempDir(), "report.html")
	events := rig.File(t, "events.jsonl", strings.Join(hostileLoop(), "\n"))
	for flag, content := range map[string]bool{"--top=1": false, "--content": true} {
		terminal := rig.Start(t, nil, "replay", "--html", page, flag, events).Succeeds()
		b.open("file://" + page)
		b.shows(hostile+`\x1b[2J`, "stopped")
		if strings.Contains(b.eval("document.body.innerHTML"), "private") != content || strings.Contains(terminal, "private") != content || strings.Contains(terminal, "\x1b") {
			t.Errorf("with %s:\n%q", flag, terminal)
		}
		if loads := b.eval(`performance.getEntriesByType("resource").length + document.querySelectorAll("[src], link, script").length`); loads != "0" {
			t.Errorf("the page loads %s things", loads)
		}
	}
	rig.Start(t, nil, "replay", "--html", page, "--policy", "../../deploy/policies/tight.yaml", demoSessions).Succeeds()
	b.open("file://" + page)
	b.shows("stuck-on-invoice")
	b.screenshot("report")
}
