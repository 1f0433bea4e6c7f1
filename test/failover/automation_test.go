package failover

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

func checkout(t *testing.T) string {
	t.Helper()
	dir, err := tools.Checkout()
	check(t, err)
	return dir
}

func run(t *testing.T, dir string, env []string, program string, args ...string) loopback.Result {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, env
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return loopback.Result{Command: program, Stdout: string(output)}
}

func TestAutomationThroughAFollower(t *testing.T) {
	c := newCluster(t)
	_, followers := c.leader(t, c.three(t))
	c.Converge(t, 3)

	t.Run("grpcurl, as the manual has it", func(t *testing.T) {
		grpcurl, err := tools.Grpcurl(t.Context())
		check(t, err)
		manual := expect.File(t, filepath.Join(checkout(t), "docs/api.md"))
		script := regexp.MustCompile("(?s)## With grpcurl.*?```sh\n(.*?)```").FindStringSubmatch(manual)[1]
		before := c.Ctl("token", "show", "--reveal").OK(t).Stdout
		r := run(t, c.Dir, []string{
			"SERVER=" + followers[0].Server(), "EYEWALL_CONFIG=" + c.Credentials,
			"PATH=" + loopback.BinDir() + ":" + filepath.Dir(grpcurl) + ":" + os.Getenv("PATH"),
		}, "bash", "-euo", "pipefail", "-c", script).
			Prints(t, "eyewall.v1.ClusterService.WatchOperation", `"SERVING"`, `"actor": "operator/robot"`)
		if strings.Count(r.Stdout, "OPERATION_STATE_SUCCEEDED") != 2 || c.Ctl("token", "show", "--reveal").OK(t).Stdout == before {
			t.Errorf("want two operations to succeed, and a new token: %s", r)
		}
		if list := c.Ctl("component", "list").OK(t); !regexp.MustCompile(`coredns +no`).MatchString(list.Stdout) {
			t.Errorf("CoreDNS is still enabled: %s", list)
		}
	})

	t.Run("the SDK's examples, from another module", func(t *testing.T) {
		const module = "github.com/eyewall-k8s/eyewall"
		examples := expect.File(t, filepath.Join(checkout(t), "pkg/client/example_test.go"))
		source := strings.Replace(examples, "package client_test", "package main", 1)
		calls := regexp.MustCompile(`Example\w+\(\)`).FindAllString(source, -1)
		dir := filepath.Dir(c.File(t, "outside/main.go", source+"\nfunc main() { "+strings.Join(calls, "; ")+" }\n"))
		// With our requirements and sums, the build needs no network.
		c.File(t, "outside/go.sum", expect.File(t, filepath.Join(checkout(t), "go.sum")))
		ours := expect.File(t, filepath.Join(checkout(t), "go.mod"))
		c.File(t, "outside/go.mod", strings.Replace(ours, "module "+module, "module example.org/outside", 1)+
			fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, checkout(t)))
		run(t, dir, append(os.Environ(), "GOWORK=off", "CGO_ENABLED=0"), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "outside", ".")
		run(t, dir, []string{"EYEWALL_CONFIG=" + c.Credentials}, "./outside").
			Prints(t, "c3 is in the pool controller", "OPERATION_STATE_SUCCEEDED", "InvalidArgument rollout.timeout",
				"rollout.maxUnavailable: 10% -> 25%", "rolled out revision")
	})
}
