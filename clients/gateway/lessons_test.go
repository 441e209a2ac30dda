package gateway

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/doomstop/doomstop/events"
)

func TestALessonIsItsKeysAloneAndLeavesNothingOnceItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var learned lessons[int]
		quiet := events.Account{Tenant: "acme", KeyID: "quiet"}
		noisy := events.Account{Tenant: "acme", KeyID: "noisy"}
		about := topic{model: "m"}
		learned.add(quiet, about, 7)
		for n := range 2 * lessonsPerKey {
			learned.add(noisy, topic{model: fmt.Sprint(n)}, n)
		}
		if lesson, _ := learned.get(quiet, about); lesson != 7 {
			t.Errorf("another key's lessons left this one with %d", lesson)
		}
		if _, found := learned.get(noisy, about); found {
			t.Error("a key got another's lesson")
		}

		time.Sleep(lessonLife + time.Second)
		if _, found := learned.get(quiet, about); found {
			t.Error("a lesson outlived its hour")
		}
		learned.add(noisy, about, 1)
		if _, kept := learned.byKey.Load(quiet); kept {
			t.Error("a key with no lesson left still takes memory")
		}
	})
}
