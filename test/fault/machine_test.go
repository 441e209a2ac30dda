package fault_test

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/test/clock"
	"github.com/doomstop/doomstop/test/network"
	"github.com/doomstop/doomstop/test/rig"
)

// A machine runs a processor or a gateway, with a disk, a clock and a way to Kafka of its own.
type machine struct {
	*rig.Process
	f     *fleet
	args  []string
	dir   string
	clock *clock.Clock
	link  *network.Link
}

func (f *fleet) startMachine(args ...string) *machine {
	m := &machine{f: f, dir: f.t.TempDir(), clock: clock.New(f.t), link: network.ToKafka(f.t, f.Broker.Addrs)}
	m.args = append(args, "--data-dir", m.dir)
	m.start()
	return m
}

func (m *machine) start() {
	brokers := "DOOMSTOP_BROKERS=" + strings.Join(m.link.Addrs, ",")
	env := slices.Concat(m.f.Env(""), m.clock.Env, []string{brokers})
	m.Process = rig.StartBinary(m.f.t, m.f.binary, env, m.args...)
}

// fillDisk makes every write of a process to a file fail, until the function that it returns is called.
func (f *fleet) fillDisk(pid int) (free func()) {
	limitFiles := func(bytes string) {
		if output, err := exec.Command("prlimit", "--pid", strconv.Itoa(pid), "--fsize="+bytes+":").CombinedOutput(); err != nil {
			f.t.Fatalf("prlimit: %v: %s", err, output)
		}
	}
	limitFiles("0")
	return func() { limitFiles("unlimited") }
}
