package cli_test

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl"
	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon"
)

func TestEveryCommandHasHelpWithAnExampleOfItself(t *testing.T) {
	programs := []*cobra.Command{ctl.Command(), daemon.ControlPlane(), daemon.Nodelet()}
	for queue := programs; len(queue) > 0; queue = append(queue[1:], queue[0].Commands()...) {
		if cmd := queue[0]; cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has the summary %q and the example %q", cmd.CommandPath(), cmd.Short, cmd.Example)
		}
	}
}
