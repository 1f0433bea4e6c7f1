//go:build lab

package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/test/lab"
	"github.com/eyewall-k8s/eyewall/test/tools"
	"github.com/eyewall-k8s/eyewall/test/vm"
)

const (
	controllerExample = "controller.yaml"
	workerExample     = "preemptible-worker.yaml"
)

// supplies are what a user would carry across an air gap.
type supplies struct {
	disk       vm.Disk
	deb        string
	kubernetes string            // the folder of its programs
	examples   map[string]string // the text of each, by name
}

// gather may download, so it is first called before the test is isolated. The second call finds everything in place.
func gather(ctx context.Context) (s supplies, err error) {
	if os.Geteuid() != 0 {
		return s, errors.New("guests need root for their network; run make e2e-vm")
	}
	checkout, err := tools.Checkout()
	if err != nil {
		return s, err
	}
	debs, _ := filepath.Glob(filepath.Join(checkout, "dist", "*_amd64.deb")) // an error finds none
	if len(debs) != 1 {
		return s, fmt.Errorf("dist has %d packages for amd64, not one; run make e2e-vm", len(debs))
	}
	s.deb, s.examples = debs[0], map[string]string{}

	var packages []string
	for _, name := range []string{controllerExample, workerExample} {
		text, err := os.ReadFile(filepath.Join(checkout, "deploy", "cloud-init", name))
		if err != nil {
			return s, err
		}
		var example struct{ Packages []string }
		if err := yaml.Unmarshal(text, &example); err != nil {
			return s, fmt.Errorf("read %s: %w", name, err)
		}
		s.examples[name], packages = string(text), append(packages, example.Packages...)
	}
	if s.disk, err = vm.Prepare(ctx, packages); err != nil {
		return s, err
	}
	for _, tool := range []func(context.Context) (string, error){tools.Etcd, tools.CoreDNS, tools.Probe} {
		if _, err := tool(ctx); err != nil {
			return s, err
		}
	}
	if s.kubernetes, err = tools.Kubernetes(ctx, tools.KubernetesVersion()); err != nil {
		return s, err
	}
	return s, lab.Prepare(ctx)
}
