package fault_test

import (
	"os"
	"syscall"
	"time"

	"github.com/doomstop/doomstop/test/network"
	"github.com/doomstop/doomstop/test/rig"
)

// jump is how wrong a clock becomes. It is enough to show another day in every time zone.
const jump = 25 * time.Hour

// A harm is done to one machine, and returns how to undo it, or nil.
type harm func(*machine) (undo func())

func kill(m *machine) func() {
	m.Kill()
	return m.start
}

func wipe(m *machine) func() {
	m.Kill()
	rig.Must(m.f.t, os.RemoveAll(m.dir))
	return m.start
}

func stop(m *machine) func() {
	m.Stop()
	return m.start
}

func pause(m *machine) func() {
	m.Signal(syscall.SIGSTOP)
	return func() { m.Signal(syscall.SIGCONT) }
}

func part(parting network.Parting) harm {
	return func(m *machine) func() {
		m.link.Part(parting)
		return func() {
			rig.Eventually(m.f.t, "the link to hold something up", func() bool { return m.link.Held() > 0 })
			m.link.Heal()
		}
	}
}

func hang(m *machine) func() {
	m.link.Forget()
	return nil
}

func shift(by time.Duration) harm {
	return func(m *machine) func() {
		m.clock.Shift(by)
		return func() { m.clock.Shift(0) }
	}
}

func fillGatewayDisk(m *machine) func() {
	free := m.f.fillDisk(m.PID())
	return func() {
		m.AwaitLog("cannot write the journal")
		free()
	}
}

func fillProcessorDisk(m *machine) func() {
	m.f.fillDisk(m.PID())
	return func() {
		m.Signal(syscall.SIGTERM) // it may not have had to write yet
		m.Fails("is full")
		m.start()
	}
}

func onGateway(name string, ends stage, h harm) fault {
	strike := func(f *fleet, r *round, victim int) func() { return h(f.gateways.machines[victim]) }
	return fault{struck: "gateway", name: name, ends: ends, strike: strike}
}

func onProcessor(name string, ends stage, h harm) fault {
	strike := func(f *fleet, r *round, victim int) func() { return h(f.processors[victim]) }
	return fault{struck: "processor", name: name, ends: ends, strike: strike}
}

// gatewayFaults returns the faults of one round after another.
func gatewayFaults() [][]fault {
	killed := onGateway("killed", atOnce, kill)
	killed.forgets = true
	wiped := onGateway("killed and wiped", atOnce, wipe)
	wiped.forgets = true
	var (
		paused = onGateway("paused", caughtUp, pause)
		parted = onGateway("parted from Kafka", caughtUp, part(network.Everything()))
		deaf   = onGateway("deaf to Kafka", caughtUp, part(network.Replies()))
		hung   = onGateway("connections hang", atOnce, hang)
		full   = onGateway("disk full", caughtUp, fillGatewayDisk)
		ahead  = onGateway("clock ahead", drained, shift(jump))
		behind = onGateway("clock behind", drained, shift(-jump))
	)
	return [][]fault{
		{wiped, killed, paused}, {parted, deaf, ahead}, {killed, paused, behind}, {full, hung, parted}, {killed, killed, killed},
		{ahead, behind, full}, {killed, wiped, deaf},
	}
}

// processorFaults leaves one processor able to work in each round, if only after a while. One whose
// disk is full does not count, since it exits.
func processorFaults() [][]fault {
	var (
		killed        = onProcessor("killed", caughtUp, kill)
		wiped         = onProcessor("killed and wiped", atOnce, wipe)
		restarted     = onProcessor("leaves and joins", atOnce, stop)
		paused        = onProcessor("paused", caughtUp, pause)
		parted        = onProcessor("parted from Kafka", caughtUp, part(network.Everything()))
		deaf          = onProcessor("deaf to Kafka", caughtUp, part(network.Replies()))
		noCoordinator = onProcessor("parted from its coordinator", caughtUp, part(network.Coordinator()))
		noLeaders     = onProcessor("parted from its leaders", afterAWhile, part(network.Leaders()))
		hung          = onProcessor("connections hang", atOnce, hang)
		full          = onProcessor("disk full", caughtUp, fillProcessorDisk)
		ahead         = onProcessor("clock ahead", drained, shift(jump))
		behind        = onProcessor("clock behind", drained, shift(-jump))
	)
	return [][]fault{
		{restarted, noCoordinator, ahead}, {wiped, deaf, behind}, {paused, full}, {killed, noLeaders, hung}, {parted, wiped},
		{killed, paused, ahead}, {noCoordinator, full}, {restarted, killed, behind},
	}
}

// brokerFaults has rounds without any, in which the time to catch up is doomstop's alone.
func brokerFaults() [][]fault {
	onLeader := func(name string, ends stage, h func(f *fleet, broker int) func()) fault {
		strike := func(f *fleet, r *round, _ int) func() {
			led := []string{f.Topics.Totals, f.Topics.Events, f.Topics.Control, f.Topics.SessionChangelog, f.Topics.Balances}
			return h(f, f.leader(led[r.number/8%len(led)]))
		}
		return fault{struck: "broker", name: name, ends: ends, strike: strike}
	}
	killed := onLeader("leader killed", caughtUp, func(f *fleet, broker int) func() {
		f.Broker.Apache.Kill(broker)
		return f.restartBrokers
	})
	full := onLeader("disk full", caughtUp, func(f *fleet, broker int) func() {
		f.fillDisk(f.Broker.Apache.PID(broker))
		return func() { f.reboot(broker) }
	})
	behind := onLeader("clock behind", drained, func(f *fleet, broker int) func() {
		broker = f.passOverController(broker)
		f.brokerClocks[broker].Shift(-jump)
		return func() { f.brokerClocks[broker].Shift(0) }
	})
	ahead := onLeader("clock ahead", drained, func(f *fleet, broker int) func() {
		broker = f.passOverController(broker)
		f.brokerClocks[broker].Shift(jump)
		return func() {
			f.brokerClocks[broker].Shift(0)
			f.reboot(broker) // Kafka's own timers would stand still until the clock had caught up
		}
	})
	all := fault{struck: "broker", name: "all killed", ends: atOnce, strike: func(f *fleet, _ *round, _ int) func() {
		for broker := range f.brokerClocks {
			f.Broker.Apache.Kill(broker)
		}
		return f.restartBrokers
	}}
	return [][]fault{{behind}, {killed}, {ahead}, {full}, {all}, nil, nil, nil, nil, nil, nil}
}

func topicFaults() [][]fault {
	deleted := func(name string) fault {
		return fault{struck: "topic", name: name + " deleted", strike: func(f *fleet, _ *round, _ int) func() {
			f.deleteTopic(f.Prefix + "." + name)
			return nil
		}}
	}
	return [][]fault{{deleted("stops")}, {deleted("spend")}, {deleted("balances")}, {deleted("alerts")}, nil, nil}
}

// agentFaults change the events of their round, so the offline fold has them too.
func agentFaults() [][]fault {
	return [][]fault{
		nil, {{struck: "agent", name: "clock ahead", agentShift: jump}},
		nil, {{struck: "agent", name: "clock behind", agentShift: -jump}},
	}
}
