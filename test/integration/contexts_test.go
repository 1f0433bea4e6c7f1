package integration

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

// laptop runs ctl in c's home folder, with no credentials but its contexts.
func laptop(c *loopback.Cluster, env ...string) func(args ...string) loopback.Result {
	return func(args ...string) loopback.Result {
		return c.Run(loopback.Command{Program: "ctl", Args: args, Env: append([]string{"EYEWALL_CONFIG="}, env...)})
	}
}

func TestOneLaptopAndTwoClusters(t *testing.T) {
	t.Parallel()
	c, other := loopback.New(t), loopback.New(t)
	c1, o1 := c.Host(t, "c1"), other.Host(t, "o1")
	c.Ctl("secrets", "generate", "--out", "secrets").OK(t)
	c1.Init(t, loopback.ClusterFile(""), "--secrets-file", "secrets/secrets.yaml").OK(t)
	o1.Init(t, loopback.ClusterFile("apiServer: {oidc: {issuerURL: 'https://"+other.Address(200)+"', clientID: kubernetes}}")).OK(t)
	c1.StartControlPlane(t)
	o1.StartControlPlane(t)
	c.Status(t)
	other.Status(t)

	ctl := laptop(c)
	ctl("context", "add", "nameless", "secrets/admin.yaml", "--server", c1.Server()).OK(t)
	viewer := other.Ctl("access", "create", "jo", "--role", "viewer", "--ttl", "2h").OK(t).Stdout
	c.Run(loopback.Command{Program: "ctl", Args: []string{"context", "add", "twin", "-"}, Stdin: viewer}).OK(t)
	ctl("context", "use", "nameless").OK(t)
	ctl("status").OK(t).Prints(t, "c1 (leader)")
	ctl("status", "--context", "twin").OK(t).Prints(t, "o1 (leader)")
	laptop(c, "EYEWALL_CONTEXT=twin")("status").OK(t).Prints(t, "o1 (leader)")

	t.Run("a prompt names the cluster, and the context", func(t *testing.T) {
		output, _ := ctlOnTerminal(t, c, "n", "--context", "nameless", "backup", c.File(t, "kept", "x"), "--passphrase-file",
			c.File(t, "passphrase", "a long passphrase"))
		expectIn(t, output, "with a backup of the cluster loopback (context nameless)? [y/N]")
		output, _ = ctlOnTerminal(t, c, "n", "context", "remove", "twin")
		expectIn(t, output, "only copy", "credentials for the cluster loopback? [y/N]", "nothing was changed")
	})

	t.Run("each context has a line", func(t *testing.T) {
		type line struct {
			Context, Cluster, Health, KubernetesVersion string
			Releases                                    []string
			NearestExpiry                               struct{ What string }
		}
		lines := decode[[]line](t, ctl("status", "--all-contexts", "-o", "json"))
		if len(lines) != 2 || lines[0].Cluster != "loopback" || lines[0].Health != "no-api" || len(lines[0].Releases) != 1 ||
			lines[1].KubernetesVersion != tools.KubernetesVersion() || lines[1].NearestExpiry.What != "your credentials" {
			t.Errorf("the lines are %+v", lines)
		}
		ctl("status", "--all-contexts", "--check").Fails(t, "a problem in nameless, twin")
		c.File(t, "home/.config/eyewall/contexts/broken.yaml", "{")
		ctl("status", "--all-contexts").Fails(t, "no status of broken;").Prints(t, "bring-up 1 (running)", "never", "broken.yaml: this is not")
	})

	t.Run("a merge does not take one cluster for its namesake", func(t *testing.T) {
		path := filepath.Join(c.Dir, "home", ".kube", "config")
		ctl("kubeconfig", "admin", "--merge").OK(t).Prints(t, "Added the context admin@loopback to "+path)
		before := expect.File(t, path)
		ctl("--context", "twin", "kubeconfig", "--exec", "--merge").Fails(t, "nothing was changed", "--cluster-name")
		if expect.File(t, path) != before {
			t.Error("a refused merge changed the file")
		}
		ctl("--context", "twin", "kubeconfig", "--exec", "--merge", "--cluster-name", "twin").OK(t).Prints(t, "use-context jo@twin")
		ctl("--context", "twin", "kubeconfig", "oidc", "--merge", "--cluster-name", "twin").OK(t).Prints(t, "oidc@twin")
		ctl("kubeconfig", "kubelet", "--merge", "-o", "json").OK(t).Prints(t, `"context": "kubelet-bootstrap@loopback"`)
		if ctl("kubeconfig", "credential").OK(t).Stdout == ctl("kubeconfig", "credential", "--context", "twin").OK(t).Stdout {
			t.Error("two clusters share a cached certificate")
		}

		laptop(c, "KUBECONFIG="+c.File(t, "damaged", "{"))("kubeconfig", "user", "sam", "--merge").Fails(t, "is damaged")
		if now := ctl("kubeconfig", "list").OK(t).Stdout; strings.Contains(now, "sam") {
			t.Errorf("a certificate was issued for a file that could not take it:\n%s", now)
		}
	})
}

func kubectlUsesMergedContexts(t *testing.T, k *kube) {
	bin, err := tools.Kubernetes(t.Context(), tools.KubernetesVersion())
	check(t, err)
	env := []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + filepath.Join(k.Dir, "absent") + ":" + k.File(t, "merged", "")}
	ctl := laptop(k.Cluster, env...)
	kubectl := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "kubectl"), args...)
		cmd.Env = env
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("kubectl %v: %v: %s", args, err, output)
		}
		return string(output)
	}
	kubectl("config", "set-context", "theirs", "--cluster", "theirs", "--namespace", "kept")
	ctl("context", "add", "prod", k.Credentials).OK(t)
	ctl("--context", "prod", "kubeconfig", "--exec", "--merge").OK(t).Prints(t, "current one")
	ctl("--context", "prod", "kubeconfig", "user", "bot", "--merge").OK(t).Prints(t, "use-context bot@loopback")
	kubectl("config", "set-context", "bot@loopback", "--namespace", "shop")
	ctl("--context", "prod", "kubeconfig", "user", "bot", "--merge").OK(t).Prints(t, "Updated")
	expectIn(t, kubectl("config", "get-contexts"), "kept", "shop")
	expectIn(t, kubectl("auth", "whoami", "--context", "bot@loopback"), " bot\n")

	// What was merged stays with its cluster, whichever context ctl is given later.
	ctl("secrets", "generate", "--out", "elsewhere", "--server", k.Address(201)).OK(t)
	ctl("context", "add", "elsewhere", "elsewhere/admin.yaml").OK(t)
	ctl("context", "use", "elsewhere").OK(t)
	env = append(env, "EYEWALL_CONTEXT=elsewhere")
	expectIn(t, kubectl("auth", "whoami"), "eyewall:user:admin")
}
