package child

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers a test binary that panics or times out before its cleanup.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
