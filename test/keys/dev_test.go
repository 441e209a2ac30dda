package keys_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// startDev starts `doomstop dev` with a gateway and no file. Run runs another command against it.
func startDev(t *testing.T) (provider *model.Model, gateway, api string, run func(args ...string) string) {
	provider = startModel(t, "the-providers-key")
	var addresses [3]string
	for i := range addresses {
		var err error
		addresses[i], err = child.FreeAddr()
		rig.Must(t, err)
	}
	kafka := addresses[0]
	gateway = "http://" + addresses[1]
	api = "http://" + addresses[2]
	dev := rig.Start(t, []string{"DOOMSTOP_UPSTREAM_KEY=the-providers-key"},
		"dev", "--upstream", provider.URL+"/v1", "--kafka-listen", kafka, "--gateway-listen", addresses[1], "--http", addresses[2])
	dev.URL()
	return provider, gateway, api, func(args ...string) string {
		return strings.TrimSpace(rig.Start(t, nil, append(args, "--brokers", kafka)...).Succeeds())
	}
}

func TestTwoCommandsGiveAnAgentAHardBudget(t *testing.T) {
	t.Parallel()
	provider, gateway, api, run := startDev(t)
	secret := run("key", "create", "--key-id", "me", "--limit-usd", "0.20", "--why", "trial")

	drain := func() reply {
		for range 200 {
			if got := send(t, gateway, secret, chatRoute, chat("gpt-4.1")); got.status != http.StatusOK {
				return got
			}
		}
		return reply{body: "it was never refused"}
	}
	drain().is(t, 402)
	expectUsed(t, provider.Bill(), events.Dollar/5)
	rig.Contains(t, run("budget", "show"), "me", "$0.20")

	// A second secret brings no new credit, and a higher limit does.
	secret = run("key", "create", "--key-id", "me", "--why", "rotation")
	drain().is(t, 402)
	expectUsed(t, provider.Bill(), events.Dollar/5)
	run("key", "limit", "--key-id", "me", "--limit-usd", "0.40", "--why", "more work")
	works := func() bool { return send(t, gateway, secret, chatRoute, chat("gpt-4.1")).status == http.StatusOK }
	rig.Eventually(t, "the new limit", works)
	drain().is(t, 402)
	expectUsed(t, provider.Bill(), 2*events.Dollar/5)
	run("key", "limit", "--key-id", "me", "--none", "--why", "trusted")
	rig.Eventually(t, "the limit to go", works)

	// This server needs no key, and still holds a caller to the one that it sends.
	send(t, api, secret, "GET /v1/keys", "").is(t, 403)
	run("key", "revoke", secret, "--why", "it leaked")
	rig.Eventually(t, "the revocation", func() bool { return send(t, api, secret, "GET /v1/spend", "").status == 401 })
	send(t, api, "", "GET /v1/keys?all=true", "").is(t, 200, "it leaked")
}

func TestClaudeCodeWorksWithAURLAndAKeyUntilItsLimit(t *testing.T) {
	rig.Need(t, "npm")
	t.Parallel()
	provider, gateway, _, run := startDev(t)
	secret := run("key", "create", "--key-id", "me", "--limit-usd", "5", "--limit-reset", "daily", "--why", "trial")
	claude := programs.ClaudeCode(t, programs.Endpoint{URL: gateway, Key: secret})
	rig.Contains(t, claude.Run("Hi").Succeeds(), "Done.")

	bill := provider.Bill()
	run("key", "limit", "--key-id", "me", "--limit-usd", "0", "--why", "enough")
	rig.Eventually(t, "the new limit", func() bool { return send(t, gateway, secret, chatRoute, chat("unknown")).status == 402 })
	rig.Contains(t, claude.Run("Hi").String(), "doomstop", "limit")
	rig.Equal(t, provider.Bill(), bill)
}
