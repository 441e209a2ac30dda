package main

import (
	"cmp"
	"context"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// writeWait bounds how long a change of policy, prices or topics is retried.
const writeWait = time.Minute

// putInForce records a policy or a price list. It returns "now", or "already" if that changed nothing.
func (f brokerFlags) putInForce(ctx context.Context, env *environment, apply func(context.Context, *admin.Log) (changed bool, err error)) (string, error) {
	cluster, err := f.connect(ctx, env.Log)
	if err != nil {
		return "", err
	}
	defer cluster.Close()
	ctx, cancel := context.WithTimeout(ctx, writeWait)
	defer cancel()
	if err := topics.Ensure(ctx, cluster, topics.Layout{}); err != nil {
		return "", err
	}
	changed, err := apply(ctx, admin.New(cluster, cluster.Topics, env.Log))
	if changed {
		return "now", err
	}
	return "already", err
}

// byFlag and whyFlag are recorded with every action.
type byFlag struct {
	By string `placeholder:"NAME" help:"Who is acting (default: user@host)."`
}

type whyFlag struct {
	byFlag
	Why string `required:"" placeholder:"TEXT" help:"The reason, for the record."`
}

func (f byFlag) who() string { return cmp.Or(f.By, whoami()) }

func whoami() string {
	name := "unknown"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return strings.TrimSuffix(name+"@"+host, "@")
}

func (f whyFlag) actor() ops.Actor { return ops.Actor{By: f.who(), Why: f.Why} }

// operate connects to an installation, and passes it to act.
func (f brokerFlags) operate(ctx context.Context, env *environment, act func(*ops.Service) error) error {
	cluster, log, err := f.installation(ctx, env)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return act(ops.New(cluster, log, env.Log))
}
