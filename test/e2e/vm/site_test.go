//go:build lab

package vm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/vm"
)

const (
	// patience bounds each wait. Emulated guests take minutes for what real hosts do in seconds.
	patience = 30 * time.Minute
	// pause between tries spares the cores that the guests need.
	pause = 3 * time.Second
)

// A site is the two guests, and an operator's machine on their network. Its state is in the run's folder.
type site struct {
	supplies
	dir    string
	c1, w1 *vm.Guest
}

func newSite(t *testing.T) *site {
	dir, _ := vm.Isolated()
	supplies, err := gather(t.Context())
	cluster.Check(t, err)
	s := &site{supplies: supplies, dir: dir, c1: vm.NewGuest(dir, "c1", 11), w1: vm.NewGuest(dir, "w1", 21)}
	t.Cleanup(func() {
		if t.Failed() {
			s.describe(t)
		}
	})
	return s
}

func (s *site) guests() []*vm.Guest { return []*vm.Guest{s.c1, s.w1} }

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// local runs a program on the operator's machine, where it is not emulated. An error has all that it printed.
func (s *site) local(ctx context.Context, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = s.dir, &stderr
	cmd.Env = append(os.Environ(), "EYEWALL_CONFIG="+s.path("secrets/admin.yaml"), "KUBECONFIG="+s.path("kubeconfig"),
		"KUBECACHEDIR="+s.path("kubectl-cache"))
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(program), strings.Join(args, " "), err, output, &stderr)
	}
	return string(output), err
}

func (s *site) tryCtl(ctx context.Context, args ...string) (string, error) {
	return s.local(ctx, s.path("package/usr/bin/ctl"), args...)
}

func (s *site) ctl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := s.tryCtl(t.Context(), args...)
	cluster.Check(t, err)
	return output
}

func (s *site) tryKubectl(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return s.local(ctx, filepath.Join(s.kubernetes, "kubectl"), args...)
}

// kubectl repeats a command until it succeeds and prints every one of wants.
func (s *site) kubectl(t *testing.T, args []string, wants ...string) (output string) {
	t.Helper()
	eventually(t, "kubectl "+strings.Join(args, " "), func() (err error) {
		if output, err = s.tryKubectl(t.Context(), args...); err != nil {
			return err
		}
		return cluster.Contains(output, wants...)
	})
	return output
}

func (s *site) awaitReady(t *testing.T) {
	t.Helper()
	t.Log(strings.TrimSpace(s.ctl(t, "wait", "--nodes", "2", "--timeout", patience.String())))
}

// on runs a script that must succeed.
func on(t *testing.T, g *vm.Guest, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	output, err := g.Run(ctx, script)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return strings.TrimSpace(output)
}

func awaitLogin(t *testing.T, g *vm.Guest) {
	t.Helper()
	eventually(t, "SSH on "+g.Name, func() error {
		if g.Off() {
			t.Fatalf("%s is off; see %s", g.Name, g.Path("console.log"))
		}
		_, err := g.Run(t.Context(), "true")
		return err
	})
}

func journal(t *testing.T, g *vm.Guest) string {
	t.Helper()
	text, err := g.Journal()
	cluster.Check(t, err)
	return text
}

func eventually(t *testing.T, what string, try func() error) {
	t.Helper()
	for begin := time.Now(); ; time.Sleep(pause) {
		err := try()
		if err == nil {
			return
		}
		if time.Since(begin) > patience {
			t.Fatalf("waited %s for %s: %v", patience, what, err)
		}
	}
}

// describe shows the cluster, and saves the logs that only the guests have.
func (s *site) describe(t *testing.T) {
	show := func(title string, try func(context.Context) (string, error)) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), time.Minute)
		defer cancel()
		output, err := try(ctx)
		if err != nil {
			output = err.Error()
		}
		t.Logf("%s:\n%s", title, output)
	}
	show("ctl status", func(ctx context.Context) (string, error) { return s.tryCtl(ctx, "status") })
	show("Nodes and pods", func(ctx context.Context) (string, error) {
		return s.tryKubectl(ctx, "get", "nodes,pods", "--all-namespaces", "-o", "wide")
	})
	for _, g := range s.guests() {
		show("the logs of "+g.Name, func(ctx context.Context) (string, error) {
			logs, err := g.Run(ctx, "shopt -s nullglob; tail -n 2000 /var/log/cloud-init-output.log /var/log/pods/*/*/*.log")
			if err == nil {
				err = os.WriteFile(g.Path("pods.log"), []byte(logs), 0o644)
			}
			return g.Path(""), err
		})
	}
}
