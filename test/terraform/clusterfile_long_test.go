//go:build long

package terraform

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tofu"
)

const (
	theCluster = "eyewall_cluster.this"
	// fileSecret is in every secret of these tests' cluster files.
	fileSecret = "hunter2"
)

// clusterFolder manages one cluster, with its file in a heredoc, which tofu quotes most readily.
type clusterFolder struct {
	*tofu.Folder
	// more is added to the resource.
	more string
}

func newClusterFolder(t *testing.T, credentials string) *clusterFolder {
	t.Helper()
	f := &clusterFolder{Folder: newFolder(t)}
	f.Env = []string{"EYEWALL_CONFIG=" + credentials}
	return f
}

func (f *clusterFolder) declare(t *testing.T, file string) {
	t.Helper()
	f.Configure(t, fmt.Sprintf(`
resource "eyewall_cluster" "this" {
  config = <<EOT
%sEOT
  base_dir = "files"
  wait_for = "converged"
  %s
}
output "revision" { value = eyewall_cluster.this.revision }
`, file, f.more))
}

// planUpdate expects a plan that updates the cluster, says each phrase and tells no secret.
func (f *clusterFolder) planUpdate(t *testing.T, phrases ...string) {
	t.Helper()
	keepsFileSecrets(t, f.Plan().Changes(t, map[string]string{theCluster: "update"}).Says(t, phrases...))
}

// settle applies the last plan, and expects the cluster's revision in the state and nothing left to do.
func (f *clusterFolder) settle(t *testing.T, c *loopback.Cluster) {
	t.Helper()
	keepsFileSecrets(t, f.Apply(tofu.PlanFile).OK(t))
	if got, want := f.Output(t, "revision"), strconv.Itoa(int(c.Status(t).GetRevision())); got != want {
		t.Errorf("the state has revision %s, and the cluster %s", got, want)
	}
	f.Plan().Empty(t)
}

// keyboard presses Ctrl-C when a channel closes.
type keyboard struct {
	tofu.Machine
	pressed <-chan struct{}
}

func (k keyboard) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		<-k.pressed
		cancel()
	}()
	command := k.Machine.Command(ctx, name, args...)
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	return command
}

func keepsFileSecrets(t *testing.T, r tofu.Result) {
	t.Helper()
	if r.Has(fileSecret) {
		t.Errorf("a secret is shown: %s", r)
	}
}

func liveFileHas(t *testing.T, c *loopback.Cluster, phrase string) bool {
	t.Helper()
	return strings.Contains(c.Ctl("config", "get").OK(t).Stdout, phrase)
}

func secretManifest(name, data string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + ", namespace: default}\n" + data + "\n"
}

func TestClusterFileIsCheckedBeforeThereIsACluster(t *testing.T) {
	t.Parallel()
	f := &clusterFolder{Folder: newFolder(t), more: "credentials = terraform_data.later.output"}
	f.Write(t, "later.tf", `resource "terraform_data" "later" { input = "" }`)
	login := "registries: [{name: r.example.com, username: me, password: " + fileSecret + "}]\n"
	f.declare(t, loopback.ClusterFile(login+"rollout: {timeout: soon}\n"))
	keepsFileSecrets(t, f.Run("validate").Fails(t, "Invalid cluster file", "line 4: rollout.timeout"))
	keepsFileSecrets(t, f.Plan().Fails(t, "line 4: rollout.timeout"))

	f.declare(t, loopback.ClusterFile(login+"addons: [{name: app, files: [app.yaml]}]\n"))
	f.Plan().Fails(t, `line 4: addons[0].files[0]: cannot read "app.yaml"`)
	f.Write(t, "files/app.yaml", "apiVersion: v1\nkind: Secret\nstringData: {a: "+fileSecret+"}\n")
	keepsFileSecrets(t, f.Plan().Fails(t, "files/app.yaml:1"))
	f.Write(t, "files/app.yaml", secretManifest("app", "stringData: {a: "+fileSecret+"}"))
	keepsFileSecrets(t, f.Plan().Changes(t, map[string]string{theCluster: "create", "terraform_data.later": "create"}).Says(t, `"loopback"`))
}

func TestClusterFileChangesThroughTheGates(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	base := loopback.ClusterFile("rollout: {timeout: 40s}\n" +
		"registries: [{name: r.example.com, username: me, password: " + fileSecret + "-registry}]\n")
	h := c.Found(t, "c1", base)
	kubelet := h.StartKubelet(t, bundle.Etcd, bundle.APIServer)
	file := base + `addons:
  - {name: app, files: [app.yaml]}
  - {name: db, chart: {path: db}}
  - {name: kit, kustomize: kit}
`
	f := newClusterFolder(t, c.Credentials)
	f.Write(t, "files/app.yaml", secretManifest("app", "stringData: {a: "+fileSecret+"-one}"))
	f.Write(t, "files/db/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n")
	chart := secretManifest("db", "stringData: {a: "+fileSecret+"-{{ randAlphaNum 12 }}}")
	f.Write(t, "files/db/templates/db.yaml", chart)
	f.Write(t, "files/kit/kustomization.yaml", "namespace: default\nconfigMapGenerator: [{name: kit, literals: [a=b]}]\n")
	step := func(name string, run func(t *testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}
	password := func(t *testing.T) string {
		_, rest, _ := strings.Cut(c.Ctl("config", "get").OK(t).Stdout, "{name: db, namespace: default}")
		_, rest, found := strings.Cut(rest, fileSecret+"-")
		if !found {
			t.Fatal("the chart's Secret is not in the config")
		}
		return rest[:12]
	}

	step("creating applies the addons, and a second plan is empty", func(t *testing.T) {
		c.AwaitStatus(t, "Kubernetes answers", (*pb.Status).GetApi)
		f.declare(t, file)
		keepsFileSecrets(t, f.Plan().Changes(t, map[string]string{theCluster: "create"}).
			Says(t, "create Secret default/db (db)", "create ConfigMap default/kit-"))
		f.settle(t, c)
	})
	generated := password(t)
	var worker *loopback.Host

	step("a flag, with a worker that joins between plan and apply", func(t *testing.T) {
		file += "apiServer: {extraArgs: [--v=2]}\nkubelet: {config: {maxPods: 64}}\n"
		f.declare(t, file)
		f.planUpdate(t, "Eyewall's plan for loopback", "apiServer.extraArgs: [] -> [--v=2]", "c1: restart", "kube-apiserver",
			`+ "kubelet.config.maxPods" = "64"`)
		worker = c.Worker(t, "w1")
		c.Converge(t, 2)
		f.settle(t, c)
		if !strings.Contains(expect.File(t, h.Path("/etc/kubernetes/manifests/kube-apiserver.yaml")), "--v=2") {
			t.Error("the apiserver lacks the flag")
		}
		kubelet.AwaitCurrent(t, bundle.APIServer)
		c.AwaitStatus(t, "Kubernetes answers", (*pb.Status).GetApi)
	})

	step("a comment changes nothing in the cluster", func(t *testing.T) {
		before := c.Status(t).GetRevision()
		file = "# Ours.\n" + strings.Replace(file, "40s", "40000ms", 1)
		f.declare(t, file)
		f.planUpdate(t)
		if f.settle(t, c); c.Status(t).GetRevision() != before {
			t.Error("it made a revision")
		}
	})

	step("a file that the config names is a change, and a chart keeps its password", func(t *testing.T) {
		f.Write(t, "files/app.yaml", secretManifest("app", "stringData: {a: "+fileSecret+"-two}"))
		f.Write(t, "files/db/templates/db.yaml", chart+"type: Opaque\n")
		f.planUpdate(t, "update Secret default/app (app)", "update Secret default/db (db)")
		if f.settle(t, c); !liveFileHas(t, c, fileSecret+"-two") || password(t) != generated {
			t.Error("the file was not applied, or the password is new")
		}
	})

	step("what cannot be done fails the plan", func(t *testing.T) {
		f.declare(t, file+"network: {podCIDR: 10.64.0.0/14}\n")
		keepsFileSecrets(t, f.Plan().Fails(t, "line 12: network.podCIDR: cannot change on a live cluster"))
		f.declare(t, file)
		f.Write(t, "files/app.yaml", secretManifest("app", "stringData: {'a b': "+fileSecret+"-two}"))
		keepsFileSecrets(t, f.Plan().Fails(t, "refused Secret default/app", "skip_dry_run"))
		f.Write(t, "files/app.yaml", secretManifest("app", "stringData: {a: "+fileSecret+"-two}"))
	})

	step("a change that stands in part shows until it is mended", func(t *testing.T) {
		f.more = "skip_dry_run = true"
		f.declare(t, file)
		f.Write(t, "files/app.yaml", secretManifest("app", "stringData: {'a b': "+fileSecret+"-two}"))
		keepsFileSecrets(t, f.Apply().Fails(t, "Secret", "a b"))
		f.planUpdate(t)
		f.more = ""
		f.declare(t, file)
		f.Write(t, "files/app.yaml", secretManifest("app", "stringData: {a: "+fileSecret+"-three}"))
		f.planUpdate(t)
		f.settle(t, c)
	})

	step("a reverted change quotes its cause, and shows again", func(t *testing.T) {
		before := f.Output(t, "revision")
		f.declare(t, strings.NewReplacer("maxPods: 64", "maxPods: 4100", "40000ms", "5s").Replace(file))
		worker.Nodelet.Signal(t, syscall.SIGSTOP)
		keepsFileSecrets(t, f.Apply().Fails(t, "was rolled back: timed out after 5s, nodelet on w1"))
		worker.Nodelet.Signal(t, syscall.SIGCONT)
		if state := f.State(t); strings.Contains(state, "maxPods: 4100") || !strings.Contains(state, `"kubelet.config.maxPods":"64"`) ||
			!strings.Contains(state, `"revision":`+before) {
			t.Errorf("the state is not that of revision %s", before)
		}
		f.planUpdate(t, "kubelet.config.maxPods: 64 -> 4100")
		f.declare(t, file)
		f.Plan().Empty(t)
	})

	step("an import is followed by an empty plan, and then by changes", func(t *testing.T) {
		other := newClusterFolder(t, c.Credentials)
		other.declare(t, file)
		if err := os.CopyFS(other.Path("files"), os.DirFS(f.Path("files"))); err != nil {
			t.Fatal(err)
		}
		other.Import(theCluster, "prod").Fails(t, "those of the cluster loopback, not of prod")
		other.Import(theCluster, "loopback").OK(t)
		other.Plan().Empty(t)
		before := c.Status(t).GetRevision()
		other.more = "credentials = file(" + strconv.Quote(c.Credentials) + ")"
		other.declare(t, file)
		other.planUpdate(t)
		if other.settle(t, c); c.Status(t).GetRevision() != before {
			t.Error("giving credentials made a revision")
		}
		if strings.Contains(other.State(t), generated) {
			t.Error("the state still has the imported config")
		}
	})
}

func TestClusterFileDriftAndUnfinishedChanges(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	file := loopback.ClusterFile("")
	f := newClusterFolder(t, c.Credentials)
	h := c.Host(t, "c1")
	h.Init(t, file).OK(t)
	step := func(name string, run func(t *testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}

	f.more = `timeout = "1s"`
	f.declare(t, file)
	f.Apply().Fails(t, "timed out after 1s", "gave up waiting for the cluster to answer")
	h.StartControlPlane(t)
	h.StartNodelet(t)
	h.StartKubelet(t, bundle.Etcd, bundle.APIServer)
	c.AwaitStatus(t, "Kubernetes answers", (*pb.Status).GetApi)

	step("a creation that failed is simply repeated", func(t *testing.T) {
		f.more = "timeout = \"5s\"\nwait_for_nodes = 2"
		f.declare(t, file)
		f.Apply().Fails(t, "timed out after 5s", "and 1 have joined")
		f.declare(t, file+"kubelet: {config: {maxPods: 32}}\n")
		f.Apply().Fails(t, "only 1 of 2 nodes have joined")
		f.more = ""
		f.declare(t, file)
		f.Plan().Changes(t, map[string]string{theCluster: "create"})
		f.settle(t, c)
	})

	for _, drift := range []struct {
		args []string
		path string
	}{
		{[]string{"config", "set", "rollout.timeout=9m"}, "rollout.timeout: 9m -> 5m"},
		{[]string{"rollback"}, "rollout.timeout: 9m -> 5m"},
		{[]string{"component", "disable", "kubeProxy"}, "components.kubeProxy.enable: false -> true"},
		{[]string{"apply", "-f", c.File(t, "other.yaml", file+"rollout: {maxUnavailable: 3}\n")}, "rollout.maxUnavailable"},
	} {
		step("drift by "+drift.args[0], func(t *testing.T) {
			c.Ctl(append(drift.args, "--yes")...).OK(t)
			f.planUpdate(t, drift.path)
			f.settle(t, c)
			c.Ctl("plan", "-f", c.File(t, "ours.yaml", file), "--detailed-exitcode").OK(t)
		})
	}

	step("a rotation is no drift, nor are new revisions of the same config", func(t *testing.T) {
		c.Ctl("upgrade", "--yes").OK(t)
		c.Ctl("token", "rotate").OK(t)
		f.Plan().Empty(t)
		c.Ctl("config", "set", "rollout.timeout=9m", "--yes").OK(t)
		c.Ctl("rollback", "--yes").OK(t)
		f.Apply().OK(t).Says(t, "0 added, 0 changed, 0 destroyed")
	})

	step("a change between plan and apply is not overwritten", func(t *testing.T) {
		file += "certificates: {kubeletLifetime: 48h}\n"
		f.declare(t, file)
		f.planUpdate(t)
		c.Ctl("config", "set", "rollout.timeout=7m", "--yes").OK(t)
		f.Apply(tofu.PlanFile).Fails(t, "so nothing was changed; plan again")
		if !liveFileHas(t, c, "timeout: 7m") {
			t.Error("it was overwritten")
		}
		f.declare(t, loopback.ClusterFile(""))
		f.planUpdate(t, "This undoes changes made with ctl: rollout.timeout, changed by")
		f.settle(t, c)
	})

	step("a change that outlasts the timeout, and is paused, shows until it is done", func(t *testing.T) {
		file = loopback.ClusterFile("kubelet: {config: {maxPods: 64}}\n")
		h.Nodelet.Signal(t, syscall.SIGSTOP)
		f.more = `timeout = "3s"`
		f.declare(t, file)
		f.Apply().Fails(t, "timed out after 3s", "goes on")
		f.planUpdate(t, "rolled_out = false -> true", "has yet to end")
		c.Ctl("operation", "pause").OK(t)
		f.more = ""
		f.declare(t, file)
		f.Apply().Fails(t, "was paused")
		f.planUpdate(t, "is paused")
		h.Nodelet.Signal(t, syscall.SIGCONT)
		c.Ctl("operation", "resume").OK(t)
		f.settle(t, c)
	})

	step("an interrupt leaves the state true", func(t *testing.T) {
		file = loopback.ClusterFile("kubelet: {config: {maxPods: 65}}\n")
		f.declare(t, file)
		h.Nodelet.Signal(t, syscall.SIGSTOP)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		interruptible, before, result := *f.Folder, c.Status(t).GetRevision(), make(chan tofu.Result, 1)
		interruptible.On = keyboard{f.On, ctx.Done()}
		go func() { result <- interruptible.Apply() }()
		c.AwaitStatus(t, "the change is accepted", func(s *pb.Status) bool { return s.GetRevision() > before })
		interrupt()
		(<-result).Says(t, "interrupted; apply again")
		f.Plan("-refresh=false").Changes(t, map[string]string{theCluster: "update"}).Says(t, "rolled_out = false -> true")
		h.Nodelet.Signal(t, syscall.SIGCONT)
		f.settle(t, c)
	})

	step("another cluster is refused, even of the same name", func(t *testing.T) {
		twin := loopback.New(t)
		twin.Found(t, "c1", loopback.ClusterFile(""))
		f.Env = []string{"EYEWALL_CONFIG=" + twin.Credentials}
		f.Plan().Fails(t, "another cluster that is also named loopback")
		f.Env = []string{"EYEWALL_CONFIG=" + c.Credentials}
		f.more = "credentials = file(" + strconv.Quote(twin.Credentials) + ")"
		f.declare(t, file)
		f.Plan().Fails(t, "another cluster that is also named loopback")
		f.more = ""
		f.declare(t, file)
	})

	step("destroying deletes nothing, and needs no cluster", func(t *testing.T) {
		state, before := f.State(t), c.Ctl("config", "get").OK(t).Stdout
		f.Destroy().OK(t).Says(t, "deletes nothing", "1 destroyed")
		if c.Ctl("config", "get").OK(t).Stdout != before {
			t.Error("the config has changed")
		}
		f.Write(t, "terraform.tfstate", state)
		f.declare(t, file+"network: {podCIDR: 10.64.0.0/14}\n")
		f.Destroy().Fails(t, "cannot change on a live cluster", "add -refresh=false")
		h.ControlPlane.Stop(t)
		f.Plan().Fails(t, "Cannot read the cluster loopback", "-refresh=false")
		f.Destroy("-refresh=false").OK(t).Says(t, "1 destroyed")
	})
}
