package kubelet

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/resolver"
)

// Inspect reads what the host's files tell. It leaves RuntimeEndpoint empty, and a runtime that
// names its cgroup driver knows better.
func Inspect(root string) Host {
	choice := resolver.Choose(root)
	h := Host{CgroupDriver: "cgroupfs", ResolvConf: choice.Path, ResolvText: choice.Text}
	if info, err := os.Stat(filepath.Join(root, "run/systemd/system")); err == nil && info.IsDir() {
		h.CgroupDriver = "systemd"
	}
	return h
}

// ResolverFault says why CoreDNS cannot forward to the name servers that the host's kubelet, with these
// arguments, gives it. It returns "" if it can.
func ResolverFault(root string, args []string) string {
	var config struct{ ResolvConf string }
	decodeFile(filepath.Join(root, bundle.KubeletConfig), &config)
	fault, _ := resolver.Fault(root, cmp.Or((&Process{Args: args}).flag("--resolv-conf"), config.ResolvConf))
	return fault
}
