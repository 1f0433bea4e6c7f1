package daemon

import (
	"os"
	"strings"
	"testing"
)

func TestAdoptRefusesBadInputAndWritesNothing(t *testing.T) {
	const file = "{apiVersion: eyewall/v1, kind: Cluster, name: a, kubernetesVersion: v1.34.3}"
	for args, want := range map[string]string{
		"":                           "give one of --plan and -f",
		"--plan -f -":                "give one of --plan and -f",
		"--plan --terraform-state x": "add --from typhoon",
		"--plan --from kops":         "write kubeadm or typhoon",
		"--plan":                     "run this on a controller",
		"-f -":                       "run this on a controller",
		"-f no-such-file":            "read the cluster file",
	} {
		var stdout strings.Builder
		dataDir, cmd := t.TempDir(), ControlPlane()
		cmd.SilenceUsage, cmd.SilenceErrors = true, true
		cmd.SetIn(strings.NewReader(file))
		cmd.SetOut(&stdout)
		cmd.SetArgs(append([]string{"adopt", "--root", t.TempDir(), "--data-dir", dataDir}, strings.Fields(args)...))
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("adopt %s: got %v, want %q", args, err, want)
		}
		if written, _ := os.ReadDir(dataDir); len(written) > 0 || stdout.Len() > 0 {
			t.Errorf("adopt %s wrote %v and printed %q", args, written, stdout.String())
		}
	}
}
