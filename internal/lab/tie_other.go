//go:build !linux

package lab

import "os/exec"

func tie(*exec.Cmd) {}
