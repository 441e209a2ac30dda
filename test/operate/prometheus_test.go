package operate_test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/rig"
)

func TestPrometheusHasWhatRulesAndPanelsAskFor(t *testing.T) {
	rig.Need(t, "prometheus", "promtool")
	const rules, dashboard = "../../deploy/prometheus/rules.yaml", "../../deploy/grafana/dashboard.json"
	for _, args := range [][]string{{"check", "rules", rules}, {"test", "rules", "../../deploy/prometheus/rules_test.yaml"}} {
		if output, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args[0], err, output)
		}
	}

	r := rig.New(t)
	nobody, err := child.FreeAddr()
	rig.Must(t, err)
	target := r.Processor(t.TempDir(), "--slack-url", "http://"+nobody).URL()
	r.Publish(hostileLoop()...)
	r.Settle()
	addr, err := child.FreeAddr()
	rig.Must(t, err)
	gatewayConfig := rig.File(t, "gateway.yaml", "upstream: {url: http://"+nobody+"/v1}")
	gateway := r.Start("gateway", "--listen", "127.0.0.1:0", "--config", gatewayConfig, "--data-dir", t.TempDir()).URL()
	config := fmt.Sprintf("scrape_configs: [{job_name: doomstop, scrape_interval: 1s, static_configs: [{targets: [%q, %q]}]}]",
		strings.TrimPrefix(target, "http://"), strings.TrimPrefix(gateway, "http://"))
	prometheus, err := child.Start(exec.Command("prometheus", "--config.file", rig.File(t, "prometheus.yaml", config), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", addr))
	rig.Must(t, err)
	defer prometheus.Kill()
	query := func(expression string) (int, string) {
		return rig.Get("http://"+addr+"/api/v1/query?query="+url.QueryEscape(expression), "")
	}

	for _, file := range []string{rules, dashboard} {
		text, err := os.ReadFile(file)
		rig.Must(t, err)
		for _, name := range regexp.MustCompile(`\b(doomstop|process)_[a-z_]+`).FindAllString(string(text), -1) {
			rig.Eventually(t, name, func() bool { _, body := query(name); return strings.Contains(body, `"value"`) })
		}
		for _, m := range regexp.MustCompile(`"expr": ("(?:[^"\\]|\\.)*")`).FindAllSubmatch(text, -1) {
			var expression string
			rig.Must(t, json.Unmarshal(m[1], &expression))
			if status, body := query(regexp.MustCompile(`\$__\w+`).ReplaceAllString(expression, "1m")); status != 200 {
				t.Errorf("%s: %s", expression, body)
			}
		}
	}
	if _, metrics := rig.Get(target+"/metrics", ""); strings.Contains(metrics, "onerror") {
		t.Error("a label holds an agent's text")
	}
}
