package upgrade_test

import (
	"testing"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

func TestTheDoctorIsRightAtEachStepOfAnUpgrade(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		w := newWorld(t, r, rig.StartBroker)
		doctor := func(phrases ...string) {
			t.Helper()
			rig.Contains(t, w.Run("doctor", "--timeout", rig.Patience.String()), append(phrases, "ok       loop")...)
		}
		old := w.oldProcessor(t.TempDir())
		old.URL()
		doctor("this release also needs", w.Topics.Questions, "under an earlier release")

		w.Processor(t.TempDir()).URL()
		doctor("under an earlier release", "1 processor;", "stand by", "skipped  outputs")

		old.Stop()
		w.Settle()
		doctor("ok       policy", "ok       outputs")
		w.Each(w.Topics.Dead, 0, func(record *stream.Record) { t.Errorf("the doctor left a dead letter: %s", record.Value) })
	})
}
