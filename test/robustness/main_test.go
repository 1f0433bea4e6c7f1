package robustness

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon"
	"github.com/eyewall-k8s/eyewall/pkg/controlplane"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
)

const (
	// programVariable makes the test binary act as a program. The daemons then have the test's own
	// build flags, such as -race and -overlay.
	programVariable = "EYEWALL_ROBUSTNESS_PROGRAM"
	// relayedProgram is `controlplane-d run`, but reaches its peers through relays.
	relayedProgram = "relayed-controlplane-d"
	// diskFullVariable starts that program with a full disk.
	diskFullVariable = "EYEWALL_ROBUSTNESS_DISK_FULL"
)

func TestMain(m *testing.M) {
	switch os.Getenv(programVariable) {
	case "controlplane-d":
		os.Exit(cli.Main(daemon.ControlPlane()))
	case "nodelet":
		os.Exit(cli.Main(daemon.Nodelet()))
	case relayedProgram:
		fmt.Fprintln(os.Stderr, runRelayed(os.Args[1], os.Args[2]))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// runRelayed serves until it fails. routes is a JSON object from each peer's address to its relay's.
func runRelayed(dataDir, routes string) error {
	var relays map[string]string
	if err := json.Unmarshal([]byte(routes), &relays); err != nil {
		return err
	}
	if os.Getenv(diskFullVariable) != "" {
		if err := setDiskFull(os.Getpid(), true); err != nil {
			return err
		}
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		relay, ok := relays[address]
		if !ok {
			return nil, fmt.Errorf("no relay leads to %s", address)
		}
		return rpc.Direct(ctx, relay)
	}
	return controlplane.Run(context.Background(), controlplane.RunOptions{DataDir: dataDir, Log: log, Dial: dial})
}
