package kubelet

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
)

// Process says how to run the kubelet.
type Process struct {
	Path string
	// Args also tell the Supervisor where the kubelet's files are, by --kubeconfig and --config.
	Args []string
	// Hash changes when the kubelet must restart.
	Hash string
	// Server is the URL at which the kubelet must reach Kubernetes. If empty, any will do.
	Server string

	restarts int
	// outdated marks an adopted kubelet whose program has been replaced.
	outdated bool
}

// same reports whether a kubelet started as p may go on running as other.
func (p *Process) same(other *Process) bool {
	return p != nil && other != nil && !p.outdated && p.Path == other.Path && p.Hash == other.Hash && p.restarts == other.restarts
}

// flag returns the last value of a flag, as the kubelet reads it.
func (p *Process) flag(name string) (value string) {
	for i, arg := range p.Args {
		if v, ok := strings.CutPrefix(arg, name+"="); ok {
			value = v
		} else if arg == name && i+1 < len(p.Args) {
			value = p.Args[i+1]
		}
	}
	return value
}

// dropStaleKubeconfig removes a kubeconfig that names another server. The kubelet copies the server
// from the bootstrap file only when it has no kubeconfig, and keeps its certificate if it is valid.
func (p *Process) dropStaleKubeconfig() (dropped bool, err error) {
	var kubeconfig struct {
		Clusters []struct{ Cluster struct{ Server string } }
	}
	path := p.flag("--kubeconfig")
	// The kubelet replaces an unreadable one by itself.
	if p.Server == "" || !decodeFile(path, &kubeconfig) {
		return false, nil
	}
	for _, entry := range kubeconfig.Clusters {
		if entry.Cluster.Server != p.Server {
			if err := os.Remove(path); err != nil {
				return false, fmt.Errorf("drop a kubeconfig for another server: %w", err)
			}
			return true, nil
		}
	}
	return false, nil
}

// healthURL returns where the kubelet will serve /healthz, or nothing if the user turned that off.
func (p *Process) healthURL() string {
	config := struct {
		HealthzBindAddress string
		HealthzPort        int
	}{HealthzPort: bundle.KubeletHealthPort}
	decodeFile(p.flag("--config"), &config)
	if port, err := strconv.Atoi(p.flag("--healthz-port")); err == nil {
		config.HealthzPort = port
	}
	if address := p.flag("--healthz-bind-address"); address != "" {
		config.HealthzBindAddress = address
	}
	if ip := net.ParseIP(config.HealthzBindAddress); ip == nil || ip.IsUnspecified() {
		config.HealthzBindAddress = "127.0.0.1"
	}
	if config.HealthzPort == 0 {
		return ""
	}
	return "http://" + net.JoinHostPort(config.HealthzBindAddress, strconv.Itoa(config.HealthzPort))
}

func decodeFile(path string, into any) bool {
	data, err := regular.Read(path, maxConfigSize)
	return err == nil && yaml.Unmarshal(data, into) == nil
}

// environment is ours without the proxies, which are for downloads, and without the variables by
// which the kubelet would answer systemd in our name.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		switch strings.ToUpper(name) {
		case "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID":
			return true
		}
		return false
	})
}
