// Command controlplane-d holds an Eyewall cluster's config and keys, replicated with raft.
package main

import (
	"os"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon"
)

func main() { os.Exit(cli.Main(daemon.ControlPlane())) }
