//go:build lab

package registries

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/vishvananda/netlink"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
	"github.com/eyewall-k8s/eyewall/pkg/internal/runtimeconf"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// TestMain runs the tests in a network namespace with only loopback, so that a pull which falls back reaches nothing.
func TestMain(m *testing.M) {
	const inside = "EYEWALL_TEST_INSIDE"
	if os.Getenv(inside) != "" {
		if err := netlink.LinkSetUp(testca.Must(netlink.LinkByName("lo"))); err != nil {
			panic(err)
		}
		os.Exit(m.Run())
	}
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// daemon is a real containerd beneath a temporary root: the lab's, or the program that EYEWALL_CONTAINERD names.
type daemon struct {
	*cri.Runtime
	t             *testing.T
	program, root string
	stop          func()
	keeper        *Keeper
	held          *pb.Spec
}

func newDaemon(t *testing.T) *daemon {
	d := &daemon{t: t, program: os.Getenv("EYEWALL_CONTAINERD"), root: testca.Must(os.MkdirTemp("", "reg")), stop: func() {}}
	if d.program == "" {
		cache := cmp.Or(os.Getenv("EYEWALL_CACHE"), filepath.Join(testca.Must(os.UserCacheDir()), "eyewall"))
		found, _ := filepath.Glob(cache + "/containerd-v*/containerd")
		if len(found) == 0 {
			t.Fatal("the tool cache has no containerd; run `make e2e`")
		}
		d.program = found[len(found)-1]
	}
	d.keeper = New(d.root, nil, func() (time.Duration, bool) { return 0, false })
	t.Cleanup(func() {
		d.stop()
		wantError(t, cmp.Or(d.keeper.Close(), os.RemoveAll(d.root)))
	})
	return d
}

// versions lists those of containerd's file that it reads, its own last.
func (d *daemon) versions() []int {
	if bytes.Contains(testca.Must(exec.Command(d.program, "--version").Output()), []byte(" v2.")) {
		return []int{2, 3}
	}
	return []int{2}
}

// configure also keeps containerd off the machine's own folders.
func (d *daemon) configure(version int, sandbox, configPath string) {
	text := `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
registry.config_path = %q
cni = {conf_dir = %q, bin_dir = "/usr/lib/cni"}
`
	if version == 3 {
		text = `version = 3
[plugins."io.containerd.cri.v1.images"]
pinned_images.sandbox = %q
registry.config_path = %q
[plugins."io.containerd.cri.v1.runtime"]
cni = {conf_dir = %q, bin_dir = "/usr/lib/cni"}
`
	}
	text = fmt.Sprintf(text, sandbox, configPath, d.root+"/cni") +
		fmt.Sprintf("[plugins.\"io.containerd.internal.v1.opt\"]\npath = %q\n", d.root+"/opt")
	wantError(d.t, os.WriteFile(d.root+"/config.toml", []byte(text), 0o600))
}

func (d *daemon) restart() {
	d.stop()
	const script = `mkdir -p "$1/data" && mount -t tmpfs tmpfs "$1/data" && mount -t tmpfs tmpfs /run &&
exec "$0" --config "$1/config.toml" --root "$1/data/root" --state /run/state --address "$1/c.sock"`
	cmd, output := exec.Command("sh", "-c", script, d.program, d.root), &bytes.Buffer{}
	cmd.Stderr, cmd.SysProcAttr = output, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	wantError(d.t, cmd.Start())
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }()
	d.stop = func() { _ = cmd.Process.Kill(); <-ended }
	if d.Runtime != nil {
		_ = d.Close()
	}
	d.eventually("containerd serves", func() bool {
		select {
		case <-ended:
			d.t.Fatalf("containerd exited:\n%s", output)
		default:
		}
		d.Runtime, _ = cri.Dial(d.t.Context(), "/", d.root+"/c.sock")
		if d.Runtime == nil {
			return false
		}
		_, err := d.HasImage(d.t.Context(), "example.com/none:1")
		return err == nil
	})
}

func (d *daemon) eventually(what string, ok func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Fatalf("timed out before %s; the keeper says: %v", what, d.keeper.Problem())
		}
	}
}

func startDaemon(t *testing.T, sandbox string) *daemon {
	d := newDaemon(t)
	versions := d.versions()
	d.configure(versions[len(versions)-1], sandbox, d.root+registry.ContainerdDir)
	d.restart()
	return d
}

// change does what nodelet does with a bundle on trial.
func (d *daemon) change(set ...*pb.Registry) error {
	next := &pb.Spec{Registries: set, Trial: &pb.Trial{Id: "1/0"}}
	if err := d.keeper.Prepare(d.t.Context(), d.Runtime, d.held, next, func(string) {}); err != nil {
		d.keeper.Abandon(d.held)
		return err
	}
	d.held = next
	_, err := d.keeper.Sync(d.t.Context(), d.Runtime, next)
	return err
}

// boot does what nodelet does with its first bundle.
func (d *daemon) boot(set ...*pb.Registry) {
	d.held = specOf(set...)
	wantError(d.t, d.keeper.Prepare(d.t.Context(), nil, nil, d.held, nil))
	testca.Must(d.keeper.Sync(d.t.Context(), d.Runtime, d.held))
	ctx, cancel := context.WithCancel(d.t.Context())
	var group sync.WaitGroup
	group.Go(func() { d.keeper.Run(ctx, func() *cri.Runtime { return d.Runtime }) })
	d.t.Cleanup(func() { cancel(); group.Wait() })
}

// pullAsKubelet passes the password in the kubelet's file with no server's name, as the kubelet does.
func (d *daemon) pullAsKubelet(image string) error {
	var file struct {
		Auths map[string]*runtimeapi.AuthConfig
	}
	if data, err := os.ReadFile(d.root + registry.KubeletFile); err == nil {
		wantError(d.t, json.Unmarshal(data, &file))
	}
	return d.Pull(d.t.Context(), image, file.Auths[registry.HostOf(image)])
}

func (s *server) wantPulls(want int) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pulls != want {
		s.t.Errorf("%s (%s) served %d pulls, want %d", s.name, s.mode, s.pulls, want)
	}
}

func TestContainerdPullsThroughMirrorsInOrderEachWithItsOwnPassword(t *testing.T) {
	d := startDaemon(t, "example.com/pause:1")
	upstream, first, second := newServer(t, basic, ""), newServer(t, basic, "cache/hub/a"), newServer(t, plain, "b")
	wantError(t, d.change(upstream.entry()))
	wantError(t, d.pullAsKubelet(upstream.name+"/a0:1"))
	upstream.wantPulls(1)

	mirrors := []string{first.name + "/cache/hub", second.name}
	wantError(t, d.change(upstream.entry(mirrors...), first.entry(), second.entry(), &pb.Registry{Name: "docker.io", Mirrors: mirrors}))
	for _, image := range []string{upstream.name + "/a1:1", upstream.name + "/b1:1", upstream.name + "/c1:1", "a/hub:1"} {
		wantError(t, d.pullAsKubelet(image))
	}
	first.wantPulls(2)
	second.wantPulls(1)
	upstream.wantPulls(2)

	wantError(t, d.change(first.entry()))
	if d.pullAsKubelet(upstream.name+"/a2:1") == nil {
		t.Error("a registry that was removed still serves")
	}
	wantError(t, d.keeper.EnsureImage(t.Context(), d.Runtime, first.name+"/cache/hub/a3:1"))
}

func TestContainerdGivesNoMirrorThatAsksThePasswordOfItsRegistry(t *testing.T) {
	d := startDaemon(t, "example.com/pause:1")
	upstream, asks, wantsToken := newServer(t, basic, ""), newServer(t, basic, ""), newServer(t, tokens, "")
	anonymous := func(r *pb.Registry) { r.Username, r.Password = "", "" }
	set := registry.Set{upstream.entry(asks.name, wantsToken.name), with(asks.entry(), anonymous), with(wantsToken.entry(), anonymous)}
	wantError(t, d.keeper.stage(runtimeconf.Containerd, set))
	testca.Must(d.keeper.Sync(t.Context(), d.Runtime, specOf(set...)))
	wantError(t, d.pullAsKubelet(upstream.name+"/a:1"))
	wantError(t, d.keeper.EnsureImage(t.Context(), d.Runtime, upstream.name+"/b:1"))
	upstream.wantPulls(2)
}

func TestContainerdGetsItsSandboxImageAtFirstBoot(t *testing.T) {
	for _, mode := range []string{basic, tokens} {
		t.Run(mode, func(t *testing.T) {
			s := newServer(t, mode, "")
			d := startDaemon(t, s.name+"/pause:1")
			d.boot(s.entry())
			d.eventually("the sandbox image is there", func() bool { return testca.Must(d.HasImage(t.Context(), s.name+"/pause:1")) })
			wantError(t, d.pullAsKubelet(s.name+"/app:1"))
		})
	}
	t.Run("or says why not", func(t *testing.T) {
		s := newServer(t, basic, "")
		d := startDaemon(t, s.name+"/pause:1")
		d.boot(with(s.entry(), func(r *pb.Registry) { r.Password = "wrong" }))
		d.eventually("there is a problem", func() bool { return d.keeper.Problem() != nil })
		wantError(t, d.keeper.Problem(), "sandbox image", "401")
	})
}

func TestContainerdKeepsItsRegistriesWhenAChangeWouldBreakItsPulls(t *testing.T) {
	s := newServer(t, basic, "")
	d := startDaemon(t, s.name+"/pause:1")
	wantError(t, d.change(s.entry()))
	wantError(t, d.change(with(s.entry(), func(r *pb.Registry) { r.Password = "wrong" })), "refuses the password")
	wantError(t, d.change(with(s.entry(), func(r *pb.Registry) { r.Username, r.Password = "", "" })), "and not with the new")
	wantError(t, d.change(), "and not with the new")
	wantError(t, d.pullAsKubelet(s.name+"/app:1"))
}

func TestContainerdTakesAMirrorOfThePrivateRegistryOfItsSandboxImage(t *testing.T) {
	s, mirror := newServer(t, basic, ""), newServer(t, basic, "")
	d := startDaemon(t, s.name+"/pause:1")
	wantError(t, d.change(s.entry()))
	wantError(t, d.change(s.entry(mirror.name), mirror.entry()))
	wantError(t, d.pullAsKubelet(s.name+"/app:1"))
	mirror.wantPulls(1)
}

func TestContainerdExchangesAMirrorsPasswordForATokenOrTheGateSaysThatItCannot(t *testing.T) {
	d := startDaemon(t, "example.com/pause:1")
	upstream, mirror := newServer(t, open, "none"), newServer(t, tokens, "")
	set := []*pb.Registry{upstream.entry(mirror.name), mirror.entry()}
	if testca.Must(d.Settings(t.Context())).AtLeast(2, 1) {
		wantError(t, d.change(set...))
		wantError(t, d.pullAsKubelet(upstream.name+"/app:1"))
		return
	}
	wantError(t, d.change(set...), "install containerd 2.1")
	wantError(t, d.keeper.stage(runtimeconf.Containerd, set))
	if d.pullAsKubelet(upstream.name+"/app:1") == nil {
		t.Error("the gate refuses what works")
	}
}

func TestContainerdWithoutTheSettingFailsTheChange(t *testing.T) {
	d, s := newDaemon(t), newServer(t, basic, "")
	for _, version := range d.versions() {
		d.configure(version, "example.com/pause:1", "")
		d.restart()
		settings := testca.Must(d.Settings(t.Context()))
		wantError(t, d.change(s.entry()), settings.RegistriesCause(), settings.SetRegistries(), "config_path is not set")

		// The file is right, and the process is still the one from before.
		d.restart()
		d.configure(version, "example.com/pause:1", registry.ContainerdDir)
		wantError(t, d.change(s.entry()), "systemctl restart containerd")
	}

	// Whether a list of folders works depends on the version. What preflight reads must agree with what containerd does.
	d.configure(2, "example.com/pause:1", registry.ContainerdDir+":/other")
	d.restart()
	gap := testca.Must(d.Settings(t.Context())).RegistriesGap
	d.configure(2, "example.com/pause:1", d.root+registry.ContainerdDir+":/other")
	d.restart()
	if err := d.change(s.entry()); (err == nil) != (gap == "") {
		t.Errorf("preflight finds the gap %q, and the change gives %v", gap, err)
	}
}

var instruction = regexp.MustCompile("`(\\w+ = [^`]+)` under `(\\[[^`]+\\])`")

// follow makes in containerd's file the change that a fix words.
func (d *daemon) follow(fix string) {
	file := d.root + "/config.toml"
	var merge func(into, from map[string]any)
	merge = func(into, from map[string]any) {
		for key, value := range from {
			if table, isTable := into[key].(map[string]any); isTable {
				merge(table, value.(map[string]any))
			} else {
				into[key] = value
			}
		}
	}
	text := testca.Must(os.ReadFile(file))
	if strings.Contains(fix, "delete the CNI table's bin_dir") {
		text = regexp.MustCompile(`(?m)^bin_dir = .*`).ReplaceAll(text, nil)
	}
	var config map[string]any
	wantError(d.t, toml.Unmarshal(text, &config))
	for _, match := range instruction.FindAllStringSubmatch(fix, -1) {
		var change map[string]any
		wantError(d.t, toml.Unmarshal([]byte(match[2]+"\n"+match[1]), &change))
		merge(config, change)
	}
	if !strings.Contains(fix, "in "+file+",") {
		d.t.Errorf("%q does not name %s", fix, file)
	}
	wantError(d.t, os.WriteFile(file, testca.Must(toml.Marshal(config)), 0o600))
}

func TestContainerdObeysTheChangesThatPreflightPrints(t *testing.T) {
	d := newDaemon(t)
	for _, version := range d.versions() {
		d.configure(version, "example.com/pause:1", "")
		d.restart()
		s := testca.Must(d.Settings(t.Context()))
		if s.Unread != nil || s.Edited || s.SandboxImage != "example.com/pause:1" || s.CgroupDriver != "cgroupfs" || s.RegistriesGap == "" {
			t.Errorf("version %d at first: %+v", version, s)
		}
		for _, fix := range []string{
			s.SetRegistries(), s.SetSandboxImage("example.com/pause:2"), s.SetCgroupDriver("systemd"),
			s.SetCNIConfigDir(d.root + "/other"), s.AddPluginDir("/opt/cni/bin"),
		} {
			d.follow(fix)
		}
		d.restart()
		s = testca.Must(d.Settings(t.Context()))
		if s.RegistriesGap != "" || s.SandboxImage != "example.com/pause:2" || s.CgroupDriver != "systemd" ||
			s.CNIConfigDir != d.root+"/other" || s.PluginDirs[0] != "/opt/cni/bin" {
			t.Errorf("version %d after the changes: %+v", version, s)
		}
		later := time.Now().Add(time.Minute)
		wantError(t, os.Chtimes(d.root+"/config.toml", later, later))
		if s = testca.Must(d.Settings(t.Context())); s.Edited != s.AtLeast(2, 0) {
			t.Errorf("version %d with a newer file: %+v", version, s)
		}
	}
}
