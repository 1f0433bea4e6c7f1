// Command ctl operates an Eyewall cluster.
package main

import (
	"os"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl"
)

func main() { os.Exit(cli.Main(ctl.Command())) }
