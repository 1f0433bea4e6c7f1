//go:build lab

package vm

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/vm"
)

var (
	hold   = flag.Bool("hold", false, "keep the guests running after a failure, until Ctrl-C")
	attach = flag.String("attach", "", "the folder of a run with -hold, whose guests are used and not booted")
)

func TestMain(m *testing.M) {
	flag.Parse()
	status, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "vm:", err)
		status = 1
	}
	os.Exit(status)
}

func run(m *testing.M) (int, error) {
	ctx := context.Background()
	dir, isolated := vm.Isolated()
	switch {
	case isolated:
		status := m.Run()
		if *hold && status != 0 {
			fmt.Printf("The guests run until Ctrl-C. To repeat a step: make e2e-vm VM_FLAGS='-attach %s' RUN=/STEP\n", dir)
			ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
			defer stop()
			<-ctx.Done()
		}
		return status, nil
	case *attach != "":
		return vm.Attach(ctx, *attach)
	}
	if _, err := gather(ctx); err != nil {
		return 0, err
	}
	return vm.Isolate(ctx)
}
