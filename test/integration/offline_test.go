package integration

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestOfflineCommands(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", loopback.BinDir())
			// There is no such file. Naming it keeps ctl from the machine's own credentials.
			env.Setenv("EYEWALL_CONFIG", filepath.Join(env.WorkDir, "credentials.yaml"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	})
}
