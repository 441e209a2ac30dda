package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/ops/doctor"
	"github.com/doomstop/doomstop/processor/words"
)

type doctorCmd struct {
	Role    string        `default:"operator" enum:"operator,processor,gateway,runtime,auditor" help:"The role whose ACLs this Kafka user should have: ${enum}."`
	Tenant  string        `default:"doomstop-doctor" placeholder:"NAME" help:"The tenant of the test session, whose policy is tried (default: ${default})."`
	Timeout time.Duration `default:"15s" help:"How long to wait for each answer from a processor."`
	formatFlag
	brokerFlags
}

func (*doctorCmd) Help() string {
	return examples("It changes nothing, except that it publishes one short test session. It exits with 1 if a check fails.",
		"doomstop doctor --brokers kafka:9092", "doomstop doctor --role gateway --sasl-user gateway")
}

func (c *doctorCmd) Run(ctx context.Context, env *environment) error {
	config, err := c.config(env.Log)
	if err != nil {
		return err
	}
	cluster := stream.Open(config)
	defer cluster.Close()
	roles := topics.Roles(cluster.Topics)
	role := roles[slices.IndexFunc(roles, func(r topics.Role) bool { return r.Name == c.Role })]
	d := doctor.Doctor{Cluster: cluster, Role: role, Tenant: c.Tenant, Patience: c.Timeout, Now: time.Now()}
	failed := 0
	err = d.Examine(ctx, func(f doctor.Finding) error {
		if f.Status == doctor.Failed {
			failed++
		}
		return c.print(env, f)
	})
	if err == nil && failed > 0 {
		return fmt.Errorf("%s failed", words.Plural(failed, "check"))
	}
	return err
}

func (c *doctorCmd) print(env *environment, f doctor.Finding) error {
	if c.json() {
		return printJSON(env.Stdout, kinded[doctor.Finding]{"check", f})
	}
	status, check := string(f.Status), f.Check
	for line := range strings.Lines(strings.TrimSpace(f.Detail + "\n" + f.Remedy)) {
		if _, err := fmt.Fprintf(env.Stdout, "%-8s %-11s %s\n", status, check, events.Printable(strings.TrimSpace(line))); err != nil {
			return err
		}
		status, check = "", ""
	}
	return nil
}
