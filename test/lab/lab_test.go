//go:build lab

package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/tools"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, h *Host, name string, args ...string) string {
	t.Helper()
	output, err := h.Run(t.Context(), name, args...)
	check(t, err)
	return strings.TrimSpace(output)
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func expectAnswer(t *testing.T, from *Host, to netip.Addr, port uint16, want string) {
	t.Helper()
	eventually(t, func() error {
		got, err := from.Run(t.Context(), "probe", "get", "http://"+netip.AddrPortFrom(to, port).String())
		if err == nil && strings.TrimSpace(got) != want {
			t.Fatalf("%s answered %q, want %q", to, got, want)
		}
		return err
	})
}

func newLab(t *testing.T, name string) *Lab {
	t.Helper()
	l, err := New(t.Context(), Options{Name: name})
	check(t, err)
	t.Cleanup(func() { check(t, l.Close()) })
	return l
}

// leftovers notes what a running lab consists of, and returns a function that says what remains.
func leftovers(t *testing.T, l *Lab) func() error {
	t.Helper()
	paths, processes := []string{l.dir}, []processID{l.record.Keeper}
	hosts, err := l.Hosts()
	check(t, err)
	for _, h := range hosts {
		var record hostRecord
		check(t, load(filepath.Join(h.dir, hostFile), &record))
		processes = append(processes, record.Init)
		for _, group := range record.Cgroups {
			paths = append(paths, group.Dir)
		}
	}
	remaining := func() (errs []error) {
		for _, path := range paths {
			if _, err := os.Stat(path); err == nil {
				errs = append(errs, fmt.Errorf("%s is left", path))
			}
		}
		for _, process := range processes {
			if process.alive() {
				errs = append(errs, fmt.Errorf("process %d is left", process.PID))
			}
		}
		return errs
	}
	if found := remaining(); len(hosts) == 0 || len(found) != len(paths)+len(processes) {
		t.Fatalf("the running lab has only %v", found)
	}
	return func() error { return errors.Join(remaining()...) }
}

func TestHosts(t *testing.T) {
	ctx := t.Context()
	l := newLab(t, "self-hosts")
	t.Logf("cgroup v%d", l.CgroupVersion())
	var a, b *Host
	var errA, errB error
	var group sync.WaitGroup
	group.Go(func() { a, errA = l.AddHost(ctx, "a", 11) })
	group.Go(func() { b, errB = l.AddHost(ctx, "b", 12) })
	group.Wait()
	check(t, errors.Join(errA, errB))
	server, err := b.Start("server", "probe", "serve", ":80", "b")
	check(t, err)

	t.Run("reach each other", func(t *testing.T) {
		expectAnswer(t, a, b.IPv4, 80, "b 10.99.0.11")
		expectAnswer(t, a, b.IPv6, 80, "b fd99::11")
		_, err := a.Start("forward", "probe", "forward", ":81", "10.99.0.12:80")
		check(t, err)
		expectAnswer(t, b, a.IPv6, 81, "b 10.99.0.11")
	})

	t.Run("reach the test and back", func(t *testing.T) {
		listener, err := l.Listen("tcp", ":0")
		check(t, err)
		defer listener.Close()
		conn, err := a.DialContext(ctx, "tcp", listener.Addr().String())
		check(t, err)
		defer conn.Close()
		if from, _, _ := net.SplitHostPort(conn.LocalAddr().String()); from != "10.99.0.11" {
			t.Errorf("dialled from %s", from)
		}
		client := &http.Client{Transport: &http.Transport{DialContext: l.DialContext, DisableKeepAlives: true}}
		response, err := client.Get("http://b")
		check(t, err)
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); string(body) != "b 10.99.0.1\n" {
			t.Errorf("got %q, %v", body, err)
		}
	})

	t.Run("have no way out", func(t *testing.T) {
		check(t, inNetwork(l.record.Keeper, func() error {
			links, err := net.Interfaces()
			if len(links) != 4 {
				t.Errorf("the bridge's namespace has %v, want a loopback, the bridge and two ports", links)
			}
			return err
		}))
		// Addresses reserved for documentation.
		for _, address := range []string{"192.0.2.1:80", "[2001:db8::1]:80"} {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			if _, err := a.DialContext(ctx, "tcp", address); !errors.Is(err, syscall.ENETUNREACH) {
				t.Errorf("dial %s: got %v, want an unreachable network", address, err)
			}
			cancel()
		}
		if _, err := a.Run(ctx, "probe", "lookup", "outside.test"); err == nil || !strings.Contains(err.Error(), "refused") {
			t.Errorf("got %v, want DNS refused", err)
		}
	})

	t.Run("keep their names and numbers", func(t *testing.T) {
		for name, number := range map[string]int{"a": 13, "c": 12, "d": 1, "../e": 14} {
			if _, err := l.AddHost(ctx, name, number); err == nil {
				t.Errorf("added %s as number %d", name, number)
			}
		}
		if _, err := New(ctx, Options{Name: l.Name()}); err == nil {
			t.Error("made a second lab of the same name")
		}
		if got := run(t, a, "uname", "-n"); got != "a" {
			t.Errorf("the host is called %q", got)
		}
	})

	t.Run("report how commands end", func(t *testing.T) {
		_, err := a.Run(ctx, "sh", "-c", "echo reason >&2; exit 3")
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 || !strings.Contains(err.Error(), "reason") {
			t.Errorf("got %v, want status 3 and stderr", err)
		}
		if _, err := a.Start("missing", "no-such-program"); err == nil || !strings.Contains(err.Error(), "not found") {
			t.Errorf("got %v, want a missing program", err)
		}
		sleeper, err := a.Start("sleep", "sleep", "1000")
		check(t, err)
		check(t, sleeper.Stop())

		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		cmd := a.Command(ctx, "sh", "-c", "trap '' TERM HUP; echo $$; exec sleep 1000")
		stdout, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		var pid string
		_, err = fmt.Fscan(stdout, &pid)
		check(t, err)
		cancel()
		if err := cmd.Wait(); err == nil {
			t.Error("a cancelled command succeeded")
		}
		if _, err := os.Stat(a.Path("/proc/" + pid)); err == nil {
			t.Error("a cancelled command still runs")
		}
	})

	t.Run("keep only the disk over a power cycle", func(t *testing.T) {
		kept := []string{"/etc/lab-mark", "/var/lib/lab-mark", "/opt/lab-mark", "/usr/local/lab-mark"}
		for _, path := range append(kept, "/run/lab-mark") {
			check(t, os.WriteFile(b.Path(path), []byte("x"), 0o644))
			for _, elsewhere := range []string{path, a.Path(path)} {
				if _, err := os.Stat(elsewhere); err == nil {
					t.Errorf("a write on b appeared at %s", elsewhere)
				}
			}
		}
		run(t, b, "nft", "add", "table", "inet", "lost")
		run(t, b, "sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
		check(t, b.PowerOff())
		if server.Wait() == nil {
			t.Error("the daemon ended well in a power cut")
		}
		if _, err := b.Run(ctx, "true"); !errors.Is(err, errPoweredOff) {
			t.Errorf("got %v from a host that is off", err)
		}
		check(t, b.PowerOn(ctx))
		for _, path := range kept {
			_, err := os.Stat(b.Disk() + path)
			check(t, err)
			run(t, b, "test", "-s", path)
		}
		run(t, b, "test", "!", "-e", "/run/lab-mark")
		if got := run(t, b, "sh", "-c", "nft list tables; cat /proc/sys/net/ipv4/ip_forward"); got != "0" {
			t.Errorf("after a boot, the tables and ip_forward are %q", got)
		}
		_, err := b.Start("server", "probe", "serve", ":80", "again")
		check(t, err)
		expectAnswer(t, a, b.IPv6, 80, "again fd99::11")
	})

	remaining := leftovers(t, l)
	check(t, l.Close())
	check(t, remaining())
}

func TestKubeletRunsAPod(t *testing.T) {
	l := newLab(t, "self-kubelet")
	h, err := l.AddHost(t.Context(), "a", 11)
	check(t, err)
	// Checked before the kubelet runs, since a failure afterwards would come too late for the machine.
	for _, name := range kubeletSysctls() {
		if kind := run(t, h, "stat", "--file-system", "--format=%T", "/proc/sys/"+name); kind != "tmpfs" {
			t.Fatalf("%s is on %s, want a decoy", name, kind)
		}
	}
	check(t, os.Mkdir(h.Path("/etc/pods"), 0o755))
	for path, text := range map[string]string{
		"/etc/kubelet.json": `{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
			"staticPodPath": "/etc/pods", "authentication": {"webhook": {"enabled": false}},
			"authorization": {"mode": "AlwaysAllow"}, "enableServer": false, ` + l.KubeletConfig()[1:],
		"/etc/cni/net.d/pods.conflist": `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isGateway": true,
			"ipam": {"type": "host-local", "subnet": "10.20.0.0/24"}}]}`,
		"/etc/pods/web.json": `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [
			{"name": "web", "image": "` + ProbeImage + `", "args": ["serve", ":80", "pod"]}]}}`,
	} {
		check(t, os.WriteFile(h.Path(path), []byte(text), 0o644))
	}
	// The plugin hands out addresses in turn, and remembers the last over a reboot.
	for _, address := range []string{"10.20.0.2", "10.20.0.3"} {
		_, err = h.Start("kubelet", "kubelet", "--config=/etc/kubelet.json")
		check(t, err)
		expectAnswer(t, h, netip.MustParseAddr(address), 80, "pod 10.20.0.1")
		remaining := leftovers(t, l)
		if address == "10.20.0.2" {
			check(t, errors.Join(h.PowerOff(), h.PowerOn(t.Context())))
		} else {
			check(t, l.Close())
			check(t, remaining())
		}
	}
}

func TestImagesRun(t *testing.T) {
	version := tools.KubernetesVersion()
	tests := []struct{ image, command, want string }{
		{"etcd", "/usr/local/bin/etcd --version", "etcd Version"},
		{"coredns", "/coredns -plugins", "kubernetes"},
		{"kube-apiserver", "/usr/local/bin/kube-apiserver --version", version},
		{"kube-proxy", "/usr/local/bin/kube-proxy --version", version},
		{"kube-proxy", "nft --version", "nftables"},
		{"kube-proxy", "iptables -j DNAT --help", "--to-destination"},
	}
	options := Options{Name: "self-images"}
	for _, test := range tests {
		options.Images = append(options.Images, "lab.test/"+test.image+":v1")
	}
	l, err := New(t.Context(), options)
	check(t, err)
	defer func() { check(t, l.Close()) }()
	h, err := l.AddHost(t.Context(), "a", 11)
	check(t, err)
	for i, test := range tests {
		args := []string{"--namespace=k8s.io", "run", "--rm", options.Images[i], fmt.Sprint("test", i)}
		if got := run(t, h, "ctr", append(args, strings.Fields(test.command)...)...); !strings.Contains(got, test.want) {
			t.Errorf("%s printed %q, want %q", test.command, got, test.want)
		}
	}
}

// ownerVariable makes TestOwnerDies play the process that owns a lab.
const ownerVariable = "EYEWALL_TEST_OWNER"

func TestOwnerDies(t *testing.T) {
	const name = "self-owner"
	if mode := os.Getenv(ownerVariable); mode != "" {
		l := newLab(t, name)
		_, err := l.AddHost(t.Context(), "a", 11)
		check(t, err)
		if mode == "keep" {
			check(t, l.Keep())
		}
		fmt.Println("up")
		_, err = io.ReadAll(os.Stdin)
		check(t, err)
		return
	}
	// start returns the lab of a new owner, and a function that ends the owner with a signal.
	start := func(t *testing.T, mode string) (*Lab, func(os.Signal)) {
		t.Cleanup(func() { check(t, Remove(name)) })
		owner := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^TestOwnerDies$")
		owner.Env, owner.Stderr = append(os.Environ(), ownerVariable+"="+mode), os.Stderr
		_, err := owner.StdinPipe()
		check(t, err)
		stdout, err := owner.StdoutPipe()
		check(t, err)
		check(t, owner.Start())
		if line, err := bufio.NewReader(stdout).ReadString('\n'); line != "up\n" {
			t.Fatalf("the owner said %q, %v", line, err)
		}
		l, err := Open(name)
		check(t, err)
		return l, func(signal os.Signal) {
			check(t, owner.Process.Signal(signal))
			if owner.Wait() == nil {
				t.Fatal("the owner ended by itself")
			}
		}
	}

	t.Run("the lab goes too", func(t *testing.T) {
		l, end := start(t, "own")
		remaining := leftovers(t, l)
		end(syscall.SIGKILL)
		eventually(t, remaining)
	})
	t.Run("a kept lab stays", func(t *testing.T) {
		l, end := start(t, "keep")
		remaining := leftovers(t, l)
		end(syscall.SIGKILL)
		newLab(t, "self-next")
		h, err := l.Host("a")
		check(t, err)
		run(t, h, "true")
		check(t, Remove(name))
		check(t, remaining())
	})
	t.Run("the next lab removes one whose keeper died", func(t *testing.T) {
		l, end := start(t, "own")
		remaining := leftovers(t, l)
		check(t, l.record.Keeper.kill())
		end(syscall.SIGKILL)
		newLab(t, "self-next")
		check(t, remaining())
	})
}
