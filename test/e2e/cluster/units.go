package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/tools"
)

// The units of the two daemons. With Options.Systemd, each logs to /var/log/UNIT.log.
const (
	ControlPlaneUnit = "eyewall-controlplane"
	NodeletUnit      = "eyewall-nodelet"
)

const unitDir = "/usr/lib/systemd/system/"

// WriteUnit puts a unit or a drop-in where packages do.
func (n *Node) WriteUnit(t testing.TB, name, text string) {
	t.Helper()
	n.WriteFile(t, unitDir+name, text)
	Check(t, os.Chmod(n.Path(unitDir+name), 0o644))
}

// InstallWithUnits gives a host under systemd the checkout's programs and units, as the package would. It starts nothing.
func (n *Node) InstallWithUnits(t testing.TB) {
	t.Helper()
	checkout, err := tools.Checkout()
	Check(t, err)
	n.Install(t, filepath.Join(checkout, "bin"))
	for _, name := range []string{ControlPlaneUnit + ".service", NodeletUnit + ".service", "cri-containerd-.scope.d/eyewall.conf"} {
		text, err := os.ReadFile(filepath.Join(checkout, "deploy/systemd", name))
		Check(t, err)
		n.WriteUnit(t, name, string(text))
	}
	n.Must(t, "systemctl", "daemon-reload")
}
