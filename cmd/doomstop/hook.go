package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/doomstop/doomstop/clients/hook"
)

type hookCmd struct {
	Answer    hookAnswerCmd    `cmd:"" default:"withargs" help:"Answer one hook, as in: doomstop hook claude-code. The agent runs this."`
	Install   hookInstallCmd   `cmd:"" help:"Add the hooks to an agent's settings."`
	Uninstall hookUninstallCmd `cmd:"" help:"Take them out again."`
}

type hookAnswerCmd struct {
	Agent        string        `arg:"" help:"claude-code, codex or gemini."`
	URL          string        `default:"http://127.0.0.1:8787" help:"A processor's HTTP API. The token, if it needs one, is in DOOMSTOP_TOKEN."`
	Tenant       string        `placeholder:"NAME" help:"The tenant, unless the token fixes it."`
	KeyID        string        `placeholder:"NAME" help:"The key that usage is charged to."`
	AwaitTimeout time.Duration `default:"1s" help:"The longest wait for a verdict."`
	HookDir      string        `placeholder:"DIR" help:"Where sessions are kept between hooks. Default: ~/.local/state/doomstop/hooks."`
}

func (*hookAnswerCmd) Help() string {
	return examples("Reads a hook's input, reports it, and prints an answer only if there is an objection.",
		"doomstop hook claude-code")
}

func (c *hookAnswerCmd) Run(ctx context.Context, env *environment) error {
	debug.SetGCPercent(800) // most hooks then end before their first collection
	agent, err := hook.AgentNamed(c.Agent)
	if err != nil {
		return err
	}
	config := hook.Config{
		URL:          c.URL,
		Token:        os.Getenv("DOOMSTOP_TOKEN"),
		Tenant:       c.Tenant,
		KeyID:        c.KeyID,
		Dir:          c.HookDir,
		AwaitTimeout: c.AwaitTimeout,
		Log:          env.Log,
	}
	if config.Dir == "" {
		config.Dir, err = hook.DefaultDir()
		if err != nil {
			return err
		}
	}
	return hook.Run(ctx, config, agent, env.Stdin, env.Stdout)
}

// hookSettings picks an agent's settings file.
type hookSettings struct {
	Agent   string `arg:"" help:"claude-code, codex or gemini."`
	Project bool   `env:"-" help:"The settings of the project in this folder, not the user's own."`
}

func (f hookSettings) load() (agent hook.Agent, file, program string, err error) {
	agent, err = hook.AgentNamed(f.Agent)
	if err != nil {
		return nil, "", "", err
	}
	program, err = f.program()
	if err != nil {
		return nil, "", "", err
	}
	if f.Project {
		return agent, hook.ProjectFile(agent, "."), program, nil
	}
	file, err = hook.UserFile(agent)
	return agent, file, program, err
}

// program is how a hook starts this program. The one on the PATH is a link that outlasts an
// upgrade, and a project's settings are shared with people who keep it elsewhere.
func (f hookSettings) program() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	onPath, err := exec.LookPath("doomstop")
	if err != nil {
		return self, nil
	}
	if target, _ := filepath.EvalSymlinks(onPath); target != self {
		return self, nil
	}
	if f.Project {
		return "doomstop", nil
	}
	return onPath, nil
}

type hookInstallCmd struct{ hookSettings }

func (*hookInstallCmd) Help() string {
	return examples("The rest of the file stays as it is. The hooks report to DOOMSTOP_URL, with DOOMSTOP_TOKEN, as the agent's environment has them.",
		"doomstop hook install claude-code")
}

func (c *hookInstallCmd) Run(env *environment) error {
	agent, file, program, err := c.load()
	if err != nil {
		return err
	}
	changed, err := hook.Install(agent, file, program)
	if err != nil {
		return err
	}
	if changed {
		fmt.Fprintln(env.Stdout, "added doomstop's hooks to", file)
	} else {
		fmt.Fprintln(env.Stdout, "doomstop's hooks are already in", file)
	}
	if next := hook.NextStep(agent); next != "" {
		fmt.Fprintln(env.Stdout, next)
	}
	return nil
}

type hookUninstallCmd struct{ hookSettings }

func (*hookUninstallCmd) Help() string {
	return examples("", "doomstop hook uninstall claude-code")
}

func (c *hookUninstallCmd) Run(env *environment) error {
	agent, file, program, err := c.load()
	if err != nil {
		return err
	}
	changed, err := hook.Uninstall(agent, file, program)
	if err != nil {
		return err
	}
	if changed {
		fmt.Fprintln(env.Stdout, "removed doomstop's hooks from", file)
	} else {
		fmt.Fprintln(env.Stdout, "doomstop has no hooks in", file)
	}
	return nil
}
