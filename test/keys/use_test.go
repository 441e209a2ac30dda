package keys_test

import (
	"bufio"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	doomstop "github.com/doomstop/doomstop/clients/go"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/test/rig"
)

func TestKeysInUse(t *testing.T) {
	t.Parallel()
	w := newWorld(t, broker, "--policy", rig.File(t, "policy.yaml", "budgets: [{key_id: capped, limit_usd: 1}]"))
	gateway := w.gateway()

	t.Run("a bound key charges and sees only its key id", func(t *testing.T) {
		alice, _ := w.made(`"tenant":"acme","key_id":"alice"`)
		bob, _ := w.made(`"tenant":"acme","key_id":"bob"`)
		w.api(bob, "POST /v1/events", loop("", "shared-id", "bobs-tool")).is(t, 200)
		w.api(alice, "POST /v1/events", `{"type":"usage","step":100,"session_id":"a","key_id":"bob","cost_usd":50}`).is(t, 403, "bound")
		w.api(alice, "POST /v1/events", `{"type":"usage","step":100,"session_id":"a","cost_usd":3}`).is(t, 200)
		w.api(alice, "POST /v1/traces", acmeSpan).is(t, 200) // $2, and it names carol
		w.Settle()
		spend := w.api(w.operator, "GET /v1/spend?tenant=acme&by=key", "").is(t, 200)
		rig.Equal(t, spend.get(`spend.#(key_id=="alice").spent_usd`)+" "+spend.get(`spend.#(key_id=="bob").spent_usd`)+" "+spend.get("spend.#"), "5 6 2")
		w.api(alice, "GET /v1/spend?key_id=bob", "").is(t, 403)
		w.api(bob, "GET /v1/sessions/shared-id", "").is(t, 200, "bobs-tool")

		// Sending to a colleague's session shows that it is stopped, and nothing of why.
		seen := w.api(alice, "POST /v1/events?wait_ms=30000", `{"type":"ping","session_id":"shared-id"}`).is(t, 200, `"action":"stop"`).body
		w.api(alice, "POST /v1/events", `{"type":"usage","step":100,"session_id":"shared-id","cost_usd":1}`).is(t, 200)
		w.Settle()
		seen += w.api(alice, "GET /v1/sessions/shared-id", "").is(t, 404).body
		seen += w.api(alice, "GET /session?id=shared-id", "").is(t, 404).body
		seen += w.api(alice, "GET /v1/sessions?state=all", "").is(t, 200, `"session_id":"a"`).body
		bySession := w.api(alice, "GET /v1/spend?by=session", "").is(t, 200)
		if cost := gjson.Get(bySession.body, `spend.#(session_id=="shared-id").spent_usd`); cost.Float() > 1 {
			t.Errorf("alice sees what bob spent: %s", bySession.body)
		}
		seen += commandsUntilReady(t, w, alice, "cursor=0")
		seen += commandsUntilReady(t, w, alice, "session_id=shared-id&cursor=0")
		if strings.Contains(seen, "bob") {
			t.Errorf("alice sees what is bob's: %s", seen)
		}
		rig.Contains(t, commandsUntilReady(t, w, bob, "cursor=0"), "bobs-tool")
	})

	t.Run("a key calls only its models", func(t *testing.T) {
		secret, _ := w.made(`"key_id":"small","models":["gpt-*-mini","claude-*"]`)
		send(t, gateway.url, secret, chatRoute, chat("gpt-5-mini")).is(t, 200)
		gateway.ask(secret).is(t, 403, "gpt-4.1", "claude-*")
		withFallback := strings.Replace(chat("gpt-5-mini"), "{", `{"models":["gpt-4.1"],`, 1)
		send(t, gateway.url, secret, chatRoute, withFallback).is(t, 403)
		rig.Equal(t, billFor(w.model, "gpt-4.1"), 0)
	})

	t.Run("a key's own limit does not lift the policy's", func(t *testing.T) {
		for keyID, limit := range map[string]string{"capped": "100", "own": "1"} {
			secret, _ := w.made(`"key_id":"` + keyID + `","limit_reset":"daily","timezone":"Asia/Kolkata","limit_usd":` + limit)
			w.api(secret, "POST /v1/events", `{"type":"usage","step":100,"session_id":"`+keyID+`","cost_usd":2}`).is(t, 200)
			w.AwaitCommand("a stop", func(c *events.Command) bool { return c.Action == events.Stop && c.KeyID == keyID })
			rig.Eventually(t, "the gateway to refuse", func() bool { return gateway.ask(secret).status == 402 })
		}
	})

	t.Run("a client and a hook that know only the secret obey its key's stop", func(t *testing.T) {
		secret, _ := w.made(`"tenant":"hooli","key_id":"spent","limit_usd":1`)
		w.api(secret, "POST /v1/events", `{"type":"usage","step":1,"session_id":"earlier","cost_usd":2}`).is(t, 200)
		client, err := doomstop.New(doomstop.Config{URL: w.processor.url, Token: secret})
		rig.Must(t, err)
		defer client.Close(rig.Context(t))
		rig.Eventually(t, "the client to be stopped", func() bool {
			session := client.Session(doomstop.SessionOptions{})
			defer session.End()
			_, _ = session.Step(rig.Context(t))
			return session.Stopped() != nil
		})

		rig.Eventually(t, "the hook to refuse", func() bool {
			hook := exec.CommandContext(rig.Context(t), rig.Binary(t), "hook", "claude-code", "--url", w.processor.url, "--hook-dir", t.TempDir())
			hook.Env = []string{"DOOMSTOP_TOKEN=" + secret}
			hook.Stdin = strings.NewReader(`{"hook_event_name":"PreToolUse","session_id":"hooked","tool_name":"Bash","tool_use_id":"1","tool_input":{}}`)
			answer, err := hook.Output()
			rig.Must(t, err)
			return strings.Contains(string(answer), "the key spent")
		})
	})

	t.Run("no turn of an unattended key is a person's", func(t *testing.T) {
		secret, _ := w.made(`"key_id":"cron","unattended":true`)
		w.api(secret, "POST /v1/events", `{"type":"turn","session_id":"night","source":"human"}`).is(t, 200)
		var sources []events.Source
		w.Each(w.Topics.Events, stream.Home("night", 2), func(r *stream.Record) {
			if e, err := events.Decode(r.Value); err == nil && e.SessionID == "night" && e.Type == events.Turn {
				sources = append(sources, e.Source)
			}
		})
		rig.Equal(t, sources, []events.Source{events.Agent})
	})

	t.Run("a stream ends with its key", func(t *testing.T) {
		secret, id := w.made(`"key_id":"listener"`)
		response, err := open(t, w.processor.url, secret, "GET /v1/commands", "")
		rig.Must(t, err)
		defer response.Body.Close()
		rig.Equal(t, response.StatusCode, 200)
		w.Run("key", "revoke", id, "--why", "done")
		_, err = io.ReadAll(response.Body)
		rig.Must(t, err)
	})

	t.Run("an admin keeps to its tenant", func(t *testing.T) {
		admin, _ := w.made(`"tenant":"initech","role":"admin","name":"peter"`)
		_, foreign := w.made(`"tenant":"acme"`)
		w.api(admin, "POST /v1/keys", "why=x&role=operator").is(t, 403)
		w.api(admin, "POST /v1/keys/"+foreign+"/revoke", "why=x").is(t, 404)
		w.api(admin, "POST /v1/keys", "why=x&key_id=k").is(t, 200, `"tenant":"initech"`, `"by":"peter"`)
		rig.Equal(t, w.api(admin, "GET /v1/keys", "").get("total"), "2")
	})

	t.Run("a repeated request makes no second key", func(t *testing.T) {
		first := w.api(w.operator, "POST /v1/keys", "why=x&tenant=once", "Idempotency-Key", "1").is(t, 200)
		w.api(w.operator, "POST /v1/keys", "why=x&tenant=once", "Idempotency-Key", "1").is(t, 409, first.get("id"))
		rig.Equal(t, w.api(w.operator, "GET /v1/keys?tenant=once", "").get("total"), "1")
	})

	t.Run("pages hold each key once", func(t *testing.T) {
		left := map[string]bool{}
		for range 5 {
			_, id := w.made(`"tenant":"paged"`)
			left[id] = true
		}
		for cursor, pages := "", 0; pages == 0 || cursor != ""; pages++ {
			page := w.api(w.operator, "GET /v1/keys?tenant=paged&limit=2&cursor="+cursor, "").is(t, 200)
			for _, id := range gjson.Get(page.body, "keys.#.id").Array() {
				rig.Equal(t, left[id.Str], true)
				delete(left, id.Str)
			}
			cursor = page.get("next")
		}
		rig.Equal(t, len(left), 0)
	})

	t.Run("a mistake makes no key", func(t *testing.T) {
		for fields, want := range map[string]string{
			"why=":                                       "why",
			"why=" + w.operator:                          "secret",
			"name=" + w.operator:                         "secret",
			"role=root":                                  "role",
			"role=operator":                              "every tenant",
			"role=admin&key_id=k":                        "only an agent's",
			"key_id=eng-*":                               "*",
			"key_id=a%0Ab":                               "one line",
			"key_id=" + strings.Repeat("k", 257):         "256",
			"limit_usd=1":                                "key_id",
			"key_id=k&limit_usd=-1":                      "limit_usd",
			"key_id=k&limit_reset=daily":                 "limit_usd",
			"key_id=k&limit_usd=1&limit_reset=hourly":    "limit_reset",
			"key_id=k&limit_usd=1&timezone=Mars/Olympus": "Europe/Berlin",
			"key_id=k&limit=1":                           "no parameter",
			"key_id=k&models=a,,b":                       "empty",
			"models=a":                                   "key_id",
			"expires_at=2020-01-01":                      "passed",
			"expires_at=-5m":                             "expires_at",
			"expires_at=0001-01-01":                      "expir",
		} {
			if !strings.HasPrefix(fields, "why") {
				fields += "&why=x"
			}
			got := w.api(w.operator, "POST /v1/keys", "tenant=mistaken&"+fields).is(t, 400, want)
			rig.Equal(t, keys.HoldsSecret(got.body), false)
		}
		rig.Equal(t, w.api(w.operator, "GET /v1/keys?all=true&tenant=mistaken", "").get("total"), "0")
	})

	t.Run("the console makes, limits, lists and revokes", func(t *testing.T) {
		w.api(w.operator, "POST /new-key", "why=%3Cb%3Ekept&key_id=web&limit_usd=lots").is(t, 400, "&lt;b&gt;kept", `value="web"`)
		shown := w.api(w.operator, "POST /new-key", "why=%3Cb%3Enew&tenant=web&key_id=%3Ci%3Eweb&limit_usd=5&limit_reset=weekly&timezone=&models=&expires_at=30d").is(t, 200, "$5.00 weekly")
		secret := regexp.MustCompile(`id="secret" value="(\w+)"`).FindStringSubmatch(shown.body)[1]
		gateway.ask(secret).is(t, 200)
		w.api(w.operator, "GET /keys?tenant=web", "").is(t, 200, "&lt;i&gt;web", "&lt;b&gt;new", "limit_usd=5&amp;")
		w.api(w.operator, "POST /limit-key?tenant=web&key_id=%3Ci%3Eweb&limit_usd=5", "why=x&limit_usd=5&none=true").is(t, 303)
		w.api(w.operator, "GET /keys?tenant=web", "").is(t, 200, "Set one")
		w.api(w.operator, "POST /revoke-key?id="+keys.Digest(secret)[:16], "why=over").is(t, 303)
		w.api(w.operator, "GET /keys?tenant=web&all=true", "").is(t, 200, "root: over")
		w.api(secret, "GET /v1/spend", "").is(t, 401, "revoked")
	})
}

// commandsUntilReady returns what a stream of commands has to say of the past.
func commandsUntilReady(t *testing.T, w *world, secret, query string) string {
	response, err := open(t, w.processor.url, secret, "GET /v1/commands?"+query, "")
	rig.Must(t, err)
	defer response.Body.Close()
	rig.Equal(t, response.StatusCode, 200)
	var said strings.Builder
	for lines := bufio.NewScanner(response.Body); lines.Scan() && lines.Text() != "event: ready"; {
		said.WriteString(lines.Text())
	}
	return said.String()
}
