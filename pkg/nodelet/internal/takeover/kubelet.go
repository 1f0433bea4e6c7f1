package takeover

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
)

const (
	kubeadmKubeconfig = bundle.KubernetesDir + "/kubelet.conf"
	// typhoonKubeconfig is the one that Typhoon's kubelet bootstraps with.
	typhoonKubeconfig = bundle.KubernetesDir + "/kubeconfig"
	// clockTicks is the unit of /proc's times, on every architecture.
	clockTicks = 100
)

// ToolOf names the tool that set a host up, or returns "".
func ToolOf(root string) string {
	if _, err := os.Stat(filepath.Join(root, kubeadmKubeconfig)); err == nil {
		return adoption.Kubeadm
	}
	if _, err := os.Stat(filepath.Join(root, typhoonKubeconfig)); err == nil {
		return adoption.Typhoon
	}
	return ""
}

// KubeconfigOf returns the path of the one that a tool's kubelet runs with.
func KubeconfigOf(tool string) string {
	if tool == adoption.Typhoon {
		return bundle.KubeletKubeconfig
	}
	return kubeadmKubeconfig
}

// Kubelet is a running kubelet that nodelet did not start.
type Kubelet struct {
	PID int
	// Args are its flags, each as --name=value.
	Args []string
	Age  time.Duration
}

// FindKubelet returns the old tool's kubelet, or nil. Typhoon's is in a container, and so is not its unit's process.
func FindKubelet() *Kubelet {
	own, _ := os.Readlink("/proc/self/ns/net")
	processes, _ := os.ReadDir("/proc")
	var oldest *Kubelet
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		dir := "/proc/" + process.Name()
		if name, _ := os.ReadFile(dir + "/comm"); string(name) != "kubelet\n" {
			continue
		}
		// A pod may hold a cluster of its own, as kind's do.
		if network, _ := os.Readlink(dir + "/ns/net"); network != own {
			continue
		}
		line, _ := os.ReadFile(dir + "/cmdline")
		k := &Kubelet{PID: pid, Args: joinFlags(strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")[1:]), Age: ageOf(dir)}
		// With no kubeconfig it has been asked for its version, or has exited.
		if k.Flag("kubeconfig") != "" && k.Flag("bootstrap-kubeconfig") != bundle.BootstrapKubeconfig && (oldest == nil || k.Age > oldest.Age) {
			oldest = k
		}
	}
	return oldest
}

func ageOf(dir string) time.Duration {
	const startField = 19
	stat, _ := os.ReadFile(dir + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	var now unix.Timespec
	if len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) != nil {
		return 0
	}
	ticks, _ := strconv.ParseInt(string(fields[startField]), 10, 64)
	return time.Duration(now.Nano()) - time.Duration(ticks)*(time.Second/clockTicks)
}

// joinFlags spells each flag as --name=value. The kubelet takes no other arguments, so a word with no dash is a value.
func joinFlags(words []string) (flags []string) {
	for i := 0; i < len(words); i++ {
		if !strings.HasPrefix(words[i], "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(words[i], "-"), "=")
		negative := i+1 < len(words) && len(words[i+1]) > 1 && words[i+1][1] >= '0' && words[i+1][1] <= '9'
		switch {
		case joined:
		case i+1 < len(words) && (!strings.HasPrefix(words[i+1], "-") || negative):
			i++
			value = words[i]
		default:
			value = "true"
		}
		flags = append(flags, "--"+strings.ReplaceAll(name, "_", "-")+"="+value)
	}
	return flags
}

// Flag returns the last value of one, as the kubelet reads it.
func (k *Kubelet) Flag(name string) string {
	for _, arg := range slices.Backward(k.Args) {
		if value, found := strings.CutPrefix(arg, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

// settings are those that nodelet must know of the old kubelet.
type settings struct {
	StaticPodPath, ContainerRuntimeEndpoint, HealthzBindAddress string
	HealthzPort                                                 int
}

func (k *Kubelet) settings(root string) settings {
	s := settings{HealthzPort: bundle.KubeletHealthPort}
	paths := []string{filepath.Join(root, k.Flag("config"))}
	if dir := k.Flag("config-dir"); dir != "" {
		dropIns, _ := filepath.Glob(filepath.Join(root, dir, "*.conf"))
		paths = append(paths, dropIns...)
	}
	for _, path := range paths {
		data, _ := readRegular(path)
		_ = yaml.Unmarshal(data, &s) // The kubelet runs, so what it read was sound.
	}
	if port, err := strconv.Atoi(k.Flag("healthz-port")); err == nil {
		s.HealthzPort = port
	}
	s.HealthzBindAddress = cmp.Or(k.Flag("healthz-bind-address"), s.HealthzBindAddress)
	s.StaticPodPath = cmp.Or(k.Flag("pod-manifest-path"), s.StaticPodPath)
	s.ContainerRuntimeEndpoint = cmp.Or(k.Flag("container-runtime-endpoint"), s.ContainerRuntimeEndpoint)
	return s
}
