package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// ctlOnTerminal runs ctl with a terminal for its input, on which an answer has been typed.
func ctlOnTerminal(t *testing.T, c *loopback.Cluster, answer string, args ...string) (output string, err error) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	defer keyboard.Close()
	must(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	defer terminal.Close()
	_, err = keyboard.WriteString(answer + "\n")
	must(err)

	ctx, cancel := context.WithTimeout(t.Context(), loopback.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(loopback.BinDir(), "ctl"), args...)
	cmd.Stdin, cmd.Env = terminal, []string{"EYEWALL_CONFIG=" + c.Credentials, "HOME=" + filepath.Join(c.Dir, "home")}
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

func TestSmallThingsThatCostTrust(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	otherFile := c.File(t, "other.yaml", strings.Replace(loopback.ClusterFile(""), "name: loopback", "name: other", 1))
	render := []string{"render", "-f", otherFile, "--controller", "c1=" + c.Address(200), "--out"}

	t.Run("kubeconfigs merge", func(t *testing.T) {
		assets := filepath.Join(c.Dir, "merged")
		c.Ctl(append(render, assets)...).OK(t)
		files := map[string]string{
			"admin@loopback":             c.File(t, "admin", c.Ctl("kubeconfig", "admin").OK(t).Stdout),
			"kubelet-bootstrap@loopback": c.File(t, "kubelet", c.Ctl("kubeconfig", "kubelet").OK(t).Stdout),
			"admin@other":                filepath.Join(assets, "auth", "kubeconfig-admin"),
			"kubelet-bootstrap@other":    filepath.Join(assets, "auth", "kubeconfig-kubelet"),
		}
		if named := c.Ctl("kubeconfig", "admin", "--cluster-name", "twin"); named.Status == 0 {
			files["admin@twin"] = c.File(t, "twin", named.Stdout)
		} else {
			t.Error(named)
		}
		rules := &clientcmd.ClientConfigLoadingRules{}
		for _, path := range files {
			rules.Precedence = append(rules.Precedence, path)
		}
		for name, path := range files {
			alone, aloneErr := clientcmd.BuildConfigFromFlags("", path)
			merged, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: name}).
				ClientConfig()
			if aloneErr != nil || err != nil {
				t.Fatal(name, aloneErr, err)
			}
			if merged.Host != alone.Host || string(merged.KeyData) != string(alone.KeyData) || merged.BearerToken != alone.BearerToken {
				t.Errorf("once merged, the context %s has another's server or credential", name)
			}
		}
	})

	t.Run("a person is asked before a file is overwritten", func(t *testing.T) {
		archive, folder := c.File(t, "kept.age", "precious"), filepath.Join(c.Dir, "kept")
		for path, args := range map[string][]string{
			archive: {"backup", archive, "--passphrase-file", c.File(t, "passphrase", "a long passphrase")},
			c.File(t, "kept/auth/kubeconfig-admin", "precious"): append(render, folder),
		} {
			output, err := ctlOnTerminal(t, c, "n", args...)
			if err == nil || !strings.Contains(output, "[y/N]") || expect.File(t, path) != "precious" {
				t.Errorf("ctl %s, answered with no: %v\n%s", args[0], err, output)
			}
			if c.Ctl(args...).OK(t); expect.File(t, path) == "precious" {
				t.Errorf("ctl %s did not overwrite for a script", args[0])
			}
		}
		for _, attempt := range []struct {
			answer string
			args   []string
		}{{"y", []string{folder}}, {"n", []string{folder, "--yes"}}, {"n", []string{filepath.Join(c.Dir, "new")}}} {
			if output, err := ctlOnTerminal(t, c, attempt.answer, append(render, attempt.args...)...); err != nil {
				t.Errorf("ctl render to %v, answered with %s: %v\n%s", attempt.args, attempt.answer, err, output)
			}
		}
	})

	t.Run("a refusal names the role", func(t *testing.T) {
		viewer := c.File(t, "viewer.yaml", c.Ctl("access", "create", "v", "--role", "viewer").OK(t).Stdout)
		c.Ctl("--config", viewer, "logs", "c1", "nodelet").Fails(t, "needs the role operator or admin", "--role operator")
		c.Ctl("--config", viewer, "kubeconfig", "admin").Fails(t, "needs the role admin", "--role admin")
		c.Ctl("--config", filepath.Join(c1.DataDir(), "controller.yaml"), "node", "list").Fails(t, "needs the role viewer, operator or admin")
	})

	t.Run("a node is found by its host's name", func(t *testing.T) {
		c.Worker(t, "nuc-2")
		c.Converge(t, 2)
		c.Ctl("node", "describe", "NUC-2").OK(t).Prints(t, "nuc-2")
		c.Ctl("node", "describe", "Nuc-2.").OK(t)
		c.Ctl("logs", "NUC-2", "nodelet").OK(t).Prints(t, "name=nuc-2")
		c.Ctl("node", "ok-to-stop", "C1").Fails(t, "do not stop")
		c.Ctl("__complete", "node", "describe", "NU").OK(t).Prints(t, "nuc-2")
		c.Ctl("node", "remove", "NUC-2", "--yes").OK(t)
		c.Ctl("node", "describe", "NUC-2").Fails(t, `there is no node "NUC-2"`)
	})
}
