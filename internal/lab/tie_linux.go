package lab

import (
	"os/exec"
	"syscall"
)

// tie makes cmd die with this process.
func tie(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
