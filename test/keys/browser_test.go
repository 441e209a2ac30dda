package keys_test

import (
	"strings"
	"testing"

	"github.com/doomstop/doomstop/test/browser"
	"github.com/doomstop/doomstop/test/rig"
)

func TestAnAdminMakesAndRevokesAKeyInABrowser(t *testing.T) {
	b := browser.Start(t)
	t.Parallel()
	w := newWorld(t, broker)
	admin, _ := w.made(`"tenant":"acme","role":"admin","name":"<img src=x>"`)
	w.made(`"tenant":"acme","key_id":"` + strings.Repeat("long", 60) + `","expires_at":"30d","models":["claude-*","gpt-5-mini"],"unattended":true`)
	fits := func(name string) {
		for _, screen := range []browser.Screen{browser.Screens()[2], browser.Screens()[0]} {
			b.Use(screen)
			b.Fits()
			b.Screenshot(name + "-" + screen.Name)
		}
	}
	fill := func(keys string) {
		rig.Eventually(t, "a field to have the focus", func() bool { return b.Eval(`document.activeElement.name`) == "why" })
		b.Type(keys)
	}

	b.Open(strings.Replace(w.processor.url, "//", "//me:"+admin+"@", 1) + "/new-key")
	fits("new-key")
	fill("a new laptop\talice\tAlice\t\t20\td\tEurope/Berlin\r")
	b.Shows("Copy the secret now", "$20.00 daily Europe/Berlin")
	secret := b.Eval(`document.getElementById("secret").value`)
	w.api(secret, "GET /v1/spend", "").is(t, 200)

	b.Eval(`document.querySelector("main a[href=keys]").click()`)
	b.Shows("3 keys", "acme / alice", "a new laptop")
	fits("keys")
	b.Eval(`document.querySelector(".act a").click()`)
	b.Shows("Revoke this key?", "acme / alice")
	fill("it was stolen\r")
	b.Shows("The key is revoked", "2 keys")
	w.api(secret, "GET /v1/spend", "").is(t, 401)
}
