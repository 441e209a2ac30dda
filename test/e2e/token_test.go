package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

func TestAProcessorOutlivesItsTokensUnderLoad(t *testing.T) {
	if !broker.Secure() || broker.Apache.TokenURL == "" {
		t.Skip("needs DOOMSTOP_TEST_BROKER=apache-managed")
	}
	w := newWorld(t)
	w.start("")
	sessions := 0
	for end := time.Now().Add(3 * kafka.TokenLife); time.Now().Before(end); sessions++ {
		session := fmt.Sprint("s", sessions)
		w.Publish(loop(session, 1, 6)...)
		w.AwaitCommand("the stop of "+session, func(c *events.Command) bool { return c.SessionID == session && c.Action == events.Stop })
	}
	w.expect(fmt.Sprint("s", sessions-1), ladder)
	rig.Contains(t, w.Run("replay", "--verify"), "0 differences")
	t.Logf("%d sessions were stopped", sessions)

	wrong := append(w.Env("auditor"), "DOOMSTOP_OAUTH_CLIENT_SECRET=hunter2")
	rig.Start(t, wrong, "tail", "--no-follow").Fails("cannot get an OAuth token", "401")
	refused := append(w.Env("auditor"), "DOOMSTOP_OAUTH_TOKEN_URL=", "DOOMSTOP_OAUTH_COMMAND=echo nonsense")
	rig.Start(t, refused, "tail", "--no-follow").Fails("refused the OAuth token")
}
