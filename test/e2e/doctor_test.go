package e2e_test

import (
	"syscall"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/rig"
)

func diagnoses(t *testing.T, doctor *rig.Process, phrases ...string) {
	t.Helper()
	doctor.Fails("1 check failed")
	rig.Contains(t, doctor.Stdout(), phrases...)
}

func TestTheDoctorGetsItsBlock(t *testing.T) {
	w := newWorld(t)
	diagnoses(t, w.Start("doctor"), "failed   policy", "doomstop policy apply", "skipped  loop        mend policy first")
	w.Run("policy", "apply", rig.File(t, "policy.yaml", "tenants: {trial: {enforce: false}, free: {tools: {'*': {loop_key: false}}}}"))
	diagnoses(t, w.Start("doctor"), "failed   processors", "Start `doomstop run`")

	processor := w.start("")
	processor.URL()
	patient := []string{"doctor", "--timeout", rig.Patience.String()}
	rig.Contains(t, w.Run(patient...), "ok       brokers", "ok       acls", "the list in force is of 20", "1 processor;", "got its block at attempt 3")
	rig.Contains(t, w.Run(append(patient, "--tenant", "trial", "--format", "json")...), `"check":"loop","status":"warning"`, "enforce: true")
	diagnoses(t, w.Start(append(patient, "--tenant", "free")...), "never blocked", "doomstop policy show")
	for _, role := range topics.Roles(w.Topics) {
		rig.Contains(t, rig.Start(t, w.Env(role.Name), append(patient, "--role", role.Name)...).Succeeds(), "all that the role "+role.Name+" needs")
	}
	w.Settle()
	if _, alerts := w.Control(); len(alerts) > 0 {
		t.Errorf("the doctor raised %+v", alerts[0])
	}

	processor.Signal(syscall.SIGSTOP)
	diagnoses(t, rig.Start(t, w.Env("runtime"), "doctor", "--role", "runtime", "--timeout", "500ms"), "partition 0", "no answer came in 500ms", "processors' logs")
}

func TestTheDoctorNamesWhatIsWrongWithACluster(t *testing.T) {
	w := newWorld(t)
	addr, err := child.FreeAddr()
	rig.Must(t, err)
	diagnoses(t, rig.Start(t, nil, "doctor", "--brokers", addr), "failed   brokers", "unreachable", "Check --brokers")
	if broker.Secure() {
		diagnoses(t, rig.Start(t, w.Env("auditor"), "doctor", "--role", "processor"),
			"lacks Write and DescribeConfigs on topic "+w.Topics.Events, "Read on group "+w.Topics.SessionGroup, "topics plan")
	}
	w.DeleteTopic(w.Topics.Admin)
	diagnoses(t, w.Start("doctor"), "failed   topics", w.Topics.Admin+": no such topic")
	w.CreateTopic(w.Topics.Admin, 1, map[string]string{"retention.ms": "1000"})
	diagnoses(t, w.Start("doctor"), "has retention.ms=1000", "Set it to -1")
}
