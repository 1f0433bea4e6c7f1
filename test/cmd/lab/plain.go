package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

// checkNamespaces fails unless this user can make what a host is made of.
func checkNamespaces(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "true")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("cannot make namespaces: %w", err)
	}
	return nil
}

// plainDemo runs a control plane as plain processes on loopback, until ctx ends.
func plainDemo(ctx context.Context, binDir string) error {
	binDir, err := filepath.Abs(binDir)
	if err != nil {
		return err
	}
	kubernetes, err := tools.Kubernetes(ctx, tools.KubernetesVersion())
	if err != nil {
		return err
	}
	loopback.UsePrograms(binDir)
	fmt.Println(`# The lab needs root and namespaces, and this user lacks one of them. So the same daemons run on
# loopback, with the rendered control plane as plain processes. ctl and kubectl work; pods do not run.`)
	return runScript(ctx, func(s *script) {
		c := loopback.New(s)
		show := func(r loopback.Result) { fmt.Printf("\n$ %s\n%s", r.Command, r.OK(s).Stdout) }
		controller := c.Found(s, "c1", loopback.ClusterFile("network: {provider: none}\napiServer: {localProxy: false}\n"))
		controller.StartKubelet(s)
		c.Worker(s, "w1")
		show(c.Ctl("wait", "--for", "converged", "--nodes", "2"))
		show(c.Ctl("node", "list"))
		kubeconfig := c.File(s, "kubeconfig", c.Ctl("kubeconfig", "admin").OK(s).Stdout)
		kubectl := exec.CommandContext(ctx, filepath.Join(kubernetes, "kubectl"), "--kubeconfig", kubeconfig,
			"--cache-dir", c.Dir, "get", "namespaces")
		kubectl.Env = []string{}
		output, err := kubectl.CombinedOutput()
		if fmt.Printf("\n$ kubectl get namespaces\n%s", output); err != nil {
			s.Fatalf("kubectl: %v", err)
		}
		fmt.Printf(`
The control plane runs until Ctrl-C, which removes it. In another terminal:

  export EYEWALL_CONFIG=%s KUBECONFIG=%s PATH=%s:%s:$PATH
  ctl status
  kubectl get all --all-namespaces
`, c.Credentials, kubeconfig, binDir, kubernetes)
		<-ctx.Done()
	})
}

// A script is the loopback.T of a program.
type script struct {
	ctx      context.Context
	cleanups []func()
	err      error
}

// runScript cleans up after a script, however it ends.
func runScript(ctx context.Context, run func(*script)) error {
	s, done := &script{ctx: ctx}, make(chan struct{})
	go func() {
		defer close(done)
		run(s)
	}()
	<-done
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	return s.err
}

func (*script) Helper() {}

func (s *script) Context() context.Context { return s.ctx }

func (s *script) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *script) Failed() bool { return s.err != nil }

func (*script) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *script) Errorf(format string, args ...any) {
	s.err = errors.Join(s.err, fmt.Errorf(format, args...))
}

func (s *script) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *script) TempDir() string {
	dir, err := os.MkdirTemp("", "eyewall-demo-")
	if err != nil {
		s.Fatalf("%v", err)
	}
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
