package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// unoptimized is for the suite's own packages, which are large and mostly wait. The rest share a build cache with Kubernetes.
const unoptimized = "-gcflags=k8s.io/kubernetes/test/...=-N -l -dwarf=false"

func conformanceModule() module { return module{name: "kubernetes", upstream: "k8s.io/kubernetes"} }

// ConformanceVersion returns the Kubernetes version whose source is pinned, and so the only one that has a suite.
func ConformanceVersion() (string, error) {
	version, err := conformanceModule().version()
	if err == nil && os.Getenv("KUBE_VERSION") != "" && KubernetesVersion() != version {
		err = fmt.Errorf("the conformance suite is pinned to Kubernetes %s, not %s; leave KUBE_VERSION unset", version, KubernetesVersion())
	}
	return version, err
}

// Conformance returns a directory with upstream's e2e.test of ConformanceVersion, the ginkgo that runs it, and the programs of its
// images: agnhost, nonewprivs and sample-apiserver. The images' data files are in images/, under their paths in upstream's test/images.
func Conformance(ctx context.Context) (dir string, err error) {
	m := conformanceModule()
	version, err := ConformanceVersion()
	if err != nil {
		return "", err
	}
	source, err := m.source()
	if err != nil {
		return "", err
	}
	flags := []string{"-buildvcs=false", unoptimized, "-ldflags=" + strip + stamp(version)}
	programs := []string{
		"github.com/onsi/ginkgo/v2/ginkgo", "k8s.io/sample-apiserver",
		m.upstream + "/test/images/agnhost", m.upstream + "/test/images/nonewprivs",
	}
	data := []string{
		"agnhost/porter/localhost.crt", "agnhost/porter/localhost.key",
		"kitten/html/data.json", "kitten/html/kitten.jpg", "nautilus/html/data.json", "nautilus/html/nautilus.jpg",
	}
	sum, err := digest(source, fmt.Sprint(flags, programs, data))
	if err != nil {
		return "", err
	}
	return cached(ctx, "conformance-"+version+"-"+sum, func(dir string) error {
		progress("compiling the conformance suite of Kubernetes %s, which takes about 10 minutes on two cores", version)
		for _, args := range [][]string{
			slices.Concat([]string{"test", "-c", "-vet=off", "-o", filepath.Join(dir, "e2e.test")}, flags, []string{m.upstream + "/test/e2e"}),
			slices.Concat([]string{"build", "-o", dir + "/"}, flags, programs),
		} {
			if err := goCommand(ctx, source, []string{"GOWORK=off"}, args...); err != nil {
				return err
			}
		}
		upstream, err := m.upstreamDir(ctx)
		if err != nil {
			return err
		}
		for _, name := range data {
			target := filepath.Join(dir, "images", name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), files.Copy(upstream+"/test/images/"+name, target)); err != nil {
				return err
			}
		}
		return nil
	})
}

// upstreamDir returns where the go command has unpacked the module's upstream.
func (m module) upstreamDir(ctx context.Context) (string, error) {
	source, err := m.source()
	if err != nil {
		return "", err
	}
	var stderr strings.Builder
	cmd := interruptible(ctx, "go", "list", "-m", "-f", "{{.Dir}}", m.upstream)
	cmd.Dir, cmd.Env, cmd.Stderr = source, append(os.Environ(), "GOWORK=off"), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("find the source of %s: %w\n%s", m.upstream, err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}

// ConformancePackages returns a directory in which the distribution's packages for the suite's images are unpacked.
func ConformancePackages(ctx context.Context) (root string, err error) {
	return unpacked(ctx, "bash", "bind9-dnsutils", "busybox", "curl", "iproute2", "libc-bin", "netcat-openbsd", "nginx")
}
