// Command lab starts, enters and removes the demo cluster. All but plain need root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/eyewall-k8s/eyewall/test/lab"
)

const usage = `usage:
  lab demo [-name LAB] [-bin DIR]   start a cluster of one controller and two workers
  lab exec [-name LAB] HOST CMD...  run a command on one of its hosts
  lab down [-name LAB]              remove it
  lab check                         fail unless this user can make a lab
  lab plain [-bin DIR]              with no root, run a control plane as plain processes
  lab prepare                       install the packages that labs need`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	status, err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		status = 1
	}
	os.Exit(status)
}

func run(ctx context.Context, args []string) (status int, err error) {
	if len(args) == 0 {
		return 0, errors.New(usage)
	}
	flags := flag.NewFlagSet("lab "+args[0], flag.ExitOnError)
	name := flags.String("name", demoName, "the lab's name")
	binDir := flags.String("bin", "bin", "the directory that holds controlplane-d, nodelet and ctl")
	if err := flags.Parse(args[1:]); err != nil {
		return 0, err
	}
	switch operands := flags.Args(); {
	case args[0] == "demo" && len(operands) == 0:
		return 0, demo(ctx, *name, *binDir)
	case args[0] == "down" && len(operands) == 0:
		return 0, lab.Remove(*name)
	case args[0] == "check" && len(operands) == 0:
		return 0, checkNamespaces(ctx)
	case args[0] == "plain" && len(operands) == 0:
		return 0, plainDemo(ctx, *binDir)
	case args[0] == "prepare" && len(operands) == 0:
		return 0, lab.Prepare(ctx)
	case args[0] == "exec" && len(operands) >= 2:
		return execute(ctx, *name, operands[0], operands[1:])
	}
	return 0, errors.New(usage)
}

func execute(ctx context.Context, labName, hostName string, command []string) (status int, err error) {
	l, err := lab.Open(labName)
	if err != nil {
		return 0, err
	}
	h, err := l.Host(hostName)
	if err != nil {
		return 0, err
	}
	cmd := h.Command(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(cmd.Env, "TERM="+os.Getenv("TERM"))
	// Ask first, so that the command can tidy up. It is killed only with its host.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 0
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}
