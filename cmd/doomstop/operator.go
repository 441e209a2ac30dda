package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/ops"
)

const (
	// writeWait bounds how long an operator's action is retried.
	writeWait = time.Minute
	// foldWait covers the longest time between checkpoints.
	foldWait = 15 * time.Second
)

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

// submit records an action.
func (f whyFlag) submit(ctx context.Context, log *admin.Log, e admin.Entry) error {
	if strings.TrimSpace(f.Why) == "" {
		return errors.New("--why is empty; say why, for whoever reads the record")
	}
	ctx, cancel := context.WithTimeout(ctx, writeWait)
	defer cancel()
	e.By, e.Why = f.who(), f.Why
	return log.Submit(ctx, e)
}

// catchUp waits for the processors to fold all that has been published, and says so if they do not.
func catchUp(ctx context.Context, env *environment, cluster *stream.Cluster) {
	ctx, cancel := context.WithTimeout(ctx, foldWait)
	defer cancel()
	if err := cluster.Settle(ctx); err != nil {
		env.Log.Warn("the processors are behind: what is shown may be out of date, and what is recorded applies once they catch up", "error", err)
	}
}
