package alerts_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/rig"
)

const resolveTimeout = 2 * time.Second

type shownAlert struct {
	Labels    map[string]string `json:"labels"`
	UpdatedAt time.Time         `json:"updatedAt"`
	EndsAt    time.Time         `json:"endsAt"`
}

// startAlertmanager returns its URL, and a function that waits until its active alerts pass a check.
func startAlertmanager(t *testing.T) (string, func(what string, check func([]shownAlert) bool) []shownAlert) {
	rig.Need(t, "prometheus-alertmanager")
	addr, err := child.FreeAddr()
	rig.Must(t, err)
	config := rig.File(t, "alertmanager.yaml", fmt.Sprintf("global: {resolve_timeout: %s}\nroute: {receiver: nobody}\nreceivers: [{name: nobody}]\n", resolveTimeout))
	process, err := child.Start(exec.Command("prometheus-alertmanager",
		"--config.file", config, "--storage.path", t.TempDir(), "--web.listen-address", addr, "--cluster.listen-address="))
	rig.Must(t, err)
	t.Cleanup(process.Kill)
	return "http://" + addr, func(what string, check func([]shownAlert) bool) (shown []shownAlert) {
		t.Helper()
		rig.Eventually(t, what, func() bool {
			response, err := http.Get("http://" + addr + "/api/v2/alerts")
			if err != nil {
				return false
			}
			defer response.Body.Close()
			return json.UnmarshalRead(response.Body, &shown) == nil && check(shown)
		})
		return shown
	}
}

func TestAlertmanagerShowsAnAlertUntilItResolves(t *testing.T) {
	url, await := startAlertmanager(t)
	r, dir := rig.New(t), t.TempDir()
	start := func(resend string) *rig.Process {
		return r.Processor(dir, "--policy", rig.File(t, "policy.yaml", "budgets: [{key_id: k1, limit_usd: 1}]"),
			"--receivers", rig.File(t, "receivers.yaml", fmt.Sprintf(
				"receivers: [{name: am, type: alertmanager, all_tenants: true, url: %q, resend: %s}]", url, resend)))
	}

	processor := start("1s")
	r.Publish(`{"type":"usage","tenant":"acme","key_id":"k1","session_id":"s1","step":1,"cost_usd":2}`)
	first := await("the alert to fire", func(shown []shownAlert) bool { return len(shown) == 1 })[0]
	if l := first.Labels; l["alertname"] != "budget_exhausted" || l["tenant"] != "acme" || l["key_id"] != "k1" {
		t.Fatalf("labels %v", l)
	}
	await("it to outlive the resolve timeout and its first endsAt", func(shown []shownAlert) bool {
		return len(shown) == 1 && shown[0].UpdatedAt.After(first.EndsAt) && shown[0].UpdatedAt.Sub(first.UpdatedAt) > resolveTimeout
	})

	// From here on the alert cannot expire while the test runs, so only a resolve removes it.
	processor.Stop()
	start("1h")
	await("a restarted processor to send it again", func(shown []shownAlert) bool {
		return len(shown) == 1 && time.Until(shown[0].EndsAt) > time.Hour
	})
	r.Run("policy", "apply", rig.File(t, "raised.yaml", "budgets: [{key_id: k1, limit_usd: 100}]"))
	await("the alert to resolve", func(shown []shownAlert) bool { return len(shown) == 0 })
}
